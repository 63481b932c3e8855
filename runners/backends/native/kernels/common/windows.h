/* Calls that slide a window over an image: conv2d and pooling. */
#pragma once

#include "products.h"

enum { LARGEST_SIZE = 1 << 30 }; /* so that a product of two cannot overflow */

/* One number for both axes, or one for each. An absent or empty list leaves `pair` as it is. */
static om_status pair_arg(om_call *call, const char *name, int64_t pair[2]) {
    const om_arg *arg = om_find(call, name);
    REQUIRE(!arg || (holds_ints(arg) && arg->count <= 2), "a size is one whole number, or two");
    for (int axis = 0; arg && arg->count && axis < 2; axis++) {
        pair[axis] = arg->value.ints[axis % arg->count];
        REQUIRE(pair[axis] >= 0, "a size is negative");
        SUPPORT(pair[axis] <= LARGEST_SIZE, "a size exceeds 2^30");
    }
    return OM_OK;
}

/* Takes the last two axes off an image, as travels that have no windows yet. */
static om_status take_plane(om_call *call, view *image, travel *y, travel *x) {
    image->ndim -= 2;
    for (int axis = 0; axis < 2; axis++) {
        int at = image->ndim + axis;
        travel still = {image->shape[at], image->steps[at], 0, 0, 1, 0, 1};
        SUPPORT(still.size <= LARGEST_SIZE, "a size exceeds 2^30");
        *(axis ? x : y) = still;
    }
    return OM_OK;
}

static om_status check_image(om_call *call, const view *image) {
    REQUIRE(image->ndim == 3 || image->ndim == 4, "an image has 3 or 4 axes");
    REQUIRE(image->shape[image->ndim - 1] && image->shape[image->ndim - 2], "the image is empty");
    return OM_OK;
}

/* Reads the stride, dilation and padding, and counts the windows. */
static om_status slide(om_call *call, const int64_t kernel[2], int64_t stride[2], travel *y,
                       travel *x) {
    const om_arg *named = om_find(call, "padding");
    const char *mode = named && named->kind == OM_ARG_STRING ? named->value.string : NULL;
    bool same = mode && strcmp(mode, "same") == 0, ceil_mode = om_int_arg(call, "ceil_mode", 0);
    int64_t padding[2] = {0, 0}, dilation[2] = {1, 1};
    REQUIRE(!mode || same || strcmp(mode, "valid") == 0, "padding is a size, `same` or `valid`");
    if (!mode) TRY(pair_arg(call, "padding", padding));
    TRY(pair_arg(call, "stride", stride));
    TRY(pair_arg(call, "dilation", dilation));
    for (int axis = 0; axis < 2; axis++) {
        travel *t = axis ? x : y;
        t->kernel = kernel[axis], t->stride = stride[axis], t->dilation = dilation[axis];
        REQUIRE(t->kernel && t->stride && t->dilation, "a kernel size, stride or dilation is 0");
        REQUIRE(!same || t->stride == 1, "padding cannot be `same` with a stride");
        SUPPORT(t->kernel <= LARGEST_SIZE, "a size exceeds 2^30");
        int64_t reach = t->dilation * (t->kernel - 1);
        t->padding = same ? reach / 2 : padding[axis];
        int64_t room = t->size - 1 + (same ? 0 : 2 * t->padding - reach);
        room += ceil_mode ? t->stride - 1 : 0;
        REQUIRE(room >= 0, "the window does not fit the image");
        t->count = room / t->stride + 1;
        /* A window may not start in the far padding. */
        if (ceil_mode && (t->count - 1) * t->stride >= t->size + t->padding) t->count--;
    }
    return OM_OK;
}

/* A product for each image and group: the group's filters times its patches. */
static om_status conv2d(om_call *call) {
    product_plan plan = plain_product();
    view image, weight, bias;
    int64_t stride[2] = {1, 1}, groups = om_int_arg(call, "groups", 1);
    TRY(tensor_arg(call, "input", &image));
    TRY(tensor_arg(call, "weight", &weight));
    TRY(optional_tensor_arg(call, "bias", &bias));
    TRY(check_image(call, &image));
    REQUIRE(weight.ndim == 4, "weight has 4 axes");
    TRY(take_plane(call, &image, &plan.y, &plan.x));
    TRY(slide(call, weight.shape + 2, stride, &plan.y, &plan.x));

    int channel_axis = --image.ndim;
    int64_t channels = image.shape[channel_axis];
    int64_t filters = weight.shape[0], depth = weight.shape[1];
    REQUIRE(groups > 0 && filters && filters % groups == 0, "the filters do not fill the groups");
    REQUIRE(channels % groups == 0 && channels / groups == depth, "the channels do not match");
    SUPPORT(depth, "the image has no channels");
    if (bias.type != NO_TYPE) {
        REQUIRE(bias.ndim == 1 && bias.shape[0] == filters, "bias has one element for each filter");
        push_axis(&bias, 1, 0);
        push_axis(&bias, 1, 0);
    }
    view shape = image;
    push_axis(&shape, filters, 0);
    push_axis(&shape, plan.y.count, 0);
    push_axis(&shape, plan.x.count, 0);

    plan.convolves = true;
    plan.left_row = select_axes(&weight, axes_from(1));
    plan.m = filters / groups, plan.k = size_of(&plan.left_row);
    plan.n = plan.y.count * plan.x.count;
    plan.left_step = weight.steps[0], plan.right_step = image.steps[channel_axis];
    plan.lefts = no_axes(&weight), plan.rights = image;
    push_axis(&plan.lefts, size_of(&image), 0);
    push_axis(&plan.lefts, groups, plan.m * plan.left_step);
    push_axis(&plan.rights, groups, depth * plan.right_step);
    return finish_product(call, &plan, &shape, bias);
}

static om_status finish_pooling(om_call *call, pooling_plan *plan) {
    view shape = plan->planes;
    REQUIRE(!plan->averages || !is_integer(shape.type), "the dtype must be a float");
    push_axis(&shape, plan->y.count, 0);
    push_axis(&shape, plan->x.count, 0);
    TRY(flat_output(call, shape.type, &shape, &plan->out));
    if (om_int_arg(call, "return_indices", 0)) TRY(flat_output(call, I64, &shape, &plan->indices));
    return size_of(&shape) ? run_pooling(call, plan) : OM_OK;
}

static pooling_plan plain_pooling(bool averages) {
    pooling_plan plan;
    memset(&plan, 0, sizeof plan);
    plan.averages = averages;
    return plan;
}

static om_status pool2d(om_call *call, bool averages) {
    pooling_plan plan = plain_pooling(averages);
    int64_t kernel[2] = {0, 0};
    TRY(tensor_arg(call, "input", &plan.planes));
    TRY(check_image(call, &plan.planes));
    TRY(take_plane(call, &plan.planes, &plan.y, &plan.x));
    REQUIRE(plan.planes.shape[plan.planes.ndim - 1], "the image has no channels");
    TRY(pair_arg(call, "kernel_size", kernel));
    const om_arg *padding = om_find(call, "padding");
    REQUIRE(!padding || holds_ints(padding), "padding is a size");
    int64_t stride[2] = {kernel[0], kernel[1]};
    TRY(slide(call, kernel, stride, &plan.y, &plan.x));
    REQUIRE(2 * plan.y.padding <= kernel[0] && 2 * plan.x.padding <= kernel[1],
            "the padding exceeds half the window");
    plan.counts_padding = om_int_arg(call, "count_include_pad", 1);
    plan.divisor = om_int_arg(call, "divisor_override", 0);
    REQUIRE(plan.divisor || !om_find(call, "divisor_override"), "divisor_override is zero");
    return finish_pooling(call, &plan);
}

static om_status adaptive_avg_pool2d(om_call *call) {
    const om_arg *sizes = om_find(call, "output_size");
    pooling_plan plan = plain_pooling(true);
    int64_t counts[2];
    TRY(tensor_arg(call, "input", &plan.planes));
    REQUIRE(sizes && (sizes->kind == OM_ARG_INT || sizes->count == 2), "output_size has 2 sizes");
    TRY(pair_arg(call, "output_size", counts));
    /* PyTorch takes a single output for a plain mean, which needs no more than its two axes. */
    if (counts[0] != 1 || counts[1] != 1) TRY(check_image(call, &plan.planes));
    REQUIRE(plan.planes.ndim >= (sizes->kind == OM_ARG_INT ? 2 : 3), "the image has too few axes");
    TRY(take_plane(call, &plan.planes, &plan.y, &plan.x));
    plan.y.count = counts[0], plan.x.count = counts[1];
    return finish_pooling(call, &plan);
}
