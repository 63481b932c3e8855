/* One team for each window: a thread for the usual small ones, and more for a global pool. */
#pragma once

#include "teams.cuh"

template <class T> __global__ void pooling_kernel(const __grid_constant__ pooling_plan p) {
    for_each_task(size_of(&p.out), [&](int64_t task, bool idle) {
        int64_t lines = task / p.x.count;
        span y = span_of(&p.y, lines % p.y.count), x = span_of(&p.x, task % p.x.count);
        const char *plane = p.planes.data + offset(p.planes, lines / p.y.count);
        auto tap = [&](int64_t i) {
            int64_t at_y = y.first + i / x.taps * p.y.dilation;
            int64_t at_x = x.first + i % x.taps * p.x.dilation;
            T value = load_at<T>(p.planes, plane + at_y * p.y.step + at_x * p.x.step);
            return candidate<T>{value, at_y * p.x.size + at_x};
        };
        candidate<T> result = {0, -1};
        if (p.averages) {
            T total = team_sum<T>(y.taps * x.taps, [&](int64_t i) { return tap(i).value; });
            result.value = total / (T)divisor_of(&p, y, x);
        } else {
            result = team_best<T>(y.taps * x.taps, true, tap);
        }
        if (idle || threadIdx.x) return;
        store(p.out, task, result.value);
        if (p.indices.data) store(p.indices, task, (uint64_t)result.place);
    });
}
