/* Between tensors of any dtype and strides, and the plain runs of T that arithmetic works on. */

static inline VECTOR NAME(splat)(T value) { return value - (VECTOR){0}; }

static inline VECTOR NAME(load)(const T *source) {
    VECTOR v;
    memcpy(&v, source, sizeof v);
    return v;
}

static inline void NAME(store)(T *target, VECTOR v) { memcpy(target, &v, sizeof v); }

static void NAME(widen)(T *target, const char *source, element_type type, int64_t step,
                        int64_t count) {
#define WIDEN_RUN(TYPE, CODE, STORED, WIDEN, NARROW)                       \
    case TYPE:                                                             \
        for (int64_t i = 0; i < count; i++)                                \
            target[i] = (T)WIDEN(*(const STORED *)(source + i * step));    \
        break;
    if (type == OWN_TYPE && step == sizeof(T)) memcpy(target, source, (size_t)count * sizeof(T));
    else switch (type) { EACH_TYPE(WIDEN_RUN) case NO_TYPE: break; }
#undef WIDEN_RUN
}

static void NAME(narrow)(char *target, const T *source, element_type type, int64_t step,
                         int64_t count) {
#define NARROW_RUN(TYPE, CODE, STORED, WIDEN, NARROW)                      \
    case TYPE:                                                             \
        for (int64_t i = 0; i < count; i++)                                \
            *(STORED *)(target + i * step) = (STORED)NARROW(source[i]);    \
        break;
    if (type == OWN_TYPE && step == sizeof(T)) memcpy(target, source, (size_t)count * sizeof(T));
    else switch (type) { EACH_TYPE(NARROW_RUN) case NO_TYPE: break; }
#undef NARROW_RUN
}

/* Stages `count` elements from a row-major position on, of the view as it would lie at `data`. */
static void NAME(gather)(T *target, const view *v, const char *data, int64_t position,
                         int64_t count) {
    int64_t row = v->shape[v->ndim - 1], step = v->steps[v->ndim - 1];
    for (int64_t done = 0, run; done < count; done += run) {
        run = least(count - done, row - (position + done) % row);
        NAME(widen)(target + done, data + offset_of(v, position + done), v->type, step, run);
    }
    if (v->as == v->type || v->as == OWN_TYPE) return;
    /* The narrower dtype rounds or wraps them where they are. */
    for (int64_t i = 0; i < count; i++) {
        union { EACH_TYPE(AS_MEMBER) } held;
        NAME(narrow)((char *)&held, target + i, v->as, 0, 1);
        NAME(widen)(target + i, (const char *)&held, v->as, 0, 1);
    }
}

/* Outputs are contiguous, so once flattened they have one axis. */
static void NAME(put)(const view *out, const T *source, int64_t position, int64_t count) {
    NAME(narrow)(address_of(out, position), source, out->type, out->steps[0], count);
}

/* Fills the lanes that a run leaves over in its last vector, and returns its length with them. */
static inline int64_t NAME(pad)(T *values, int64_t count, T filler) {
    for (; count % LANES; count++) values[count] = filler;
    return count;
}
