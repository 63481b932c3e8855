/* What a target implements: one loop for each shape of kernel. A plan is valid, has at least one
 * output element, and points to no host memory, so it can be passed to a device by value. */
#pragma once

#include "views.h"

typedef struct {
    bool is_float;
    double real;
    int64_t whole;
} number;

#define NUMBER_AS(T, n) ((n).is_float ? (T)(n).real : (T)(n).whole)

/* `out` and the tensors are flattened, and have one size. */
typedef struct {
    int formula, count;
    element_type type;
    view out, tensors[MOST_INPUTS];
    number numbers[MOST_INPUTS]; /* for the inputs whose tensor has no data */
} elementwise_plan;

/* A tensor as rows: `starts` leads to each, and `row` from there to its elements. */
typedef struct {
    view starts, row;
} rows;

typedef enum { SUM, MEAN, PROD, AMAX, AMIN, ARGMAX, ARGMIN, VAR, STD } reduction;

typedef struct {
    reduction kind;
    rows input;
    view out;
    double freedom; /* the divisor of a variance */
} reduction_plan;

/* These write a whole row for each that they read. A row of `out` has one axis. */
typedef enum { CUMSUM, SOFTMAX, LOG_SOFTMAX, LAYER_NORM } row_map;

typedef struct {
    row_map kind;
    rows input, out;
    view weight, bias; /* without data if absent */
    double eps;
} row_plan;

/* How `count` windows cover `size` elements along one axis. A `kernel` of 0 is adaptive. */
typedef struct {
    int64_t size, step, count, kernel, stride, padding, dilation;
} travel;

/* The `taps` elements of a window that lie in the image, and how many if its padding counts. */
typedef struct {
    int64_t first, taps, padded;
} span;

SHARED span span_of(const travel *t, int64_t window) {
    span s;
    if (!t->kernel) {
        s.first = window * t->size / t->count;
        s.taps = s.padded = divide_up((window + 1) * t->size, t->count) - s.first;
        return s;
    }
    int64_t start = window * t->stride - t->padding;
    int64_t skipped = most(divide_up(-start, t->dilation), 0);
    s.first = start + skipped * t->dilation;
    s.taps = most(least(t->kernel, divide_up(t->size - start, t->dilation)) - skipped, 0);
    s.padded = least(t->kernel, t->size + t->padding - start);
    return s;
}

typedef struct {
    bool averages, counts_padding;
    int64_t divisor; /* 0 for each window's own count */
    travel y, x;
    view planes, out, indices; /* `indices` has no data unless it is wanted */
} pooling_plan;

SHARED int64_t divisor_of(const pooling_plan *p, span y, span x) {
    return p->divisor ? p->divisor : p->counts_padding ? y.padded * x.padded : y.taps * x.taps;
}

/* A batch of `alpha left right + beta addend`, each m by k times k by n. In a convolution,
 * `right` is the matrix of an image's patches, which is never formed as a whole. */
typedef struct {
    int64_t m, k, n;
    view lefts, rights; /* lead to each matrix of the batch */
    view left_row;
    int64_t left_step;                   /* from one row to the next */
    int64_t right_step, right_next_step; /* to the next row or channel, and to the next column */
    bool convolves;
    travel y, x;
    view out, addend; /* flattened; `addend` has no data if nothing is added */
    number alpha, beta;
} product_plan;

/* Where an element of `right` is, unless it lies in the padding. */
SHARED bool find_right(const product_plan *p, int64_t row, int64_t column, int64_t *offset) {
    if (!p->convolves) {
        *offset = row * p->right_step + column * p->right_next_step;
        return true;
    }
    const travel *y = &p->y, *x = &p->x;
    int64_t line = row / x->kernel;
    int64_t at_y = column / x->count * y->stride - y->padding + line % y->kernel * y->dilation;
    int64_t at_x = column % x->count * x->stride - x->padding + row % x->kernel * x->dilation;
    if (at_y < 0 || at_y >= y->size || at_x < 0 || at_x >= x->size) return false;
    *offset = line / y->kernel * p->right_step + at_y * y->step + at_x * x->step;
    return true;
}

static om_status run_elementwise(om_call *call, const elementwise_plan *plan);
static om_status run_reduction(om_call *call, const reduction_plan *plan);
static om_status run_rows(om_call *call, const row_plan *plan);
static om_status run_pooling(om_call *call, const pooling_plan *plan);
static om_status run_product(om_call *call, const product_plan *plan);
