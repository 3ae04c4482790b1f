/* The K types: 256 elements in groups of 16 or 32, whose small integer scales share an f16 one.
 * A run of 32 elements takes the same bits of 32 bytes in a row, so each loop vectorises. */
#include "tensor/blocks/blocks.h"

/* Adds to 256 codes their bits from `position` up. The bytes come in rows of `row`; each row
 * gives its lowest `width` bits to `row` codes, its next bits to the codes after, and so on. */
static inline void add_bits(const uint8_t *restrict in, int row, int width, int position,
                            uint8_t *restrict codes) {
    int fields = 8 / width;
    int mask = (1 << width) - 1;
    uint64_t masks = mask * UINT64_C(0x0101010101010101);
    for (int run = 0; run < 256 / row; run++)
        for (int i = 0; i < row; i += 8) {
            uint64_t bits = load_le(in + run / fields * row + i, 8) >> run % fields * width & masks;
            uint8_t *at = codes + run * row + i;
            uint64_t joined = position ? load_le(at, 8) | bits << position : bits;
            memcpy(at, &joined, sizeof joined);
        }
}

static inline void scale_centred(const uint8_t *restrict codes, int centre, float scale,
                                 float *restrict out) {
#pragma GCC unroll 1 /* unrolled first, it would not be vectorised */
    for (int i = 0; i < 16; i++)
        out[i] = scale * (float)(int8_t)(codes[i] - centre);
}

static inline void scale_and_lower(const uint8_t *restrict codes, int count, float scale,
                                   float drop, float *restrict out) {
#pragma GCC unroll 1
    for (int i = 0; i < count; i++)
        out[i] = scale * (float)codes[i] - drop;
}

/* 16 bytes of scales and drops, 64 of codes, then the scale of each. */
static inline void decode_q2_k(const uint8_t *in, float *out) {
    uint8_t codes[256];
    add_bits(in + 16, 32, 2, 0, codes);
    float scale = load_f16(in + 80);
    float drop = load_f16(in + 82);
    for (int group = 0; group < 16; group++)
        scale_and_lower(codes + 16 * group, 16, scale * (float)(in[group] & 15),
                        drop * (float)(in[group] >> 4), out + 16 * group);
}
BLOCK_TYPE(q2_k, 256, 84, {80, 2, 2});

/* 32 bytes of third bits, 64 of low bits, 12 of 6-bit scales, then their scale. */
static inline void decode_q3_k(const uint8_t *in, float *out) {
    uint8_t codes[256];
    add_bits(in + 32, 32, 2, 0, codes);
    add_bits(in, 32, 1, 2, codes);
    float scale = load_f16(in + 108);
    for (int group = 0; group < 16; group++) {
        int low = in[96 + group % 8] >> group / 8 * 4 & 15;
        int high = in[104 + group % 4] >> group / 4 * 2 & 3;
        scale_centred(codes + 16 * group, 4, scale * (float)((low | high << 4) - 32),
                      out + 16 * group);
    }
}
BLOCK_TYPE(q3_k, 256, 110, {108, 1, 2});

/* q4_k and q5_k start alike: two f16, then 12 bytes with a 6-bit scale and drop for 8 groups. */
static inline void scale_eight_groups(const uint8_t *in, const uint8_t *codes, float *out) {
    float scale = load_f16(in);
    float drop = load_f16(in + 2);
    for (int i = 0; i < 4; i++) {
        int scales = in[4 + i];
        int drops = in[8 + i];
        int rest = in[12 + i];
        scale_and_lower(codes + 32 * i, 32, scale * (float)(scales & 63),
                        drop * (float)(drops & 63), out + 32 * i);
        scale_and_lower(codes + 128 + 32 * i, 32, scale * (float)((rest & 15) | scales >> 6 << 4),
                        drop * (float)(rest >> 4 | drops >> 6 << 4), out + 128 + 32 * i);
    }
}

static inline void decode_q4_k(const uint8_t *in, float *out) {
    uint8_t codes[256];
    add_bits(in + 16, 32, 4, 0, codes);
    scale_eight_groups(in, codes, out);
}
BLOCK_TYPE(q4_k, 256, 144, {0, 2, 2});

static inline void decode_q5_k(const uint8_t *in, float *out) {
    uint8_t codes[256];
    add_bits(in + 48, 32, 4, 0, codes);
    add_bits(in + 16, 32, 1, 4, codes);
    scale_eight_groups(in, codes, out);
}
BLOCK_TYPE(q5_k, 256, 176, {0, 2, 2});

/* 128 bytes of low bits, 64 of high bits, 16 signed scales, then their scale. */
static inline void decode_q6_k(const uint8_t *in, float *out) {
    uint8_t codes[256];
    add_bits(in, 64, 4, 0, codes);
    add_bits(in + 128, 32, 2, 4, codes);
    float scale = load_f16(in + 208);
    for (int group = 0; group < 16; group++)
        scale_centred(codes + 16 * group, 32, scale * (float)(int8_t)in[192 + group],
                      out + 16 * group);
}
BLOCK_TYPE(q6_k, 256, 210, {208, 1, 2});

const DType *const k_blocks[] = {&q2_k, &q3_k, &q4_k, &q5_k, &q6_k, NULL};
