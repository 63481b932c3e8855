/* Calls of the matrix products. */
#pragma once

#include "arguments.h"

static product_plan plain_product(void) {
    product_plan plan;
    memset(&plan, 0, sizeof plan);
    return plan;
}

/* Completes a plan that has its factors. `addend` may be ABSENT. */
static om_status finish_product(om_call *call, product_plan *plan, const view *shape, view addend) {
    element_type type = plan->lefts.type;
    bool adds = addend.type != NO_TYPE;
    REQUIRE(plan->rights.type == type && (!adds || addend.type == type), "the dtypes differ");
    REQUIRE(!adds || expand(&addend, shape), "the addend does not broadcast to the result");
    TRY(scalar_arg(call, "alpha", 1, type, &plan->alpha));
    TRY(scalar_arg(call, "beta", 1, type, &plan->beta));
    /* With a beta of zero the addend is not read, so its NaN does not spread. */
    plan->addend = adds && plan->beta.real != 0 ? flattened(&addend) : ABSENT;
    TRY(flat_output(call, type, shape, &plan->out));
    return size_of(shape) ? run_product(call, plan) : OM_OK;
}

/* As `torch.matmul`: a vector counts as a row or a column, and the batches broadcast. */
static om_status multiply(om_call *call, view left, view right, view addend) {
    REQUIRE(left.ndim && right.ndim, "the factors need an axis each");
    bool has_rows = left.ndim > 1, has_columns = right.ndim > 1;
    if (!has_rows) prepend_axes(&left, 2);
    if (!has_columns) push_axis(&right, 1, 0);
    int l = left.ndim -= 2, r = right.ndim -= 2;
    REQUIRE(left.shape[l + 1] == right.shape[r], "the factors' inner sizes differ");

    product_plan plan = plain_product();
    plan.m = left.shape[l], plan.k = right.shape[r], plan.n = right.shape[r + 1];
    plan.left_step = left.steps[l];
    plan.left_row = no_axes(&left);
    push_axis(&plan.left_row, plan.k, left.steps[l + 1]);
    plan.right_step = right.steps[r], plan.right_next_step = right.steps[r + 1];

    view shape = ABSENT;
    cover(&shape, &left);
    cover(&shape, &right);
    REQUIRE(expand(&left, &shape) && expand(&right, &shape), "the batches do not broadcast");
    plan.lefts = flattened(&left), plan.rights = flattened(&right);
    if (has_rows) push_axis(&shape, plan.m, 0);
    if (has_columns) push_axis(&shape, plan.n, 0);
    return finish_product(call, &plan, &shape, addend);
}

static om_status matmul(om_call *call) {
    view left, right;
    TRY(tensor_arg(call, "input", &left));
    TRY(tensor_arg(call, "other", &right));
    return multiply(call, left, right, ABSENT);
}

/* A product of factors with fixed ranks. `input` is the addend unless it is the first factor. */
static om_status product(om_call *call, const char *first, int first_rank, const char *second,
                         int second_rank) {
    view left, right, addend = ABSENT;
    TRY(tensor_arg(call, first, &left));
    TRY(tensor_arg(call, second, &right));
    if (strcmp(first, "input") != 0) TRY(tensor_arg(call, "input", &addend));
    REQUIRE(left.ndim == first_rank && right.ndim == second_rank, "a factor has the wrong rank");
    REQUIRE(first_rank < 3 || left.shape[0] == right.shape[0], "the batches differ in length");
    return multiply(call, left, right, addend);
}

static om_status linear(om_call *call) {
    view input, weight, bias;
    TRY(tensor_arg(call, "input", &input));
    TRY(tensor_arg(call, "weight", &weight));
    TRY(optional_tensor_arg(call, "bias", &bias));
    REQUIRE(weight.ndim <= 2, "weight must be a matrix or a vector");
    view transposed = no_axes(&weight);
    for (int axis = weight.ndim - 1; axis >= 0; axis--)
        push_axis(&transposed, weight.shape[axis], weight.steps[axis]);
    return multiply(call, input, transposed, bias);
}
