/* The narrow floating-point formats, widened to float without loss. */
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline float float_from_bits(uint32_t bits) {
    float number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

static inline uint32_t float_to_bits(float number) {
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

/* A sign, an exponent and a mantissa, where every pattern is finite. */
static inline float float_from_fields(uint32_t bits, int exponent_bits, int mantissa_bits,
                                      int bias) {
    uint32_t width = exponent_bits + mantissa_bits;
    uint32_t magnitude = bits & ((1U << width) - 1);
    uint32_t rebias = (uint32_t)(127 - bias) << 23;
    float normal = float_from_bits((magnitude << (23 - mantissa_bits)) + rebias);
    float subnormal = (float)magnitude * float_from_bits(rebias - ((mantissa_bits - 1U) << 23));
    float size = magnitude >> mantissa_bits ? normal : subnormal;
    return float_from_bits(float_to_bits(size) | (bits >> width & 1) << 31);
}

static inline float float_from_f16(uint32_t bits) {
    if ((bits & 0x7c00) == 0x7c00)
        return float_from_bits((bits & 0x8000) << 16 | 0x7f800000 | (bits & 0x3ff) << 13);
    return float_from_fields(bits, 5, 10, 15);
}

/* The inverse, for a float that came from an f16. */
static inline uint16_t float_to_f16(float number) {
    uint32_t bits = float_to_bits(number);
    uint32_t sign = bits >> 16 & 0x8000;
    if (!isfinite(number))
        return (uint16_t)(sign | 0x7c00 | (bits >> 13 & 0x3ff));
    return (uint16_t)(sign | float_to_bits(fabsf(number) * 0x1p-112F) >> 13);
}

static inline float float_from_bf16(uint32_t bits) {
    return float_from_bits(bits << 16);
}

static inline float float_from_e4m3(uint32_t bits) {
    return (bits & 0x7f) == 0x7f ? NAN : float_from_fields(bits, 4, 3, 7);
}

static inline float float_from_e4m3fnuz(uint32_t bits) {
    return bits == 0x80 ? NAN : float_from_fields(bits, 4, 3, 8);
}

static inline float float_from_e5m2(uint32_t bits) {
    return float_from_f16(bits << 8);
}

static inline float float_from_e5m2fnuz(uint32_t bits) {
    return bits == 0x80 ? NAN : float_from_fields(bits, 5, 2, 16);
}

static inline float float_from_e8m0(uint32_t bits) {
    return bits == 0xff ? NAN : bits ? float_from_bits(bits << 23) : 0x1p-127F;
}

static inline float float_from_e2m3(uint32_t bits) {
    return float_from_fields(bits, 2, 3, 1);
}

static inline float float_from_e3m2(uint32_t bits) {
    return float_from_fields(bits, 3, 2, 3);
}

static inline float float_from_e2m1(uint32_t bits) {
    return float_from_fields(bits, 2, 1, 1);
}
