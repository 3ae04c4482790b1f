/* The IQ types. Below 4 bits, a code names a point of a fixed codebook that gives 4 or 8 elements
 * their sizes; signs are stored apart. The loops step through a block 8 elements at a time. */
#include "tensor/blocks/blocks.h"
#include "tensor/blocks/codebooks.h"

/* `sizes` has a byte for each of 8 elements, and `signs` a bit. */
static inline void decode_point(uint64_t sizes, uint32_t signs, float scale, float *restrict out) {
    static const uint32_t sign_bits[8] = {1, 2, 4, 8, 16, 32, 64, 128};
    uint8_t bytes[8];
    memcpy(bytes, &sizes, sizeof bytes);
#pragma GCC unroll 1 /* unrolled first, it would not be vectorised */
    for (int i = 0; i < 8; i++) {
        uint32_t sign = signs & sign_bits[i] ? UINT32_C(1) << 31 : 0;
        out[i] = float_from_bits(float_to_bits(scale * (float)bytes[i]) ^ sign);
    }
}

/* Seven signs are stored; the eighth makes the number of negatives even. */
static inline uint32_t even_signs(uint32_t seven) {
    return (seven & 127) | __builtin_parity(seven & 127) << 7;
}

static inline float group_scale(float scale, uint32_t nibble, float unit) {
    return scale * (0.5F + (float)nibble) * unit;
}

/* For each 32 elements: four points, and a word of four sets of signs and a scale. */
static inline void decode_iq2_xxs(const uint8_t *in, float *out) {
    float scale = load_f16(in);
    for (int i = 0; i < 32; i++) {
        const uint8_t *group = in + 2 + i / 4 * 8;
        uint32_t word = load_le(group + 4, 4);
        decode_point(iq2_xxs_codebook[group[i % 4]], even_signs(word >> i % 4 * 7),
                     group_scale(scale, word >> 28, 0.25F), out + 8 * i);
    }
}
BLOCK_TYPE(iq2_xxs, 256, 66, {0, 1, 2}, {2, 16, 4});

/* 32 words of a point and its signs, then 16 scales. */
static inline void decode_iq2_xs(const uint8_t *in, float *out) {
    float scale = load_f16(in);
    for (int i = 0; i < 32; i++) {
        uint32_t word = load_le(in + 2 + 2 * i, 2);
        decode_point(iq2_xs_codebook[word & 511], even_signs(word >> 9),
                     group_scale(scale, load_field(in + 66, i / 2, 4), 0.25F), out + 8 * i);
    }
}
BLOCK_TYPE(iq2_xs, 256, 74, {0, 33, 2});

/* 32 points, their signs, their two high bits, then 16 scales. */
static inline void decode_iq2_s(const uint8_t *in, float *out) {
    float scale = load_f16(in);
    for (int i = 0; i < 32; i++)
        decode_point(iq2_s_codebook[in[2 + i] | load_field(in + 66, i, 2) << 8], in[34 + i],
                     group_scale(scale, load_field(in + 74, i / 2, 4), 0.25F), out + 8 * i);
}
BLOCK_TYPE(iq2_s, 256, 82, {0, 1, 2});

static inline uint64_t join_points(const uint32_t *codebook, int first, int second) {
    return codebook[first] | (uint64_t)codebook[second] << 32;
}

/* 64 points of four elements, then words as in iq2_xxs. */
static inline void decode_iq3_xxs(const uint8_t *in, float *out) {
    float scale = load_f16(in);
    for (int i = 0; i < 32; i++) {
        uint32_t word = load_le(in + 66 + i / 4 * 4, 4);
        decode_point(join_points(iq3_xxs_codebook, in[2 + 2 * i], in[3 + 2 * i]),
                     even_signs(word >> i % 4 * 7), group_scale(scale, word >> 28, 0.5F),
                     out + 8 * i);
    }
}
BLOCK_TYPE(iq3_xxs, 256, 98, {0, 1, 2}, {66, 8, 4});

/* 64 points, their high bits, 32 bytes of signs, then 8 scales. */
static inline void decode_iq3_s(const uint8_t *in, float *out) {
    float scale = load_f16(in);
    for (int i = 0; i < 32; i++) {
        int high = load_field(in + 66, i, 2);
        decode_point(join_points(iq3_s_codebook, in[2 + 2 * i] | (high & 1) << 8,
                                 in[3 + 2 * i] | high >> 1 << 8),
                     in[74 + i], scale * (float)(1 + 2 * load_field(in + 106, i / 4, 4)),
                     out + 8 * i);
    }
}
BLOCK_TYPE(iq3_s, 256, 110, {0, 1, 2});

/* The 1-bit types have no signs. Their points hold -1, 0 and 1, and are moved by an eighth. */
static inline void decode_moved_point(int point, bool down, float scale, float *restrict out) {
    int8_t trits[8];
    memcpy(trits, &iq1_s_codebook[point], sizeof trits);
    float shift = 0.125F - 0.25F * (float)down;
#pragma GCC unroll 1
    for (int i = 0; i < 8; i++)
        out[i] = scale * ((float)trits[i] + shift);
}

/* 32 points, then for each four a word of their high bits, a scale and the way they move. */
static inline void decode_iq1_s(const uint8_t *in, float *out) {
    float scale = load_f16(in);
    for (int i = 0; i < 32; i++) {
        int word = (int)load_le(in + 34 + i / 4 * 2, 2);
        decode_moved_point(in[2 + i] | (word >> i % 4 * 3 & 7) << 8, word >> 15,
                           scale * (float)(2 * (word >> 12 & 7) + 1), out + 8 * i);
    }
}
BLOCK_TYPE(iq1_s, 256, 50, {0, 1, 2}, {34, 8, 2});

/* 32 points, a nibble for each, then four words of four scales and a quarter of the f16 one. */
static inline void decode_iq1_m(const uint8_t *in, float *out) {
    uint32_t half = 0;
    for (int i = 0; i < 4; i++)
        half |= (uint32_t)(in[49 + 2 * i] >> 4) << 4 * i;
    float scale = float_from_f16(half);
    for (int i = 0; i < 32; i++) {
        int nibble = load_field(in + 32, i, 4);
        int word = (int)load_le(in + 48 + i / 8 * 2, 2);
        decode_moved_point(in[i] | (nibble & 7) << 8, nibble >> 3,
                           scale * (float)(2 * (word >> i / 2 % 4 * 3 & 7) + 1), out + 8 * i);
    }
}
BLOCK_TYPE(iq1_m, 256, 56, {48, 4, 2});

static inline void decode_iq4_nl(const uint8_t *in, float *out) {
    decode_levels(in + 2, 16, iq4_levels, load_f16(in), out);
}
BLOCK_TYPE(iq4_nl, 32, 18, {0, 1, 2});

/* The high bits of eight 6-bit scales, their low bits, then the codes. */
static inline void decode_iq4_xs(const uint8_t *in, float *out) {
    float scale = load_f16(in);
    for (int group = 0; group < 8; group++) {
        int own = load_field(in + 4, group, 4) | load_field(in + 2, group, 2) << 4;
        decode_levels(in + 8 + 16 * group, 16, iq4_levels, scale * (float)(own - 32),
                      out + 32 * group);
    }
}
BLOCK_TYPE(iq4_xs, 256, 136, {0, 2, 2});

const DType *const iq_blocks[] = {&iq1_s,   &iq1_m, &iq2_xxs, &iq2_xs, &iq2_s,
                                  &iq3_xxs, &iq3_s, &iq4_nl,  &iq4_xs, NULL};
