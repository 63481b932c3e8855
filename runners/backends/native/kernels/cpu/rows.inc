/* cumsum, the softmaxes and layer_norm, each on a staged row that has room to be padded. */

/* Sums start afresh in each tile, which keeps the chains of roundings short. */
static void NAME(cumsum)(T *values, int64_t count) {
    for (int64_t start = 0; start < count; start += TILE) {
        T before = start ? values[start - 1] : 0, running = 0;
        for (int64_t i = start; i < least(start + TILE, count); i++)
            values[i] = before + (running += values[i]);
    }
}

#if FLOATING
static T NAME(fold_staged)(fold_step step, T *values, int64_t count, T mean) {
    if (count <= TILE) return NAME(fold_tile)(step, values, count, mean);
    int64_t half = divide_up(count / 2, TILE) * TILE;
    return NAME(fold_staged)(step, values, half, mean) +
           NAME(fold_staged)(step, values + half, count - half, mean);
}

static void NAME(shift_and_scale)(T *values, int64_t count, T shift, T scale) {
    for (int64_t i = 0; i < count; i += LANES)
        NAME(store)(values + i, (NAME(load)(values + i) - shift) * scale);
}

static void NAME(softmax)(const row_plan *p, const char *data, T *values, int64_t count) {
    const T *inputs[] = {values};
    T peak = NAME(best_of)(values, count, true);
    NAME(shift_and_scale)(values, count, peak, 1);
    NAME(FORMULAS)[EXP_FORMULA](values, inputs, divide_up(count, LANES) * LANES);
    T total = NAME(fold_staged)(ADD, values, count, 0);
    if (p->kind == SOFTMAX) {
        NAME(shift_and_scale)(values, count, 0, 1 / total);
        return;
    }
    NAME(gather)(values, &p->input.row, data, 0, count);
    NAME(shift_and_scale)(values, count, peak, 1);
    NAME(shift_and_scale)(values, count, (T)log(total), 1);
}

static void NAME(apply_parameter)(fold_step step, const view *parameter, T *values, int64_t count) {
    T tile[TILE];
    for (int64_t start = 0; parameter->data && start < count; start += TILE) {
        int64_t run = least(TILE, count - start);
        NAME(gather)(tile, parameter, parameter->data, start, run);
        for (int64_t i = 0, padded = NAME(pad)(tile, run, 0); i < padded; i += LANES) {
            T *at = values + start + i;
            NAME(store)(at, NAME(combine)(step, NAME(load)(at), NAME(load)(tile + i)));
        }
    }
}

/* Two passes, since the mean of the squares cancels in a row with an offset. */
static void NAME(layer_norm)(const row_plan *p, T *values, int64_t count) {
    T mean = NAME(fold_staged)(ADD, values, count, 0) / (T)count;
    T variance = NAME(fold_staged)(ADD_SQUARES, values, count, mean) / (T)count;
    NAME(shift_and_scale)(values, count, mean, (T)(1 / sqrt(variance + p->eps)));
    NAME(apply_parameter)(MULTIPLY, &p->weight, values, count);
    NAME(apply_parameter)(ADD, &p->bias, values, count);
}
#endif

static void NAME(map_rows)(const row_plan *p, void *staging) {
    T *values = staging;
    const view *out = &p->out.row;
    for (int64_t r = 0, count = size_of(out), total = size_of(&p->out.starts); r < total; r++) {
        const char *data = address_of(&p->input.starts, r);
        NAME(gather)(values, &p->input.row, data, 0, count);
        if (p->kind == CUMSUM) NAME(cumsum)(values, count);
#if FLOATING
        else if (p->kind == LAYER_NORM) NAME(layer_norm)(p, values, count);
        else NAME(softmax)(p, data, values, count);
#endif
        NAME(narrow)(address_of(&p->out.starts, r), values, out->type, out->steps[0], count);
    }
}
