/* A call of an operator that the expression language defines. */
#pragma once

#include "arguments.h"

typedef enum { KEPT, TO_FLOAT, REFUSED } integer_rule;

/* A `Definition` of expressions/definition.py. Its formula has the same number. */
typedef struct {
    int operand_count, count;
    const char *names[MOST_INPUTS];
    double defaults[MOST_INPUTS];
    integer_rule integers;
    const char *option, *value;
    bool ascending, always_float32, gives_bool;
} definition;

static int category(element_type type) { return (type > BOOL) + !is_integer(type); }

static element_type common_type(element_type a, element_type b) {
    if (a == NO_TYPE) return b;
    element_type low = a < b ? a : b, high = a < b ? b : a;
    return low == U8 && high == I8 ? I16 : low == F16 && high == BF16 ? F32 : high;
}

/* PyTorch's promotion: a 0-d tensor, and then a scalar, counts only from a higher category. */
static element_type promoted(const om_call *call, const definition *d, const view *tensors) {
    enum { DIMENSIONED, ZERO_D, SCALAR, RANKS };
    element_type ranked[RANKS] = {NO_TYPE, NO_TYPE, NO_TYPE}, type = NO_TYPE;
    for (int i = 0; i < d->operand_count; i++) {
        if (strcmp(d->names[i], "condition") == 0) continue;
        int kind = om_find(call, d->names[i])->kind;
        int rank = kind != OM_ARG_TENSOR ? SCALAR : tensors[i].ndim ? DIMENSIONED : ZERO_D;
        element_type of_scalar = kind == OM_ARG_FLOAT ? F32 : kind == OM_ARG_INT ? I64 : BOOL;
        ranked[rank] = common_type(ranked[rank], rank == SCALAR ? of_scalar : tensors[i].type);
    }
    for (int rank = 0; rank < RANKS; rank++) {
        if (ranked[rank] == NO_TYPE) continue;
        if (type == NO_TYPE || category(ranked[rank]) > category(type)) type = ranked[rank];
    }
    return d->always_float32 || (is_integer(type) && d->integers == TO_FLOAT) ? F32 : type;
}

static om_status serves(om_call *call, const definition *d, bool *does) {
    const om_arg *option = d->option ? om_find(call, d->option) : NULL;
    if (option && option->kind == OM_ARG_INT && !option->value.ints[0]) option = NULL;
    SUPPORT(!option || option->kind == OM_ARG_STRING, "no kernel for this value of an option");
    *does = option && d->value ? strcmp(option->value.string, d->value) == 0 : !option && !d->value;
    for (int i = 0; i < d->operand_count; i++) *does = *does && om_find(call, d->names[i]);
    return OM_OK;
}

static om_status apply_definition(om_call *call, const definition *d, int formula) {
    elementwise_plan plan = {formula, d->count, NO_TYPE, ABSENT, {ABSENT}, {{false, 0, 0}}};
    view shape = ABSENT;
    for (int i = 0; i < d->count; i++) plan.tensors[i] = ABSENT;
    for (int i = 0; i < d->operand_count; i++) {
        if (!om_tensor_arg(call, d->names[i])) continue;
        TRY(tensor_arg(call, d->names[i], &plan.tensors[i]));
        cover(&shape, &plan.tensors[i]);
    }
    plan.type = promoted(call, d, plan.tensors);
    SUPPORT(plan.type != BOOL, "no kernel for bools");
    SUPPORT(!is_integer(plan.type) || d->integers == KEPT, "no kernel for integers");
    for (int i = 0; i < d->count; i++) {
        view *tensor = &plan.tensors[i];
        if (tensor->type == NO_TYPE) {
            TRY(scalar_arg(call, d->names[i], d->defaults[i], plan.type, &plan.numbers[i]));
            continue;
        }
        REQUIRE(tensor->type <= U8 || strcmp(d->names[i], "condition"), "condition must be bool");
        REQUIRE(expand(tensor, &shape), "the shapes do not broadcast");
        tensor->as = plan.type;
        *tensor = flattened(tensor);
    }
    const number *scalars = plan.numbers + d->operand_count;
    REQUIRE(!d->ascending || !(scalars[0].real > scalars[1].real), "the limits are out of order");
    TRY(flat_output(call, d->gives_bool ? BOOL : plan.type, &shape, &plan.out));
    return size_of(&shape) ? run_elementwise(call, &plan) : OM_OK;
}

/* Applies the first that serves the call, of those numbered from `first` to `last`. */
static om_status elementwise(om_call *call, const definition *definitions, int first, int last) {
    for (int formula = first; formula <= last; formula++) {
        bool found;
        TRY(serves(call, &definitions[formula], &found));
        if (found) return apply_definition(call, &definitions[formula], formula);
    }
    return om_error(call, "an operand is missing, or an option is unknown");
}
