/* Between elements of any dtype and T. Every thread of a launch takes the same case of a switch. */
#pragma once

#include "../common/plans.h"

template <class T> __device__ inline T widen(const char *source, element_type type) {
#define WIDEN_ONE(TYPE, CODE, STORED, WIDEN, NARROW) \
    case TYPE: return (T)WIDEN(*(const STORED *)source);
    switch (type) { EACH_TYPE(WIDEN_ONE) default: return 0; }
}

template <class T> __device__ inline T rounded(T value, element_type type) {
#define ROUND_ONE(TYPE, CODE, STORED, WIDEN, NARROW) \
    case TYPE: return (T)WIDEN((STORED)NARROW(value));
    switch (type) { EACH_TYPE(ROUND_ONE) default: return 0; }
}

/* These are calls, to keep one copy of each switch and so the compile short. */
template <class T> __device__ __noinline__ T load_at(const view &v, const char *source) {
    T value = widen<T>(source, v.type);
    return v.as == v.type ? value : rounded(value, v.as);
}

template <class T> __device__ __noinline__ void store_at(const view &v, char *target, T value) {
#define NARROW_ONE(TYPE, CODE, STORED, WIDEN, NARROW) \
    case TYPE: *(STORED *)target = (STORED)NARROW(value); break;
    switch (v.type) { EACH_TYPE(NARROW_ONE) default: break; }
}

static __device__ __noinline__ int64_t offset(const view &v, int64_t position) {
    return offset_of(&v, position);
}

template <class T> __device__ inline T load(const view &v, int64_t position) {
    return load_at<T>(v, v.data + offset(v, position));
}

template <class T> __device__ inline void store(const view &v, int64_t position, T value) {
    store_at(v, v.data + offset(v, position), value);
}

/* One of `rows`. */
template <class T> struct line {
    const view &elements;
    char *data;

    __device__ line(const rows &all, int64_t number)
        : elements(all.row), data(all.starts.data + offset(all.starts, number)) {}
    __device__ char *at(int64_t i) const { return data + offset(elements, i); }
    __device__ T operator[](int64_t i) const { return load_at<T>(elements, at(i)); }
    __device__ void set(int64_t i, T value) const { store_at(elements, at(i), value); }
};
