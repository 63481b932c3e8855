/* A team is the blockDim.x threads that share one task: a power of two, from a thread to a block.
 * All threads of a block must make the same calls here, so idle teams come along too. */
#pragma once

#include "memory.cuh"

enum { WARP = 32, THREADS = 256, MOST_BLOCKS = 1024 };

constexpr unsigned ALL_LANES = 0xffffffff;

/* Calls `work(task, idle)`. An idle team is given the last task again, and must write nothing. */
template <class Work> __device__ inline void for_each_task(int64_t count, Work work) {
    int64_t stride = (int64_t)gridDim.x * blockDim.y;
    for (int64_t first = (int64_t)blockIdx.x * blockDim.y; first < count; first += stride)
        work(least(first + threadIdx.y, count - 1), first + threadIdx.y >= count);
}

template <class T> struct candidate {
    T value;
    int64_t place; /* -1 for none */
};

__device__ inline bool exceeds(uint64_t a, uint64_t b) { return (int64_t)a > (int64_t)b; }

template <class T> __device__ inline bool exceeds(T a, T b) { return a > b; }

/* A NaN beats every number, and of equals the first wins. */
template <class T>
__device__ inline candidate<T> better(candidate<T> a, candidate<T> b, bool greatest) {
    if (a.place < 0 || b.place < 0) return a.place < 0 ? b : a;
    if (isnan((double)a.value) != isnan((double)b.value)) return isnan((double)a.value) ? a : b;
    if (exceeds(a.value, b.value)) return greatest ? a : b;
    if (exceeds(b.value, a.value)) return greatest ? b : a;
    return a.place < b.place ? a : b;
}

template <class T> __device__ inline T exchange(T value, int lanes) {
    return __shfl_xor_sync(ALL_LANES, value, lanes);
}

template <class T> __device__ inline candidate<T> exchange(candidate<T> c, int lanes) {
    return {exchange(c.value, lanes), exchange(c.place, lanes)};
}

/* Publishes one lane's value for each warp, and returns those of this team's warps. */
template <class T> __device__ inline const T *across_warps(T value) {
    __shared__ T published[THREADS / WARP];
    T *ours = published + threadIdx.y * (blockDim.x / WARP);
    __syncthreads(); /* until the values of the last call have been read */
    if (threadIdx.x % WARP == WARP - 1) ours[threadIdx.x / WARP] = value;
    __syncthreads();
    return ours;
}

/* A butterfly within each warp, then over the warps. Every thread of the team gets the result. */
template <class T, class Combine> __device__ inline T team_reduce(T value, Combine combine) {
    for (int lanes = (int)least(blockDim.x, WARP) / 2; lanes; lanes /= 2)
        value = combine(value, exchange(value, lanes));
    if (blockDim.x <= WARP) return value;
    const T *warps = across_warps(value);
    value = warps[0];
    for (unsigned warp = 1; warp < blockDim.x / WARP; warp++) value = combine(value, warps[warp]);
    return value;
}

template <class T, class Term> __device__ inline T team_sum(int64_t count, Term term) {
    T total = 0;
    for (int64_t i = threadIdx.x; i < count; i += blockDim.x) total += term(i);
    return team_reduce(total, [](T a, T b) { return a + b; });
}

template <class T, class Entry>
__device__ inline candidate<T> team_best(int64_t count, bool greatest, Entry entry) {
    candidate<T> best = {0, -1};
    auto choose = [=](candidate<T> a, candidate<T> b) { return better(a, b, greatest); };
    for (int64_t i = threadIdx.x; i < count; i += blockDim.x) best = choose(best, entry(i));
    return team_reduce(best, choose);
}

/* The sum up to and including this thread's value, and the whole team's in `total`. */
template <class T> __device__ inline T team_scan(T value, T &total) {
    int width = (int)least(blockDim.x, WARP), lane = threadIdx.x % WARP;
    for (int distance = 1; distance < width; distance *= 2) {
        T before = __shfl_up_sync(ALL_LANES, value, distance, width);
        if (lane >= distance) value += before;
    }
    if (blockDim.x <= WARP) {
        total = __shfl_sync(ALL_LANES, value, width - 1, width);
        return value;
    }
    const T *warps = across_warps(value);
    total = 0;
    for (unsigned warp = 0; warp < blockDim.x / WARP; warp++) {
        if (warp == threadIdx.x / WARP) value += total;
        total += warps[warp];
    }
    return value;
}
