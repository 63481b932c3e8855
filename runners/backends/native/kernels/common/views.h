/* Element types, and walking over strided tensors. The target defines MAX_AXES. */
#pragma once

#include <math.h>
#include <stdbool.h>

#include "halves.h"
#include "opmatrix.h"

/* In the order of promotion: the name, DLPack's code, the C type, and the ways in and out. */
#define EACH_TYPE(X)                                         \
    X(BOOL, OM_BOOL, uint8_t, , )                            \
    X(U8, OM_UINT, uint8_t, , )                              \
    X(I8, OM_INT, int8_t, , )                                \
    X(I16, OM_INT, int16_t, , )                              \
    X(I32, OM_INT, int32_t, , )                              \
    X(I64, OM_INT, int64_t, , )                              \
    X(F16, OM_FLOAT, uint16_t, from_float16, to_float16)     \
    X(BF16, OM_BFLOAT, uint16_t, from_bfloat16, to_bfloat16) \
    X(F32, OM_FLOAT, float, , )                              \
    X(F64, OM_FLOAT, double, , )

#define AS_NAME(TYPE, CODE, STORED, WIDEN, NARROW) TYPE,
typedef enum { EACH_TYPE(AS_NAME) NO_TYPE } element_type;

#define AS_DTYPE(TYPE, CODE, STORED, WIDEN, NARROW) {CODE, 8 * sizeof(STORED), 1},
static const om_dtype DTYPES[] = {EACH_TYPE(AS_DTYPE)};

static element_type type_of(om_dtype dtype) {
    int type = 0;
    while (type < NO_TYPE && memcmp(&DTYPES[type], &dtype, sizeof dtype) != 0) type++;
    return (element_type)type;
}

SHARED bool is_integer(element_type type) { return type < F16; }

/* 16-bit floats are computed in float, and integers in uint64_t, whose overflow wraps. */
#define FOR_FLOAT(name, type) ((type) == F64 ? INSTANCE(name, double) : INSTANCE(name, float))
#define FOR_NUMBER(name, type) (is_integer(type) ? INSTANCE(name, uint64_t) : FOR_FLOAT(name, type))

SHARED int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

SHARED int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }

/* For a positive `b`. */
SHARED int64_t divide_up(int64_t a, int64_t b) { return a > 0 ? (a + b - 1) / b : a / b; }

/* A tensor or a part of one. Steps are in bytes. */
typedef struct {
    char *data;
    element_type type, as; /* as stored, and as converted before any arithmetic */
    int ndim;
    int64_t shape[MAX_AXES], steps[MAX_AXES];
} view;

static view no_axes(const view *v) {
    view point = {v->data, v->type, v->as, 0, {0}, {0}};
    return point;
}

static void push_axis(view *v, int64_t size, int64_t step) {
    v->shape[v->ndim] = size;
    v->steps[v->ndim++] = step;
}

static view view_of(const om_tensor *tensor) {
    element_type type = type_of(tensor->dtype);
    view v = {(char *)om_data(tensor), type, type, 0, {0}, {0}};
    for (int axis = 0; axis < tensor->ndim; axis++)
        push_axis(&v, tensor->shape[axis], tensor->strides[axis] * (tensor->dtype.bits / 8));
    return v;
}

SHARED int64_t size_of(const view *v) {
    int64_t size = 1;
    for (int axis = 0; axis < v->ndim; axis++) size *= v->shape[axis];
    return size;
}

/* The axes whose bit is set in `mask`, in the same row-major order but with neighbours merged
 * where they are evenly spaced, so that the inner loop is long. There is always one at least. */
static view select_axes(const view *v, uint64_t mask) {
    view part = no_axes(v);
    for (int axis = 0; axis < v->ndim; axis++) {
        int64_t size = v->shape[axis], step = v->steps[axis];
        if (!(mask >> axis & 1) || size == 1) continue;
        if (part.ndim && part.steps[part.ndim - 1] == size * step) size *= part.shape[--part.ndim];
        push_axis(&part, size, step);
    }
    if (!part.ndim) push_axis(&part, 1, 0);
    return part;
}

static view flattened(const view *v) { return select_axes(v, UINT64_MAX); }

/* The mask of the axes from `first` on. */
static uint64_t axes_from(int first) { return first < 64 ? UINT64_MAX << first : 0; }

/* How far the element at this row-major position is from the first. */
SHARED int64_t offset_of(const view *v, int64_t position) {
    int64_t offset = 0;
    for (int axis = v->ndim - 1; axis > 0; axis--) {
        offset += position % v->shape[axis] * v->steps[axis];
        position /= v->shape[axis];
    }
    return v->ndim ? offset + position * v->steps[0] : 0;
}

SHARED char *address_of(const view *v, int64_t position) {
    return v->data + offset_of(v, position);
}

static void prepend_axes(view *v, int ndim) {
    int added = ndim - v->ndim;
    for (int axis = ndim - 1; axis >= 0; axis--) {
        v->shape[axis] = axis < added ? 1 : v->shape[axis - added];
        v->steps[axis] = axis < added ? 0 : v->steps[axis - added];
    }
    v->ndim = ndim;
}

/* Expands `v` to the shape of `like`, if it can be. */
static bool expand(view *v, const view *like) {
    if (v->ndim > like->ndim) return false;
    prepend_axes(v, like->ndim);
    for (int axis = 0; axis < v->ndim; axis++) {
        if (v->shape[axis] == like->shape[axis]) continue;
        if (v->shape[axis] != 1) return false;
        v->shape[axis] = like->shape[axis];
        v->steps[axis] = 0;
    }
    return true;
}

/* Grows the shape of `common` as broadcasting with `v` would. `expand` then tells if they fit. */
static void cover(view *common, const view *v) {
    prepend_axes(common, (int)most(common->ndim, v->ndim));
    int64_t *sizes = common->shape + (common->ndim - v->ndim);
    for (int axis = 0; axis < v->ndim; axis++)
        if (sizes[axis] == 1) sizes[axis] = v->shape[axis];
}
