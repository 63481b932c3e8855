/* Calls that work along axes: reductions, cumsum, the softmaxes and layer_norm. */
#pragma once

#include "arguments.h"

static rows rows_of(const view *v, uint64_t along) {
    rows r = {select_axes(v, ~along), select_axes(v, along)};
    return r;
}

/* The `dim` argument, as one bit for each axis. None at all means every axis. */
static om_status axes_arg(om_call *call, int ndim, bool several, uint64_t *mask) {
    const om_arg *dim = om_find(call, "dim");
    REQUIRE(!dim || (several ? holds_ints(dim) : dim->kind == OM_ARG_INT), "dim is no axis");
    int64_t rank = most(ndim, 1);
    *mask = dim && dim->count ? 0 : UINT64_MAX;
    for (int i = 0; dim && i < dim->count; i++) {
        int64_t axis = dim->value.ints[i];
        REQUIRE(-rank <= axis && axis < rank, "dim is out of range");
        uint64_t bit = (uint64_t)1 << (axis + rank) % rank;
        REQUIRE(!(*mask & bit), "dim names an axis twice");
        *mask |= bit;
    }
    return OM_OK;
}

/* The `dtype` argument converts the input first. Without it, `widens` takes integers to int64. */
static om_status converted_input(om_call *call, bool widens, view *input) {
    const om_arg *dtype = om_find(call, "dtype");
    TRY(tensor_arg(call, "input", input));
    REQUIRE(!dtype || dtype->kind == OM_ARG_DTYPE, "dtype is no dtype");
    if (dtype) input->as = type_of(dtype->value.dtypes[0]);
    else if (widens && is_integer(input->type)) input->as = I64;
    bool truncates = is_integer(input->as) && !is_integer(input->type);
    SUPPORT(input->as != NO_TYPE && input->as != BOOL && !truncates, "no conversion to this dtype");
    return OM_OK;
}

static om_status reduce(om_call *call, reduction kind) {
    bool indexes = kind == ARGMAX || kind == ARGMIN;
    bool picks = indexes || kind == AMAX || kind == AMIN;
    bool adds_or_multiplies = kind == SUM || kind == PROD;
    view input, shape = ABSENT;
    uint64_t along;
    number correction;
    TRY(converted_input(call, adds_or_multiplies, &input));
    TRY(axes_arg(call, input.ndim, !indexes && kind != PROD, &along));
    TRY(number_arg(call, "correction", 1, &correction));
    REQUIRE(picks || adds_or_multiplies || !is_integer(input.as), "the dtype must be a float");
    bool keeps = om_int_arg(call, "keepdim", 0);
    REQUIRE(kind != PROD || !keeps || om_find(call, "dim"), "keepdim needs dim");
    for (int axis = 0; axis < input.ndim; axis++) {
        if (!(along >> axis & 1)) push_axis(&shape, input.shape[axis], 0);
        else if (keeps) push_axis(&shape, 1, 0);
    }
    reduction_plan plan = {kind, rows_of(&input, along), ABSENT, 0};
    int64_t count = size_of(&plan.input.row);
    REQUIRE(count || !picks, "an empty row has no greatest or least element");
    plan.freedom = fmax((double)count - correction.real, 0);
    TRY(flat_output(call, indexes ? I64 : input.as, &shape, &plan.out));
    return size_of(&shape) ? run_reduction(call, &plan) : OM_OK;
}

static om_status map_rows(om_call *call, row_plan *plan, const view *input, uint64_t along) {
    view out;
    REQUIRE(plan->kind == CUMSUM || !is_integer(input->as), "the dtype must be a float");
    TRY(output(call, input->as, input, &out));
    plan->input = rows_of(input, along);
    plan->out = rows_of(&out, along);
    return size_of(&out) ? run_rows(call, plan) : OM_OK;
}

static row_plan plain_rows(row_map kind) {
    row_plan plan = {kind, {ABSENT, ABSENT}, {ABSENT, ABSENT}, ABSENT, ABSENT, 0};
    return plan;
}

static om_status along_dim(om_call *call, row_map kind) {
    row_plan plan = plain_rows(kind);
    view input;
    uint64_t along;
    TRY(converted_input(call, kind == CUMSUM, &input));
    REQUIRE(om_find(call, "dim"), "dim is missing");
    TRY(axes_arg(call, input.ndim, false, &along));
    return map_rows(call, &plan, &input, along);
}

static bool ends_in(const view *v, const om_arg *sizes) {
    int first = v->ndim - sizes->count;
    size_t bytes = (size_t)sizes->count * sizeof(int64_t);
    return first >= 0 && memcmp(v->shape + first, sizes->value.ints, bytes) == 0;
}

static om_status affine_arg(om_call *call, const char *name, const om_arg *sizes, view *v) {
    TRY(optional_tensor_arg(call, name, v));
    if (v->type == NO_TYPE) return OM_OK;
    REQUIRE(v->ndim == sizes->count && ends_in(v, sizes), "weight and bias need normalized_shape");
    *v = flattened(v);
    return OM_OK;
}

static om_status layer_norm(om_call *call) {
    const om_arg *sizes = om_find(call, "normalized_shape");
    row_plan plan = plain_rows(LAYER_NORM);
    view input;
    TRY(tensor_arg(call, "input", &input));
    REQUIRE(sizes && holds_ints(sizes) && sizes->count && ends_in(&input, sizes),
            "normalized_shape must end the input's shape");
    TRY(affine_arg(call, "weight", sizes, &plan.weight));
    TRY(affine_arg(call, "bias", sizes, &plan.bias));
    plan.eps = om_float_arg(call, "eps", 1e-5);
    return map_rows(call, &plan, &input, axes_from(input.ndim - sizes->count));
}
