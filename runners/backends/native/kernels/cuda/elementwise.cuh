/* Each thread takes PACK neighbours: with vector loads and stores where they are dense and aligned,
 * and otherwise, as in the tail, one by one. */
#pragma once

#include "teams.cuh"

enum { PACK = 4 };

template <class T> struct alignas(16) pack {
    T lanes[PACK];
};

/* Where the pack that starts at `first` lies, or NULL if it is not one in memory. */
template <class T> __device__ inline pack<T> *whole_pack(const view &v, int64_t first, int count) {
    element_type own = (T)0.5 == 0 ? I64 : sizeof(T) == 4 ? F32 : F64;
    bool dense = v.type == own && v.as == own && v.ndim == 1 && v.steps[0] == sizeof(T);
    bool aligned = (uintptr_t)v.data % alignof(pack<T>) == 0;
    return count == PACK && dense && aligned ? (pack<T> *)v.data + first / PACK : nullptr;
}

template <class T> __global__ void elementwise_kernel(const __grid_constant__ elementwise_plan p) {
    int64_t size = size_of(&p.out);
    for_each_task(divide_up(size, PACK), [&](int64_t task, bool idle) {
        if (idle) return;
        int64_t first = task * PACK;
        int count = (int)least(PACK, size - first);
        pack<T> inputs[MOST_INPUTS] = {}, results = {};
        for (int slot = 0; slot < p.count; slot++) {
            const view &v = p.tensors[slot];
            const pack<T> *source = whole_pack<T>(v, first, count);
            T scalar = NUMBER_AS(T, p.numbers[slot]);
            if (source) inputs[slot] = *source;
            for (int lane = 0; !source && lane < count; lane++)
                inputs[slot].lanes[lane] = v.data ? load<T>(v, first + lane) : scalar;
        }
        for (int lane = 0; lane < count; lane++) {
            T values[MOST_INPUTS];
            for (int slot = 0; slot < MOST_INPUTS; slot++) values[slot] = inputs[slot].lanes[lane];
            results.lanes[lane] = evaluate(p.formula, values);
        }
        pack<T> *target = whole_pack<T>(p.out, first, count);
        if (target) *target = results;
        for (int lane = 0; !target && lane < count; lane++)
            store(p.out, first + lane, results.lanes[lane]);
    });
}
