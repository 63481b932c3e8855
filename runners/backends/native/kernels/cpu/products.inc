/* Matrix products and convolutions: packed blocks, and a kernel that stays in registers. */

/* Adds a block of a b, MICRO_ROWS by two vectors, to c. */
static void NAME(micro_kernel)(T (*c)[BLOCK], T (*a)[BLOCK], T (*b)[BLOCK], int64_t column,
                               int64_t depth) {
    VECTOR left[MICRO_ROWS] = {{0}}, right[MICRO_ROWS] = {{0}};
    for (int64_t k = 0; k < depth; k++) {
        VECTOR b_left = NAME(load)(&b[k][column]), b_right = NAME(load)(&b[k][column + LANES]);
#pragma GCC unroll 4
        for (int i = 0; i < MICRO_ROWS; i++) {
            left[i] += a[i][k] * b_left;
            right[i] += a[i][k] * b_right;
        }
    }
    for (int i = 0; i < MICRO_ROWS; i++) {
        T *sums = &c[i][column];
        NAME(store)(sums, NAME(load)(sums) + left[i]);
        NAME(store)(sums + LANES, NAME(load)(sums + LANES) + right[i]);
    }
}

/* Part of one row of `right`. A convolution's comes in runs, one for each line of the output. */
static void NAME(pack_right)(T *target, const product_plan *p, const char *data, int64_t row,
                             int64_t column, int64_t count) {
    int64_t step = p->convolves ? p->x.stride * p->x.step : p->right_next_step, first, last;
    for (int64_t done = 0, run; done < count; done += run) {
        int64_t at = column + done;
        run = 1;
        if (!find_right(p, row, at, &first)) {
            target[done] = 0;
            continue;
        }
        run = p->convolves ? least(count - done, p->x.count - at % p->x.count) : count;
        while (!find_right(p, row, at + run - 1, &last)) run--;
        NAME(widen)(target + done, data + first, p->rights.type, step, run);
    }
}

static void NAME(finish_row)(const product_plan *p, T *sums, int64_t position, int64_t count) {
    T alpha = NUMBER_AS(T, p->alpha), beta = NUMBER_AS(T, p->beta), addend[BLOCK];
    for (int64_t j = 0; j < count; j++) sums[j] *= alpha;
    if (p->addend.data) {
        NAME(gather)(addend, &p->addend, p->addend.data, position, count);
        for (int64_t j = 0; j < count; j++) sums[j] += beta * addend[j];
    }
    NAME(put)(&p->out, sums, position, count);
}

/* One block of the result. Past a matrix's edge `a` and `b` hold stale values, which reach only
 * those rows and columns of `c` that are never written out. */
static void NAME(multiply_block)(const product_plan *p, int64_t batch, int64_t row, int64_t column,
                                 T (*a)[BLOCK], T (*b)[BLOCK]) {
    int64_t height = least(BLOCK, p->m - row), width = least(BLOCK, p->n - column);
    const char *left = address_of(&p->lefts, batch) + row * p->left_step;
    const char *right = address_of(&p->rights, batch);
    T c[BLOCK][BLOCK];
    memset(c, 0, (size_t)divide_up(height, MICRO_ROWS) * MICRO_ROWS * sizeof c[0]);
    for (int64_t inner = 0; inner < p->k; inner += BLOCK) {
        int64_t depth = least(BLOCK, p->k - inner);
        for (int64_t i = 0; i < height; i++)
            NAME(gather)(a[i], &p->left_row, left + i * p->left_step, inner, depth);
        for (int64_t k = 0; k < depth; k++)
            NAME(pack_right)(b[k], p, right, inner + k, column, width);
        for (int64_t i = 0; i < height; i += MICRO_ROWS)
            for (int64_t j = 0; j < width; j += 2 * LANES)
                NAME(micro_kernel)(c + i, a + i, b, j, depth);
    }
    for (int64_t i = 0; i < height; i++)
        NAME(finish_row)(p, c[i], (batch * p->m + row + i) * p->n + column, width);
}

static void NAME(multiply)(const product_plan *p) {
    T a[BLOCK][BLOCK] = {{0}}, b[BLOCK][BLOCK] = {{0}};
    for (int64_t batch = 0, batches = size_of(&p->lefts); batch < batches; batch++)
        for (int64_t row = 0; row < p->m; row += BLOCK)
            for (int64_t column = 0; column < p->n; column += BLOCK)
                NAME(multiply_block)(p, batch, row, column, a, b);
}
