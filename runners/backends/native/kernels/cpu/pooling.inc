/* Pooling, over one staged plane at a time. */

static T NAME(pool_window)(const pooling_plan *p, const T *plane, span y, span x, int64_t *place) {
    T result = 0;
    *place = -1;
    for (int64_t i = 0; i < y.taps; i++) {
        int64_t at = (y.first + i * p->y.dilation) * p->x.size + x.first;
        for (int64_t j = 0; j < x.taps; j++, at += p->x.dilation) {
            if (p->averages) result += plane[at];
            else if (*place < 0 || NAME(beats)(plane[at], result, true))
                result = plane[*place = at];
        }
    }
    return p->averages ? result / (T)divisor_of(p, y, x) : result;
}

static void NAME(pool)(const pooling_plan *p, void *staging) {
    T *plane = staging, results[TILE];
    int64_t size = size_of(&p->out), done = 0, place;
    for (int64_t i = 0; done < size; i++) {
        const char *source = address_of(&p->planes, i);
        for (int64_t y = 0; y < p->y.size; y++, source += p->y.step)
            NAME(widen)(plane + y * p->x.size, source, p->planes.type, p->x.step, p->x.size);
        for (int64_t y = 0; y < p->y.count; y++) {
            span down = span_of(&p->y, y);
            for (int64_t x = 0; x < p->x.count; x++) {
                int64_t held = done % TILE;
                results[held++] = NAME(pool_window)(p, plane, down, span_of(&p->x, x), &place);
                if (p->indices.data) *(int64_t *)address_of(&p->indices, done) = place;
                if (++done == size || held == TILE) NAME(put)(&p->out, results, done - held, held);
            }
        }
    }
}
