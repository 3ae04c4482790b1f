/* The types that look their codes up: the IQ types and the 4-bit floats. Below 4 bits, a code names
 * a point of a fixed codebook that gives 4 or 8 elements their sizes; signs are stored apart.
 * Each walk steps through one block, and leaves the arithmetic to portable or tuned writers. */
#pragma once

#include "tensor/blocks/blocks.h"
#include "tensor/blocks/codebooks.h"

typedef struct {
    /* `sizes` has a byte for each of 8 elements, and `signs` a bit. */
    void (*point)(uint64_t sizes, uint32_t signs, float scale, float *out);
    /* The 1-bit types have no signs. Their points hold -1, 0 and 1, and are moved by an eighth. */
    void (*moved_point)(int point, bool down, float scale, float *out);
    /* Looks nibbles up in `levels`: the low ones of 8 or 16 bytes, then the high ones. */
    void (*levels)(const uint8_t *codes, int bytes, const float *levels, float scale, float *out);
} Writers;

/* Inlined, so that its writers are too. */
#define BLOCK_WALK static inline __attribute__((always_inline))

/* Seven signs are stored; the eighth makes the number of negatives even. */
static inline uint32_t even_signs(uint32_t seven) {
    return (seven & 127) | __builtin_parity(seven & 127) << 7;
}

static inline float group_scale(float scale, uint32_t nibble, float unit) {
    return scale * (0.5F + (float)nibble) * unit;
}

/* For each 32 elements: four points, and a word of four sets of signs and a scale. */
BLOCK_WALK void walk_iq2_xxs(const uint8_t *in, Writers put, float *out) {
    float scale = load_f16(in);
#pragma GCC unroll 8 /* which makes the shifts constants */
    for (int i = 0; i < 32; i++) {
        const uint8_t *group = in + 2 + i / 4 * 8;
        uint32_t word = load_le(group + 4, 4);
        put.point(iq2_xxs_codebook[group[i % 4]], even_signs(word >> i % 4 * 7),
                  group_scale(scale, word >> 28, 0.25F), out + 8 * i);
    }
}

/* 32 words of a point and its signs, then 16 scales. */
BLOCK_WALK void walk_iq2_xs(const uint8_t *in, Writers put, float *out) {
    float scale = load_f16(in);
#pragma GCC unroll 8
    for (int i = 0; i < 32; i++) {
        uint32_t word = load_le(in + 2 + 2 * i, 2);
        put.point(iq2_xs_codebook[word & 511], even_signs(word >> 9),
                  group_scale(scale, load_field(in + 66, i / 2, 4), 0.25F), out + 8 * i);
    }
}

/* 32 points, their signs, their two high bits, then 16 scales. */
BLOCK_WALK void walk_iq2_s(const uint8_t *in, Writers put, float *out) {
    float scale = load_f16(in);
#pragma GCC unroll 8
    for (int i = 0; i < 32; i++)
        put.point(iq2_s_codebook[in[2 + i] | load_field(in + 66, i, 2) << 8], in[34 + i],
                  group_scale(scale, load_field(in + 74, i / 2, 4), 0.25F), out + 8 * i);
}

static inline uint64_t join_points(const uint32_t *codebook, int first, int second) {
    return codebook[first] | (uint64_t)codebook[second] << 32;
}

/* 64 points of four elements, then words as in iq2_xxs. */
BLOCK_WALK void walk_iq3_xxs(const uint8_t *in, Writers put, float *out) {
    float scale = load_f16(in);
#pragma GCC unroll 8
    for (int i = 0; i < 32; i++) {
        uint32_t word = load_le(in + 66 + i / 4 * 4, 4);
        put.point(join_points(iq3_xxs_codebook, in[2 + 2 * i], in[3 + 2 * i]),
                  even_signs(word >> i % 4 * 7), group_scale(scale, word >> 28, 0.5F), out + 8 * i);
    }
}

/* 64 points, their high bits, 32 bytes of signs, then 8 scales. */
BLOCK_WALK void walk_iq3_s(const uint8_t *in, Writers put, float *out) {
    float scale = load_f16(in);
#pragma GCC unroll 8
    for (int i = 0; i < 32; i++) {
        int high = load_field(in + 66, i, 2);
        put.point(join_points(iq3_s_codebook, in[2 + 2 * i] | (high & 1) << 8,
                              in[3 + 2 * i] | high >> 1 << 8),
                  in[74 + i], scale * (float)(1 + 2 * load_field(in + 106, i / 4, 4)), out + 8 * i);
    }
}

/* 32 points, then for each four a word of their high bits, a scale and the way they move. */
BLOCK_WALK void walk_iq1_s(const uint8_t *in, Writers put, float *out) {
    float scale = load_f16(in);
#pragma GCC unroll 8
    for (int i = 0; i < 32; i++) {
        int word = (int)load_le(in + 34 + i / 4 * 2, 2);
        put.moved_point(in[2 + i] | (word >> i % 4 * 3 & 7) << 8, word >> 15,
                        scale * (float)(2 * (word >> 12 & 7) + 1), out + 8 * i);
    }
}

/* 32 points, a nibble for each, then four words of four scales and a quarter of the f16 one. */
BLOCK_WALK void walk_iq1_m(const uint8_t *in, Writers put, float *out) {
    uint32_t half = 0;
    for (int i = 0; i < 4; i++)
        half |= (uint32_t)(in[49 + 2 * i] >> 4) << 4 * i;
    float scale = float_from_f16(half);
#pragma GCC unroll 8
    for (int i = 0; i < 32; i++) {
        int nibble = load_field(in + 32, i, 4);
        int word = (int)load_le(in + 48 + i / 8 * 2, 2);
        put.moved_point(in[i] | (nibble & 7) << 8, nibble >> 3,
                        scale * (float)(2 * (word >> i / 2 % 4 * 3 & 7) + 1), out + 8 * i);
    }
}

BLOCK_WALK void walk_iq4_nl(const uint8_t *in, Writers put, float *out) {
    put.levels(in + 2, 16, iq4_levels, load_f16(in), out);
}

/* The high bits of eight 6-bit scales, their low bits, then the codes. */
BLOCK_WALK void walk_iq4_xs(const uint8_t *in, Writers put, float *out) {
    float scale = load_f16(in);
    for (int group = 0; group < 8; group++) {
        int own = load_field(in + 4, group, 4) | load_field(in + 2, group, 2) << 4;
        put.levels(in + 8 + 16 * group, 16, iq4_levels, scale * (float)(own - 32),
                   out + 32 * group);
    }
}

/* E2M1 as ggml reads it: doubled, for scales that are halved, and without a negative zero. */
static const float doubled_e2m1[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

BLOCK_WALK void walk_mxfp4(const uint8_t *in, Writers put, float *out) {
    float half_scale = in[0] == 0xff ? 0x1p127F : float_from_e8m0(in[0]) / 2;
    put.levels(in + 1, 16, doubled_e2m1, half_scale, out);
}

/* Its scales are E4M3 without a sign, and with 0 in place of NaN. */
BLOCK_WALK void walk_nvfp4(const uint8_t *in, Writers put, float *out) {
    for (int group = 0; group < 4; group++) {
        float scale = in[group] == 0x7f ? 0 : float_from_fields(in[group] & 0x7f, 4, 3, 7);
        put.levels(in + 4 + 8 * group, 8, doubled_e2m1, scale / 2, out + 16 * group);
    }
}
