/* Runs a formula a tile at a time. Whole vectors of T are read and written where they lie, and
 * all else is staged: other dtypes, strides, and the tail, which is padded to a vector. */

static inline bool NAME(is_dense)(const view *v) {
    return v->type == OWN_TYPE && v->as == OWN_TYPE && v->ndim == 1 && v->steps[0] == sizeof(T);
}

static void NAME(elementwise)(const elementwise_plan *p) {
    T staged[MOST_INPUTS][TILE], results[TILE];
    const T *inputs[MOST_INPUTS];
    for (int slot = 0; slot < p->count; slot++) {
        if (p->tensors[slot].data) continue;
        for (int i = 0; i < TILE; i++) staged[slot][i] = NUMBER_AS(T, p->numbers[slot]);
    }
    for (int64_t start = 0, size = size_of(&p->out), count; start < size; start += count) {
        bool is_tail = size - start < LANES;
        count = is_tail ? size - start : least(TILE, (size - start) / LANES * LANES);
        for (int slot = 0; slot < p->count; slot++) {
            const view *v = &p->tensors[slot];
            bool in_place = !is_tail && NAME(is_dense)(v);
            inputs[slot] = in_place ? (const T *)v->data + start : staged[slot];
            if (in_place || !v->data) continue;
            NAME(gather)(staged[slot], v, v->data, start, count);
            NAME(pad)(staged[slot], count, 1);
        }
        bool in_place = !is_tail && NAME(is_dense)(&p->out);
        T *target = in_place ? (T *)p->out.data + start : results;
        NAME(FORMULAS)[p->formula](target, inputs, is_tail ? LANES : count);
        if (!in_place) NAME(put)(&p->out, results, start, count);
    }
}
