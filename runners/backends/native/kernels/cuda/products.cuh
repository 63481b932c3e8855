/* Matrix products and convolutions: tiles in shared memory, or dot products for a thin result. */
#pragma once

#include "teams.cuh"

/* A block makes a TILE by TILE part of the result, and each thread SHARE by SHARE elements. */
enum { SIDE = 16, SHARE = 4, TILE = SIDE * SHARE, DEPTH = 16, THINNEST_TILED = 8 };
static_assert(SIDE * SIDE == THREADS, "a block is a square of threads");

SHARED int64_t tile_count(const product_plan *p) {
    return size_of(&p->lefts) * divide_up(p->m, TILE) * divide_up(p->n, TILE);
}

/* One product of the batch. */
template <class T> struct factors {
    const product_plan &p;
    const char *left_data, *right_data;

    __device__ factors(const product_plan &plan, int64_t batch)
        : p(plan), left_data(p.lefts.data + offset(p.lefts, batch)),
          right_data(p.rights.data + offset(p.rights, batch)) {}

    __device__ T left(int64_t row, int64_t inner) const {
        return load_at<T>(p.lefts, left_data + row * p.left_step + offset(p.left_row, inner));
    }

    __device__ __noinline__ T right(int64_t inner, int64_t column) const {
        int64_t at;
        return find_right(&p, inner, column, &at) ? load_at<T>(p.rights, right_data + at) : 0;
    }
};

template <class T>
__device__ __noinline__ void finish(const product_plan &p, int64_t position, T sum) {
    sum *= NUMBER_AS(T, p.alpha);
    if (p.addend.data) sum += NUMBER_AS(T, p.beta) * load<T>(p.addend, position);
    store(p.out, position, sum);
}

template <class T> __global__ void dot_kernel(const __grid_constant__ product_plan p) {
    for_each_task(size_of(&p.out), [&](int64_t task, bool idle) {
        int64_t row = task / p.n % p.m, column = task % p.n;
        factors<T> f(p, task / p.n / p.m);
        auto term = [&](int64_t i) { return f.left(row, i) * f.right(i, column); };
        T sum = team_sum<T>(idle ? 0 : p.k, term);
        if (!idle && !threadIdx.x) finish(p, task, sum);
    });
}

template <class T> __global__ void tiled_kernel(const __grid_constant__ product_plan p) {
    /* The extra column spreads the transposing stores over the banks. */
    __shared__ T a[DEPTH][TILE + 1], b[DEPTH][TILE];
    int64_t down = divide_up(p.m, TILE), across = divide_up(p.n, TILE);
    int y = threadIdx.x / SIDE, x = threadIdx.x % SIDE;
    for_each_task(tile_count(&p), [&](int64_t task, bool) {
        int64_t batch = task / across / down;
        int64_t top = task / across % down * TILE, edge = task % across * TILE;
        factors<T> f(p, batch);
        T sums[SHARE][SHARE] = {};
        for (int64_t inner = 0; inner < p.k; inner += DEPTH) {
            /* Neighbouring threads load neighbouring elements, and zeros past an edge. */
            for (int e = threadIdx.x; e < DEPTH * TILE; e += THREADS) {
                int i = e / DEPTH, k = e % DEPTH;
                a[k][i] = top + i < p.m && inner + k < p.k ? f.left(top + i, inner + k) : 0;
                int j = e % TILE, l = e / TILE;
                b[l][j] = edge + j < p.n && inner + l < p.k ? f.right(inner + l, edge + j) : 0;
            }
            __syncthreads();
            for (int k = 0; k < DEPTH; k++)
                for (int i = 0; i < SHARE; i++)
                    for (int j = 0; j < SHARE; j++)
                        sums[i][j] += a[k][y + i * SIDE] * b[k][x + j * SIDE];
            __syncthreads();
        }
#pragma unroll
        for (int e = 0; e < SHARE * SHARE; e++) {
            int64_t row = top + y + e / SHARE * SIDE, column = edge + x + e % SHARE * SIDE;
            if (row < p.m && column < p.n)
                finish(p, (batch * p.m + row) * p.n + column, sums[e / SHARE][e % SHARE]);
        }
    });
}
