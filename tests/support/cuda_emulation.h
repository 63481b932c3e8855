/* Enough of CUDA to run the built-in kernels' source on the host. This checks their logic, and
 * says nothing of nvcc's code, a GPU's math library, or its memory model.
 *
 * Blocks run in turn. Each thread is a fiber, and a warp runs as far ahead of the others as the
 * barriers let it, so a missing __syncthreads gives a wrong result. A barrier or a shuffle that
 * only some threads reach, or a launch that CUDA would refuse, aborts. */
#pragma once

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define OM_DEVICE OM_CUDA
#define __global__ static
#define __device__
#define __grid_constant__
#define __noinline__ __attribute__((noinline))
#define __shared__ static
#define LAUNCH(kernel, blocks, threads, stream, plan) \
    emulation::launch(blocks, threads, [&] { kernel(plan); })

struct dim3 {
    unsigned x, y;
    dim3(unsigned x = 1, unsigned y = 1) : x(x), y(y) {}
};

static dim3 threadIdx, blockIdx, blockDim, gridDim;

/* Other fibers run inside these, so their callers may assume nothing of registers or memory. */
#define OPAQUE __attribute__((noinline, noipa))

namespace emulation {

enum { LANES = 32, MOST_THREADS = 1024, STACK_BYTES = 1 << 15 };
enum pause { AT_SHUFFLE, AT_BARRIER, FINISHED };

/* swapcontext makes a system call, so it only starts a fiber, and jumps do the switching. */
static struct fiber {
    void *resume[5];
    char *stack;
    pause paused;
    uint64_t offered[2]; /* by turns, since a lane offers anew before the last has taken */
    unsigned shuffles;
} fibers[MOST_THREADS], *current;

static void *scheduler[5];
static void (*kernel)();

static void require(bool condition, const char *complaint) {
    if (condition) return;
    fprintf(stderr, "CUDA emulation: %s\n", complaint);
    abort();
}

OPAQUE static void jump(void **target) { __builtin_longjmp(target, 1); }

OPAQUE static void wait(pause why) {
    current->paused = why;
    if (!__builtin_setjmp(current->resume)) jump(scheduler);
}

static void live() {
    for (;;) {
        current->shuffles = 0;
        kernel();
        wait(FINISHED);
    }
}

static void start() {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = current->stack = (char *)malloc(STACK_BYTES);
    context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&context, live, 0);
    setcontext(&context);
}

OPAQUE static void run_thread(unsigned thread) {
    current = &fibers[thread];
    threadIdx = dim3(thread % blockDim.x, thread / blockDim.x);
    if (__builtin_setjmp(scheduler)) return;
    if (current->stack) jump(current->resume);
    start();
}

static pause run_warp(unsigned first) {
    do {
        for (unsigned thread = first; thread < first + LANES; thread++) {
            run_thread(thread);
            require(current->paused == fibers[first].paused, "only some lanes of a warp wait");
        }
    } while (current->paused == AT_SHUFFLE);
    return current->paused;
}

template <class Body> static void launch(unsigned blocks, dim3 threads, Body body) {
    static Body *launched;
    launched = &body;
    kernel = [] { (*launched)(); };
    unsigned count = threads.x * threads.y;
    require(blocks && count && count <= MOST_THREADS && count % LANES == 0, "an invalid launch");
    gridDim = dim3(blocks), blockDim = threads;
    for (blockIdx = dim3(0, 0); blockIdx.x < blocks; blockIdx.x++) {
        pause reached;
        do {
            reached = run_warp(0);
            for (unsigned first = LANES; first < count; first += LANES)
                require(run_warp(first) == reached, "only some warps reached a barrier");
        } while (reached != FINISHED);
    }
}

static int lane() { return (int)(current - fibers) % LANES; }

template <class T> static T shuffle(unsigned mask, T value, int source) {
    require(mask == 0xffffffff && 0 <= source && source < LANES, "a shuffle needs the whole warp");
    unsigned turn = current->shuffles++ % 2;
    memcpy(&current->offered[turn], &value, sizeof value);
    wait(AT_SHUFFLE);
    memcpy(&value, &(current - lane() + source)->offered[turn], sizeof value);
    return value;
}

template <class To, class From> static To bits_as(From value) {
    To result;
    memcpy(&result, &value, sizeof result);
    return result;
}

}  // namespace emulation

static void __syncthreads() { emulation::wait(emulation::AT_BARRIER); }

template <class T> static T __shfl_sync(unsigned mask, T value, int source, int width) {
    return emulation::shuffle(mask, value, emulation::lane() / width * width + source % width);
}

template <class T> static T __shfl_up_sync(unsigned mask, T value, int distance, int width) {
    int lane = emulation::lane();
    return emulation::shuffle(mask, value, lane % width < distance ? lane : lane - distance);
}

template <class T> static T __shfl_xor_sync(unsigned mask, T value, int lanes) {
    return emulation::shuffle(mask, value, emulation::lane() ^ lanes);
}

static float __fmul_rn(float a, float b) { return a * b; }
static double __dmul_rn(double a, double b) { return a * b; }
static int __float_as_int(float x) { return emulation::bits_as<int>(x); }
static float __int_as_float(int x) { return emulation::bits_as<float>(x); }
static long long __double_as_longlong(double x) { return emulation::bits_as<long long>(x); }
static double __longlong_as_double(long long x) { return emulation::bits_as<double>(x); }
