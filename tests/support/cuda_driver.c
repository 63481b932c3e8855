/* A stand-in for libcuda.so.1 whose device memory is the host's. It is as strict as the driver about
 * initialisation, the current context and the bounds of copies, and its faults are sticky.
 * With WITH_CUDA_H, the compiler holds each function against NVIDIA's declaration. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef WITH_CUDA_H
#include <cuda.h>
#else
typedef int CUresult, CUdevice, CUdevice_attribute;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef void (*CUhostFn)(void *);
#endif

/* Each of NVIDIA's constants, by its value. */
#ifdef WITH_CUDA_H
#define CONSTANT(name, value) _Static_assert(name == value, #name);
#else
#define CONSTANT(name, value) enum { name = value };
#endif
CONSTANT(CUDA_SUCCESS, 0)
CONSTANT(CUDA_ERROR_INVALID_VALUE, 1)
CONSTANT(CUDA_ERROR_OUT_OF_MEMORY, 2)
CONSTANT(CUDA_ERROR_NOT_INITIALIZED, 3)
CONSTANT(CUDA_ERROR_NO_DEVICE, 100)
CONSTANT(CUDA_ERROR_INVALID_CONTEXT, 201)
CONSTANT(CU_STREAM_NON_BLOCKING, 1)
CONSTANT(CUDA_ERROR_NOT_READY, 600)
CONSTANT(CUDA_ERROR_ILLEGAL_ADDRESS, 700)
CONSTANT(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)
CONSTANT(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)

enum { MOST_ALLOCATIONS = 4096, DEVICE_BYTES = 1 << 28 };

static struct { CUdeviceptr start; size_t size; } allocations[MOST_ALLOCATIONS];
static int initialised, primary, stream, stream_is_pending;
static CUresult sticky;
static _Thread_local CUcontext current;

#define REQUIRE(condition, error) if (!(condition)) return error
#define INITIALISED REQUIRE(initialised, CUDA_ERROR_NOT_INITIALIZED)
#define IN_CONTEXT INITIALISED; REQUIRE(current, CUDA_ERROR_INVALID_CONTEXT); REQUIRE(!sticky, sticky)
#define ON_DEVICE(start, size) REQUIRE(stand_in_holds(start, size), CUDA_ERROR_INVALID_VALUE)

/* These are for kernels under test. They run at once, which counts as on their stream unless
 * they say otherwise. */

void stand_in_bypass_stream(void) { stream_is_pending = 1; }

void stand_in_illegal_access(void) { sticky = CUDA_ERROR_ILLEGAL_ADDRESS; }

int stand_in_holds(CUdeviceptr start, size_t size) {
    for (int i = 0; i < MOST_ALLOCATIONS; i++)
        if (allocations[i].start <= start &&
            start + size <= allocations[i].start + allocations[i].size)
            return 1;
    return 0;
}

CUresult cuInit(unsigned int flags) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    REQUIRE(!flags, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(!visible || *visible, CUDA_ERROR_NO_DEVICE);
    initialised = 1;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
    *version = 12080;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **text) {
    *text = error == CUDA_ERROR_NO_DEVICE         ? "CUDA_ERROR_NO_DEVICE"
            : error == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS"
                                                  : NULL;
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
    *text = error == CUDA_ERROR_NO_DEVICE         ? "no device is visible"
            : error == CUDA_ERROR_ILLEGAL_ADDRESS ? "illegal memory access"
                                                  : NULL;
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    INITIALISED;
    *device = ordinal;
    return ordinal ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    INITIALISED;
    snprintf(name, length, "Stand-in GPU %d", device);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    INITIALISED;
    int major = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
    int minor = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR;
    REQUIRE(!device && (major || minor), CUDA_ERROR_INVALID_VALUE);
    *value = major ? 9 : 0;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    INITIALISED;
    *context = (CUcontext)&primary;
    return device ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    INITIALISED;
    REQUIRE(!context || context == (CUcontext)&primary, CUDA_ERROR_INVALID_CONTEXT);
    current = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    IN_CONTEXT;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *created, unsigned int flags) {
    IN_CONTEXT;
    *created = (CUstream)&stream;
    return flags > CU_STREAM_NON_BLOCKING ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuLaunchHostFunc(CUstream queue, CUhostFn function, void *data) {
    IN_CONTEXT;
    (void)data;
    stream_is_pending = 0;
    return queue && function ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuStreamQuery(CUstream queue) {
    IN_CONTEXT;
    return queue && stream_is_pending ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream queue) {
    (void)queue;
    return cuCtxSynchronize();
}

CUresult cuMemAlloc_v2(CUdeviceptr *start, size_t size) {
    IN_CONTEXT;
    REQUIRE(size, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(size <= DEVICE_BYTES, CUDA_ERROR_OUT_OF_MEMORY);
    for (int i = 0; i < MOST_ALLOCATIONS; i++) {
        if (allocations[i].size) continue;
        allocations[i].start = *start = (uintptr_t)aligned_alloc(256, (size + 255) / 256 * 256);
        allocations[i].size = size;
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFree_v2(CUdeviceptr start) {
    IN_CONTEXT;
    for (int i = 0; i < MOST_ALLOCATIONS; i++) {
        if (allocations[i].start != start) continue;
        free((void *)(uintptr_t)start);
        allocations[i].start = allocations[i].size = 0;
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char byte, size_t size) {
    IN_CONTEXT;
    ON_DEVICE(to, size);
    memset((void *)(uintptr_t)to, byte, size);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size) {
    IN_CONTEXT;
    ON_DEVICE(to, size);
    memcpy((void *)(uintptr_t)to, from, size);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size) {
    IN_CONTEXT;
    ON_DEVICE(from, size);
    memcpy(to, (const void *)(uintptr_t)from, size);
    return CUDA_SUCCESS;
}
