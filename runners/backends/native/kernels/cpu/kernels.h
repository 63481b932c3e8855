/* The loops of `native-cpu`, once for each type that kernels compute in. Vectors are the extension
 * that GCC and Clang share, which becomes SSE on x86 and NEON on Arm. */
#pragma once

#define MAX_AXES 64 /* NumPy's limit */
#include "../common/plans.h"

enum { VECTOR_BYTES = 16, TILE = 256, BLOCK = 48, MICRO_ROWS = 4 };

typedef enum { ADD, MULTIPLY, ADD_SQUARES } fold_step;

#define AS_MEMBER(TYPE, CODE, STORED, WIDEN, NARROW) STORED as_##TYPE;

#define PASTED(name, type) name##_##type
#define INSTANCE(name, type) PASTED(name, type)
#define NAME(name) INSTANCE(name, T)

#define T uint64_t
#define ORDERED int64_t
#define OWN_TYPE I64
#define FLOATING 0
#include "loops.inc"

#define T float
#define ORDERED float
#define OWN_TYPE F32
#define FLOATING 1
#include "loops.inc"

#define T double
#define ORDERED double
#define OWN_TYPE F64
#define FLOATING 1
#include "loops.inc"

static om_status run_elementwise(om_call *call, const elementwise_plan *plan) {
    (void)call;
    FOR_NUMBER(elementwise, plan->type)(plan);
    return OM_OK;
}

static om_status run_reduction(om_call *call, const reduction_plan *plan) {
    (void)call;
    FOR_NUMBER(reduce, plan->input.row.as)(plan);
    return OM_OK;
}

static om_status run_product(om_call *call, const product_plan *plan) {
    (void)call;
    FOR_NUMBER(multiply, plan->out.type)(plan);
    return OM_OK;
}

/* Room for `count` elements of any type, and for the last vector to be whole. */
static void *staging(om_call *call, int64_t count) {
    return call->scratch(call, count * (int64_t)sizeof(double) + VECTOR_BYTES);
}

static om_status run_rows(om_call *call, const row_plan *plan) {
    element_type type = plan->input.row.as;
    void *row = staging(call, size_of(&plan->input.row));
    if (!row) return OM_ERROR;
    FOR_NUMBER(map_rows, type)(plan, row);
    return OM_OK;
}

static om_status run_pooling(om_call *call, const pooling_plan *plan) {
    void *plane = staging(call, plan->y.size * plan->x.size);
    if (!plane) return OM_ERROR;
    FOR_NUMBER(pool, plan->out.type)(plan, plane);
    return OM_OK;
}
