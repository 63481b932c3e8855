/* The kernels of `native-cuda`, once for each type that they compute in. */
#pragma once

#define MAX_AXES 16 /* so that a plan fits the 4 KB of a launch's parameters */
#include "../common/plans.h"

#include "elementwise.cuh"
#include "pooling.cuh"
#include "products.cuh"
#include "rows.cuh"

/* The one use of the launch syntax, so that a test can define it for the host. */
#ifndef LAUNCH
#define LAUNCH(kernel, blocks, threads, stream, plan) \
    kernel<<<blocks, threads, 0, (cudaStream_t)(stream)>>>(plan)
#endif

#define INSTANCE(name, type) &name<type>

/* A block is THREADS threads in teams of `team`. Every kernel strides over the grid. */
template <class Plan>
static om_status launch(om_call *call, void (*kernel)(Plan), const Plan *plan, int64_t teams,
                        int team) {
    static_assert(sizeof(Plan) <= 4096, "too large for a launch");
    dim3 threads(team, THREADS / team);
    unsigned blocks = (unsigned)least(divide_up(teams, threads.y), MOST_BLOCKS);
    LAUNCH(kernel, blocks, threads, call->stream, *plan);
    return OM_OK;
}

/* The smallest power of two that leaves each thread four elements, or else a whole block. */
static int team_for(int64_t length) {
    int team = 1;
    while (team < THREADS && 4 * team < length) team *= 2;
    return team;
}

static om_status run_elementwise(om_call *call, const elementwise_plan *plan) {
    int64_t packs = divide_up(size_of(&plan->out), PACK);
    return launch(call, FOR_NUMBER(elementwise_kernel, plan->type), plan, packs, 1);
}

static om_status run_reduction(om_call *call, const reduction_plan *plan) {
    const view *row = &plan->input.row;
    int team = team_for(size_of(row));
    return launch(call, FOR_NUMBER(reduction_kernel, row->as), plan, size_of(&plan->out), team);
}

static om_status run_rows(om_call *call, const row_plan *plan) {
    element_type type = plan->input.row.as;
    auto kernel = plan->kind == CUMSUM       ? FOR_NUMBER(cumsum_kernel, type)
                  : plan->kind == LAYER_NORM ? FOR_FLOAT(layer_norm_kernel, type)
                                             : FOR_FLOAT(softmax_kernel, type);
    int team = team_for(size_of(&plan->out.row));
    return launch(call, kernel, plan, size_of(&plan->out.starts), team);
}

static om_status run_pooling(om_call *call, const pooling_plan *plan) {
    int team = team_for(span_of(&plan->y, 0).padded * span_of(&plan->x, 0).padded / 8);
    auto kernel = FOR_NUMBER(pooling_kernel, plan->out.type);
    return launch(call, kernel, plan, size_of(&plan->out), team);
}

static om_status run_product(om_call *call, const product_plan *plan) {
    element_type type = plan->out.type;
    if (plan->m < THINNEST_TILED || plan->n < THINNEST_TILED) {
        int team = team_for(plan->k);
        return launch(call, FOR_NUMBER(dot_kernel, type), plan, size_of(&plan->out), team);
    }
    return launch(call, FOR_NUMBER(tiled_kernel, type), plan, tile_count(plan), THREADS);
}
