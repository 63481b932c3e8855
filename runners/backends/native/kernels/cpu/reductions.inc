/* Sums, products, moments and extremes of rows. */

static inline VECTOR NAME(combine)(fold_step step, VECTOR a, VECTOR b) {
    return step == MULTIPLY ? a * b : a + b;
}

static inline VECTOR NAME(term)(fold_step step, const T *source, T mean) {
    VECTOR x = NAME(load)(source);
    return step == ADD_SQUARES ? (x - mean) * (x - mean) : x;
}

/* Two vector accumulators, then a tree over their lanes. The tile has room to be padded. */
static T NAME(fold_tile)(fold_step step, T *tile, int64_t count, T mean) {
    VECTOR even = NAME(splat)(step == MULTIPLY), odd = even;
    int64_t i = 0, padded = NAME(pad)(tile, count, step == ADD_SQUARES ? mean : even[0]);
    for (; i + 2 * LANES <= padded; i += 2 * LANES) {
        even = NAME(combine)(step, even, NAME(term)(step, tile + i, mean));
        odd = NAME(combine)(step, odd, NAME(term)(step, tile + i + LANES, mean));
    }
    if (i < padded) even = NAME(combine)(step, even, NAME(term)(step, tile + i, mean));
    even = NAME(combine)(step, even, odd);
    for (int width = LANES / 2; width; width /= 2)
        for (int lane = 0; lane < width; lane++)
            even[lane] = NAME(combine)(step, even, NAME(splat)(even[lane + width]))[lane];
    return even[0];
}

/* A tree over tiles, so that the error grows with the logarithm of the length. */
static T NAME(fold)(fold_step step, const view *row, const char *data, int64_t start, int64_t count,
                    T mean) {
    if (count > TILE) {
        int64_t half = divide_up(count / 2, TILE) * TILE;
        T first = NAME(fold)(step, row, data, start, half, mean);
        T second = NAME(fold)(step, row, data, start + half, count - half, mean);
        return step == MULTIPLY ? first * second : first + second;
    }
    T tile[TILE];
    NAME(gather)(tile, row, data, start, count);
    return NAME(fold_tile)(step, tile, count, mean);
}

/* A NaN beats every number, and nothing beats a NaN. */
static inline bool NAME(beats)(T a, T b, bool greatest) {
    if (FLOATING && isnan((double)a)) return !isnan((double)b);
    return greatest ? (ORDERED)a > (ORDERED)b : (ORDERED)a < (ORDERED)b;
}

/* The values have room to be padded, and there is one at least. */
static T NAME(best_of)(T *values, int64_t count, bool greatest) {
    int64_t padded = NAME(pad)(values, count, values[0]);
    NAME(ordered) best = (NAME(ordered))NAME(load)(values);
    for (int64_t i = LANES; i < padded; i += LANES) {
        NAME(ordered) x = (NAME(ordered))NAME(load)(values + i);
        __typeof__(x > best) wins = greatest ? x > best : x < best;
#if FLOATING
        wins |= x != x;
#endif
        best = (NAME(ordered))((wins & (__typeof__(wins))x) | (~wins & (__typeof__(wins))best));
    }
    T winner = (T)best[0];
    for (int lane = 1; lane < LANES; lane++)
        if (NAME(beats)((T)best[lane], winner, greatest)) winner = (T)best[lane];
    return winner;
}

/* Only a tile that improves on those before it is searched for the place. */
static T NAME(extreme)(const view *row, const char *data, bool greatest, int64_t *place) {
    T tile[TILE], best = 0;
    for (int64_t start = 0, size = size_of(row); start < size; start += TILE) {
        int64_t count = least(TILE, size - start), i = 0;
        NAME(gather)(tile, row, data, start, count);
        T winner = NAME(best_of)(tile, count, greatest);
        if (start && !NAME(beats)(winner, best, greatest)) continue;
        while (NAME(beats)(winner, tile[i], greatest)) i++;
        best = winner, *place = start + i;
    }
    return best;
}

static T NAME(reduce_row)(const reduction_plan *p, const char *data, int64_t *place) {
    const view *row = &p->input.row;
    int64_t count = size_of(row);
    if (p->kind == AMAX || p->kind == ARGMAX) return NAME(extreme)(row, data, true, place);
    if (p->kind == AMIN || p->kind == ARGMIN) return NAME(extreme)(row, data, false, place);
    T total = NAME(fold)(p->kind == PROD ? MULTIPLY : ADD, row, data, 0, count, 0);
    if (!FLOATING || p->kind == SUM || p->kind == PROD) return total;
    T mean = total / (T)count;
    if (p->kind == MEAN) return mean;
    T variance = NAME(fold)(ADD_SQUARES, row, data, 0, count, mean) / (T)p->freedom;
    return p->kind == STD ? (T)sqrt(variance) : variance;
}

static void NAME(reduce)(const reduction_plan *p) {
    for (int64_t i = 0, size = size_of(&p->out), place = 0; i < size; i++) {
        T result = NAME(reduce_row)(p, address_of(&p->input.starts, i), &place);
        if (p->kind == ARGMAX || p->kind == ARGMIN) *(int64_t *)address_of(&p->out, i) = place;
        else NAME(put)(&p->out, &result, i, 1);
    }
}
