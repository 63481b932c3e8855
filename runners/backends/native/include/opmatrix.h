/* The kernel ABI of opmatrix. C99, C++ or CUDA; nothing to link against.
 *
 *     static om_status negate(om_call *call) {
 *         const om_tensor *x = om_tensor_arg(call, "input");
 *         om_tensor *y = call->allocate(call, x->dtype, x->ndim, x->shape);
 *         if (!y) return OM_ERROR;
 *         const float *in = (const float *)om_data(x);
 *         float *out = (float *)om_data(y);
 *         for (int64_t i = 0; i < om_size(x); i++) out[i] = -in[i];
 *         return OM_OK;
 *     }
 *
 *     OM_LIBRARY({"neg", "float32", 0, negate})
 *
 * Whatever a kernel is handed belongs to the harness and is valid until the kernel returns or,
 * on a device, until its work ends. Each case calls the kernel twice or more, on other memory.
 */
#ifndef OPMATRIX_H
#define OPMATRIX_H

#include <stdint.h>
#include <string.h>

/* Raised whenever a library built against the previous header would be misread. */
#define OM_ABI_VERSION 1

#ifdef __cplusplus
extern "C" {
#endif

/* Tensors. The layouts and codes are those of DLPack's DLDevice, DLDataType and DLTensor. */

enum { OM_CPU = 1, OM_CUDA = 2 };
enum { OM_INT = 0, OM_UINT = 1, OM_FLOAT = 2, OM_BFLOAT = 4, OM_COMPLEX = 5, OM_BOOL = 6 };
enum { OM_FLOAT8_E4M3FN = 10, OM_FLOAT8_E5M2 = 12 };

typedef struct {
    int32_t device_type;
    int32_t device_id;
} om_device;

typedef struct {
    uint8_t code;
    uint8_t bits;
    uint16_t lanes; /* always 1 */
} om_dtype;

typedef struct {
    void *data;
    om_device device;
    int32_t ndim;
    om_dtype dtype;
    int64_t *shape;
    int64_t *strides; /* in elements, and never NULL; 0 where an axis is expanded */
    uint64_t byte_offset;
} om_tensor;

/* Arguments go by PyTorch's parameter names. One that is left default, or None, is absent. */

enum {
    OM_ARG_TENSOR = 0,  /* .tensors[0] */
    OM_ARG_TENSORS = 1, /* .tensors[count] */
    OM_ARG_BOOL = 2,    /* .ints[0] */
    OM_ARG_INT = 3,     /* .ints[0] */
    OM_ARG_INTS = 4,    /* .ints[count] */
    OM_ARG_FLOAT = 5,   /* .floats[0] */
    OM_ARG_FLOATS = 6,  /* .floats[count] */
    OM_ARG_COMPLEX = 7, /* .floats[0] + .floats[1] i */
    OM_ARG_STRING = 8,  /* .string, in UTF-8 */
    OM_ARG_DTYPE = 9    /* .dtypes[0] */
};

typedef struct {
    const char *name;
    int32_t kind;
    int32_t count;
    union {
        const om_tensor *tensors;
        const int64_t *ints;
        const double *floats;
        const char *string;
        const om_dtype *dtypes;
    } value;
} om_arg;

/* One call. A tensor's data is in the memory of `device`; all else, shapes included, is the host's.
 *
 * A kernel must not change its operands, except those that PyTorch's function changes (`input` in
 * place, `out`, running statistics). It writes these where they lie, and allocates nothing for them.
 *
 * On CUDA, the device's primary context is current, so the runtime API works as usual. Launch on
 * `stream` and return: the harness waits, and reports failed launches and faults. */
typedef struct om_call {
    uint32_t size; /* of this struct in the harness; fields are only ever added at the end */
    int32_t arg_count;
    const om_arg *args;
    /* Asks for the next output, which is contiguous and holds garbage. Call it once for each, in
     * PyTorch's order. NULL means that the request was invalid: return OM_ERROR. */
    om_tensor *(*allocate)(struct om_call *call, om_dtype dtype, int32_t ndim,
                           const int64_t *shape);
    /* Asks for working memory on `device`, which holds garbage. NULL: return OM_ERROR. */
    void *(*scratch)(struct om_call *call, int64_t bytes);
    om_device device;
    void *stream;        /* a cudaStream_t; NULL on the CPU */
    const char *message; /* the kernel's reason for not returning OM_OK; it must outlive the call */
} om_call;

/* Kernels, and the table that a library exports. */

typedef int32_t om_status;
enum { OM_OK = 0, OM_UNSUPPORTED = 1, OM_ERROR = 2 };

/* Without this flag a kernel is given contiguous tensors only. */
enum { OM_STRIDES = 1 };

/* The fields after `run` can be left out. To give one, name them all, as C++20 demands:
 * `{.op = "exp", .dtypes = "float32", .run = exponential, .waive = "errors"}`. */
typedef struct {
    const char *op;     /* as `opmatrix ops` names it */
    const char *dtypes; /* such as "float32 bfloat16" */
    uint32_t flags;
    om_status (*run)(om_call *call);
    const char *form;  /* such as "grad", "inplace" or "out" */
    const char *waive; /* checks that the kernel does not claim, such as "errors extremes" */
    /* The bytes to which each tensor's first element must be aligned: a power of two up to 256.
     * Left out, it is an element's size. Scratch memory has 16 at least. On CUDA, outputs, scratch
     * memory and all operands of a kernel without OM_STRIDES have 256, as from cudaMalloc. */
    uint64_t alignment;
} om_kernel;

typedef struct {
    uint32_t abi_version; /* stays first in every version */
    uint32_t size;        /* of this struct, and... */
    uint32_t kernel_size; /* ...of om_kernel. Both grow at the end, where zero is the default. */
    uint32_t kernel_count;
    const om_kernel *kernels;
    const char *name;
    const char *flush_subnormals;
    const char *(*launch_error)(void); /* asked on loading and after each call; NULL if all is well */
    int64_t device_type;
} om_library;

/* To change one of these three, define it before including this header. */
#ifndef OM_NAME /* of the backend; NULL stands for the file's */
#define OM_NAME NULL
#endif
#ifndef OM_FLUSH_SUBNORMALS /* the dtypes whose subnormals may count as zero, such as "float32" */
#define OM_FLUSH_SUBNORMALS NULL
#endif
#ifndef OM_DEVICE /* where the tensors are to be */
#ifdef __CUDACC__
#define OM_DEVICE OM_CUDA
#else
#define OM_DEVICE OM_CPU
#endif
#endif

/* Only the CUDA runtime that is linked into the library knows of a launch that it refused. */
static inline const char *om_launch_error(void) {
#ifdef __CUDACC__
    cudaError_t error = OM_DEVICE == OM_CUDA ? cudaGetLastError() : cudaSuccess;
    if (error != cudaSuccess) return cudaGetErrorString(error);
#endif
    return NULL;
}

__attribute__((visibility("default"))) const om_library *opmatrix_library(void);

/* Write this once, with one `{op, dtypes, flags, function}` for each kernel. */
#define OM_LIBRARY(...)                                                            \
    _Pragma("GCC diagnostic push")                                                 \
    _Pragma("GCC diagnostic ignored \"-Wmissing-field-initializers\"")             \
    const om_library *opmatrix_library(void) {                                     \
        static const om_kernel om_kernels[] = {__VA_ARGS__};                       \
        static const om_library om_table = {                                       \
            OM_ABI_VERSION, sizeof(om_library), sizeof(om_kernel),                 \
            sizeof om_kernels / sizeof om_kernels[0], om_kernels,                  \
            OM_NAME, OM_FLUSH_SUBNORMALS, om_launch_error, OM_DEVICE};             \
        return &om_table;                                                          \
    }                                                                              \
    _Pragma("GCC diagnostic pop")

/* Conveniences. */

static inline void *om_data(const om_tensor *tensor) {
    return (char *)tensor->data + tensor->byte_offset;
}

static inline int64_t om_size(const om_tensor *tensor) {
    int64_t size = 1;
    for (int32_t axis = 0; axis < tensor->ndim; axis++) size *= tensor->shape[axis];
    return size;
}

/* NULL where the argument is absent. */
static inline const om_arg *om_find(const om_call *call, const char *name) {
    for (int32_t i = 0; i < call->arg_count; i++)
        if (strcmp(call->args[i].name, name) == 0) return &call->args[i];
    return NULL;
}

/* NULL where the argument is absent or no tensor: an operand can be a scalar. */
static inline const om_tensor *om_tensor_arg(const om_call *call, const char *name) {
    const om_arg *arg = om_find(call, name);
    return arg && arg->kind == OM_ARG_TENSOR ? arg->value.tensors : NULL;
}

static inline int64_t om_int_arg(const om_call *call, const char *name, int64_t otherwise) {
    const om_arg *arg = om_find(call, name);
    int integral = arg && (arg->kind == OM_ARG_INT || arg->kind == OM_ARG_BOOL);
    return integral ? arg->value.ints[0] : otherwise;
}

static inline double om_float_arg(const om_call *call, const char *name, double otherwise) {
    const om_arg *arg = om_find(call, name);
    if (arg && arg->kind == OM_ARG_FLOAT) return arg->value.floats[0];
    int integral = arg && (arg->kind == OM_ARG_INT || arg->kind == OM_ARG_BOOL);
    return integral ? (double)arg->value.ints[0] : otherwise;
}

/* As in `return om_unsupported(call, "no broadcasting");`. The case then does not count. */
static inline om_status om_unsupported(om_call *call, const char *reason) {
    call->message = reason;
    return OM_UNSUPPORTED;
}

static inline om_status om_error(om_call *call, const char *reason) {
    call->message = reason;
    return OM_ERROR;
}

#ifdef __cplusplus
}
#endif
#endif
