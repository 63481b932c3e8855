/* One team for each row: reductions, cumsum, the softmaxes and layer_norm. */
#pragma once

#include "teams.cuh"

template <class T> __device__ inline T row_sum(line<T> row, int64_t count) {
    return team_sum<T>(count, [&](int64_t i) { return row[i]; });
}

/* A second pass, since the mean of the squares cancels in a row with an offset. */
template <class T> __device__ inline T row_squares(line<T> row, int64_t count, T mean) {
    return team_sum<T>(count, [&](int64_t i) {
        T deviation = row[i] - mean;
        return deviation * deviation;
    });
}

template <class T> __device__ inline T row_product(line<T> row, int64_t count) {
    T product = 1;
    for (int64_t i = threadIdx.x; i < count; i += blockDim.x) product *= row[i];
    return team_reduce(product, [](T a, T b) { return a * b; });
}

template <class T>
__device__ inline candidate<T> row_best(line<T> row, int64_t count, bool greatest) {
    return team_best<T>(count, greatest, [&](int64_t i) { return candidate<T>{row[i], i}; });
}

template <class T> __device__ inline candidate<T> reduced(const reduction_plan &p, line<T> row) {
    int64_t count = size_of(&p.input.row);
    bool greatest = p.kind == AMAX || p.kind == ARGMAX;
    if (greatest || p.kind == AMIN || p.kind == ARGMIN) return row_best(row, count, greatest);
    if (p.kind == PROD) return {row_product(row, count), -1};
    T total = row_sum(row, count);
    if (p.kind == SUM) return {total, -1};
    T mean = total / (T)count;
    if (p.kind == MEAN) return {mean, -1};
    T variance = row_squares(row, count, mean) / (T)p.freedom;
    return {p.kind == STD ? (T)sqrt((double)variance) : variance, -1};
}

template <class T> __global__ void reduction_kernel(const __grid_constant__ reduction_plan p) {
    for_each_task(size_of(&p.out), [&](int64_t task, bool idle) {
        candidate<T> result = reduced(p, line<T>(p.input, task));
        if (idle || threadIdx.x) return;
        if (p.kind == ARGMAX || p.kind == ARGMIN) store(p.out, task, (uint64_t)result.place);
        else store(p.out, task, result.value);
    });
}

template <class T> __global__ void cumsum_kernel(const __grid_constant__ row_plan p) {
    int64_t count = size_of(&p.input.row);
    for_each_task(size_of(&p.out.starts), [&](int64_t task, bool idle) {
        line<T> row(p.input, task), out(p.out, task);
        T carried = 0, total;
        for (int64_t start = 0; start < count; start += blockDim.x, carried += total) {
            int64_t i = start + threadIdx.x;
            T within = team_scan(i < count ? row[i] : (T)0, total);
            if (i < count && !idle) out.set(i, carried + within);
        }
    });
}

template <class T> __global__ void softmax_kernel(const __grid_constant__ row_plan p) {
    int64_t count = size_of(&p.input.row);
    for_each_task(size_of(&p.out.starts), [&](int64_t task, bool idle) {
        line<T> row(p.input, task), out(p.out, task);
        T peak = row_best(row, count, true).value;
        T total = team_sum<T>(count, [&](int64_t i) { return exp(row[i] - peak); });
        T logarithm = log(total);
        for (int64_t i = threadIdx.x; i < count && !idle; i += blockDim.x) {
            T shifted = row[i] - peak;
            out.set(i, p.kind == SOFTMAX ? exp(shifted) / total : shifted - logarithm);
        }
    });
}

template <class T> __global__ void layer_norm_kernel(const __grid_constant__ row_plan p) {
    int64_t count = size_of(&p.input.row);
    for_each_task(size_of(&p.out.starts), [&](int64_t task, bool idle) {
        line<T> row(p.input, task), out(p.out, task);
        T mean = row_sum(row, count) / (T)count;
        T scale = 1 / sqrt(row_squares(row, count, mean) / (T)count + (T)p.eps);
        for (int64_t i = threadIdx.x; i < count && !idle; i += blockDim.x) {
            T value = (row[i] - mean) * scale;
            if (p.weight.data) value *= load<T>(p.weight, i);
            if (p.bias.data) value += load<T>(p.bias, i);
            out.set(i, value);
        }
    });
}
