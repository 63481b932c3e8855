/* float16 and bfloat16 in portable integer arithmetic, rounding to nearest even. */
#pragma once

#include <stdint.h>
#include <string.h>

/* A function that the device calls too. */
#ifdef __CUDACC__
#define SHARED static inline __host__ __device__
#else
#define SHARED static inline
#endif

SHARED uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

SHARED float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Drops the lowest bits. A carry out of the fraction raises the exponent, as it should. */
SHARED uint32_t round_off(uint32_t bits, int dropped) {
    return (bits + (1u << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

SHARED float from_bfloat16(uint16_t half) { return float_of((uint32_t)half << 16); }

SHARED uint16_t to_bfloat16(float value) {
    uint32_t bits = bits_of(value);
    return (bits & 0x7fffffff) > 0x7f800000 ? 0x7fc0 : (uint16_t)round_off(bits, 16);
}

enum { FLOAT16_REBIAS = (127 - 15) << 23 };

SHARED float from_float16(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, magnitude = half & 0x7fff;
    if (magnitude >= 0x7c00) return float_of(sign | 0x7f800000 | magnitude << 13);
    if (magnitude < 0x0400) return float_of(sign | bits_of((float)magnitude * 0x1p-24f));
    return float_of(sign | ((magnitude << 13) + FLOAT16_REBIAS));
}

SHARED uint16_t to_float16(float value) {
    uint32_t sign = bits_of(value) >> 16 & 0x8000, magnitude = bits_of(value) & 0x7fffffff;
    if (magnitude > 0x7f800000) return 0x7e00;
    if (magnitude >= bits_of(0x1p16f)) return (uint16_t)(sign | 0x7c00);
    /* Floats just above 0.5 are 2^-24 apart, as the subnormals are, so the addition rounds. */
    if (magnitude < bits_of(0x1p-14f))
        return (uint16_t)(sign | (bits_of(float_of(magnitude) + 0.5f) - bits_of(0.5f)));
    return (uint16_t)(sign | round_off(magnitude - FLOAT16_REBIAS, 13));
}
