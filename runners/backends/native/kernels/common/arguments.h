/* Reading a call's arguments, none of which is trusted to be of the right kind or size. */
#pragma once

#include "plans.h"

#define TRY(step)                           \
    do {                                    \
        om_status status = (step);          \
        if (status != OM_OK) return status; \
    } while (0)

#define REQUIRE(condition, complaint) TRY((condition) ? OM_OK : om_error(call, complaint))
#define SUPPORT(condition, reason) TRY((condition) ? OM_OK : om_unsupported(call, reason))

static const view ABSENT = {NULL, NO_TYPE, NO_TYPE, 0, {0}, {0}};

static om_status tensor_arg(om_call *call, const char *name, view *v) {
    const om_tensor *tensor = om_tensor_arg(call, name);
    REQUIRE(tensor, "an operand is missing, or is no tensor");
    SUPPORT(tensor->ndim <= MAX_AXES, "an operand has too many axes");
    SUPPORT(type_of(tensor->dtype) != NO_TYPE, "no kernel for an operand's dtype");
    *v = view_of(tensor);
    return OM_OK;
}

static om_status optional_tensor_arg(om_call *call, const char *name, view *v) {
    *v = ABSENT;
    return om_find(call, name) ? tensor_arg(call, name, v) : OM_OK;
}

static bool holds_ints(const om_arg *arg) {
    return arg->kind == OM_ARG_INT || arg->kind == OM_ARG_INTS;
}

static om_status number_arg(om_call *call, const char *name, double otherwise, number *n) {
    const om_arg *arg = om_find(call, name);
    n->is_float = !arg || arg->kind == OM_ARG_FLOAT;
    SUPPORT(n->is_float || arg->kind == OM_ARG_INT || arg->kind == OM_ARG_BOOL,
            "a scalar argument is no real number");
    n->real = om_float_arg(call, name, otherwise);
    n->whole = om_int_arg(call, name, 0);
    return OM_OK;
}

/* A scalar that arithmetic in `type` uses. */
static om_status scalar_arg(om_call *call, const char *name, double otherwise, element_type type,
                            number *n) {
    TRY(number_arg(call, name, otherwise, n));
    if (!n->is_float || !is_integer(type)) return OM_OK;
    SUPPORT(n->real == floor(n->real) && fabs(n->real) < 0x1p63,
            "integer operands take whole scalars only");
    n->is_float = false;
    n->whole = (int64_t)n->real;
    return OM_OK;
}

/* Asks for an output in the shape of `like`. */
static om_status output(om_call *call, element_type type, const view *like, view *out) {
    om_tensor *tensor = call->allocate(call, DTYPES[type], like->ndim, like->shape);
    if (!tensor) return OM_ERROR;
    *out = view_of(tensor);
    return OM_OK;
}

static om_status flat_output(om_call *call, element_type type, const view *like, view *out) {
    TRY(output(call, type, like, out));
    *out = flattened(out);
    return OM_OK;
}
