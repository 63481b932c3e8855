/* Kernels with one memory fault each, or none. The first element of `input` says which. */
#include <dlfcn.h>
#include <math.h>
#include <pthread.h>

#include "opmatrix.h"

enum {
    RIGHT,
    WRITE_PAST_END,
    WRITE_BEFORE_START,
    READ_PAST_END,
    READ_BEFORE_START,
    COPY_PAST_END,
    WRITE_PAST_INPUT,
    UNWRITTEN_TAIL,
    MODIFIED_INPUT,
    ACCUMULATE,
    RUNNING_MAXIMUM,
    PAST_SCRATCH,
    STALE_SCRATCH,
    WRITE_IN_GAP,
    READ_IN_GAP,
    WRONG_WHEN_ALIGNED,
    UNUSED_READ,
    READ_IN_THREADS,
    FAR_WRITE,
    RUNAWAY,
    NULL_POINTER,
    ALIGNED_LOAD,
    OTHER_STREAM,
    OUT_OF_MEMORY,
    ILLEGAL_ACCESS,
    REFUSED_LAUNCH,
    ON_DEVICE,
};

static void *driver_function(const char *name) { return dlsym(dlopen("libcuda.so.1", RTLD_NOW), name); }

/* In place of cudaGetLastError, which reports an error once. */
static int refused;
static const char *last_error(void) { return refused && refused-- ? "too many threads" : NULL; }
#define om_launch_error last_error

static void *peek(void *address) { return (void *)(uintptr_t) * (volatile char *)address; }

static om_status negate(om_call *call) {
    const om_tensor *x = om_tensor_arg(call, "input");
    om_tensor *y = call->allocate(call, x->dtype, x->ndim, x->shape);
    if (!y) return OM_ERROR;
    volatile float *in = om_data(x), *out = om_data(y), *scratch;
    int64_t n = om_size(x), step = x->strides[0];
    int fault = (int)in[0];
    if (fault == ACCUMULATE)
        for (int64_t i = 0; i < n; i++) out[i] += -in[i];
    else if (fault == RUNNING_MAXIMUM)
        for (int64_t i = 0; i < n; i++) out[i] = fmaxf(out[i], -in[i]);
    else
        for (int64_t i = 0; i < n - 2 * (fault == UNWRITTEN_TAIL); i++) out[i] = -in[i * step];
    switch (fault) {
    case WRITE_PAST_END: out[n] = 0; break;
    case WRITE_BEFORE_START: out[-1] = 0; break;
    case READ_PAST_END: out[1] += 0 * in[n + 2]; break;
    case READ_BEFORE_START: out[1] += 0 * in[-1]; break;
    case COPY_PAST_END: out[n] = in[n]; break;
    case WRITE_PAST_INPUT: in[n] = 0; break;
    case MODIFIED_INPUT: in[3] = 99; break;
    case PAST_SCRATCH: ((char *)call->scratch(call, 10))[10] = 0; break;
    case STALE_SCRATCH: scratch = call->scratch(call, 4); out[1] += *scratch; break;
    case WRITE_IN_GAP: in[1] = 0; break;
    case READ_IN_GAP: out[1] = -in[1]; break;
    case WRONG_WHEN_ALIGNED: out[1] += (uintptr_t)in % 16 == 0; break;
    case UNUSED_READ: peek((void *)(in + n)); break;
    case READ_IN_THREADS: {
        pthread_t threads[8];
        for (int i = 0; i < 8; i++) pthread_create(threads + i, NULL, peek, (void *)(in + n));
        for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
        break;
    }
    case FAR_WRITE: out[n + 100000] = 0; break;
    case RUNAWAY: for (;;) *out++ = 0;
    case NULL_POINTER: peek(call->stream); break;
    case ALIGNED_LOAD: {
        typedef float vector __attribute__((vector_size(16)));
        vector loaded = *(volatile vector *)in;
        out[0] = -loaded[0];
        break;
    }
    case ILLEGAL_ACCESS: ((void (*)(void))driver_function("stand_in_illegal_access"))(); break;
    case OTHER_STREAM: ((void (*)(void))driver_function("stand_in_bypass_stream"))(); break;
    case OUT_OF_MEMORY:
        if (!call->scratch(call, 1 << 29)) return OM_ERROR;
        break;
    case REFUSED_LAUNCH: refused = 1; break;
    case ON_DEVICE: {
        int (*holds)(volatile void *, size_t) = driver_function("stand_in_holds");
        scratch = call->scratch(call, 4);
        int placed = holds(in, 4 * n) && holds(out, 4 * n) && holds(scratch, 4);
        int aligned = ((uintptr_t)in | (uintptr_t)out | (uintptr_t)scratch) % 256 == 0;
        int told = call->stream && call->device.device_type == OM_CUDA &&
                   x->device.device_type == OM_CUDA && y->device.device_type == OM_CUDA;
        return placed && aligned && told ? OM_OK : om_error(call, "not on the device");
    }
    }
    return OM_OK;
}

static om_status clone(om_call *call) {
    const om_tensor *x = om_tensor_arg(call, "input");
    om_tensor *y = call->allocate(call, x->dtype, x->ndim, x->shape);
    if (y) memcpy(om_data(y), om_data(x), om_size(x) * x->dtype.bits / 8);
    return y ? OM_OK : OM_ERROR;
}

/* Reads its first element even if there is none. */
static om_status positive(om_call *call) {
    peek(om_data(om_tensor_arg(call, "input")));
    return clone(call);
}

OM_LIBRARY({"neg", "float32", OM_STRIDES, negate},
           {"neg", "float64", OM_STRIDES, clone, .alignment = 16},
           {"clone", "float32 int32 uint8 bool", 0, clone},
           {"abs", "uint8", 0, positive})
