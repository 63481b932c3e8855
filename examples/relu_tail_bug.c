/* Every value is right, and yet it fails. Try: opmatrix run --backend examples/relu_tail_bug.c */
#include "opmatrix.h"

enum { LANES = 8 };

static om_status relu(om_call *call) {
    const om_tensor *x = om_tensor_arg(call, "input");
    om_tensor *y = call->allocate(call, x->dtype, x->ndim, x->shape);
    if (!y) return OM_ERROR;
    const float *in = om_data(x);
    float *out = om_data(y);
    /* The bug: the last step takes a whole vector, even where fewer elements are left. */
    for (int64_t i = 0; i < om_size(x); i += LANES)
        for (int64_t j = i; j < i + LANES; j++) out[j] = in[j] < 0 ? 0 : in[j];
    return OM_OK;
}

OM_LIBRARY({"relu", "float32", 0, relu})
