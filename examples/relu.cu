// Needs nvcc and an NVIDIA GPU. Try: opmatrix run --backend examples/relu.cu
#include "opmatrix.h"

constexpr int THREADS = 256;

__device__ float rectify(float x) { return x < 0 ? 0 : x; }  // fmaxf would drop a NaN

// Each thread takes four elements, and the last one takes what is left.
__global__ void relu_kernel(const float *in, float *out, int64_t size) {
    int64_t i = 4 * (blockIdx.x * int64_t{THREADS} + threadIdx.x);
    if (i + 4 <= size) {
        float4 x = *reinterpret_cast<const float4 *>(in + i);
        *reinterpret_cast<float4 *>(out + i) =
            make_float4(rectify(x.x), rectify(x.y), rectify(x.z), rectify(x.w));
    } else {
        for (; i < size; i++) out[i] = rectify(in[i]);
    }
}

static om_status relu(om_call *call) {
    const om_tensor *x = om_tensor_arg(call, "input");
    om_tensor *y = call->allocate(call, x->dtype, x->ndim, x->shape);
    if (!y) return OM_ERROR;
    int64_t size = om_size(x), blocks = (size + 4 * THREADS - 1) / (4 * THREADS);
    if (size == 0) return OM_OK;  // CUDA refuses a launch with no block
    relu_kernel<<<blocks, THREADS, 0, static_cast<cudaStream_t>(call->stream)>>>(
        static_cast<const float *>(om_data(x)), static_cast<float *>(om_data(y)), size);
    return OM_OK;
}

OM_LIBRARY({.op = "relu", .dtypes = "float32", .run = relu, .alignment = sizeof(float4)})
