/* relu_tail_bug.c, fixed. Try: opmatrix run --backend examples/relu.c */
#include "opmatrix.h"

enum { LANES = 8 };

static float rectify(float x) { return x < 0 ? 0 : x; } /* fmaxf would drop a NaN */

static om_status relu(om_call *call) {
    const om_tensor *x = om_tensor_arg(call, "input");
    om_tensor *y = call->allocate(call, x->dtype, x->ndim, x->shape);
    if (!y) return OM_ERROR;
    const float *in = om_data(x);
    float *out = om_data(y);
    int64_t i = 0, size = om_size(x);
    for (; i + LANES <= size; i += LANES)
        for (int lane = 0; lane < LANES; lane++) out[i + lane] = rectify(in[i + lane]);
    for (; i < size; i++) out[i] = rectify(in[i]);
    return OM_OK;
}

OM_LIBRARY({"relu", "float32", 0, relu})
