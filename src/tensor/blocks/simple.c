/* Block types with one level of scales: the legacy ones and the ternary ones. */
#include "tensor/blocks/blocks.h"

/* The low nibbles of 16 bytes are elements 0 to 15, and the high ones 16 to 31. */
static inline void split_nibbles(const uint8_t *restrict in, uint8_t *restrict codes) {
    for (int i = 0; i < 16; i++) {
        codes[i] = in[i] & 15;
        codes[16 + i] = in[i] >> 4;
    }
}

/* 32 fifth bits, then the nibbles. */
static inline void split_five_bits(const uint8_t *restrict in, uint8_t *restrict codes) {
    split_nibbles(in + 4, codes);
    for (int i = 0; i < 4; i++) {
        /* Copies the byte eight times, keeps bit n of copy n, and moves each of those to bit 4. */
        uint64_t bits = in[i] * UINT64_C(0x0101010101010101) & 0x8040201008040201;
        uint64_t fifths = (bits + 0x7f7f7f7f7f7f7f7f) >> 3 & 0x1010101010101010;
        uint64_t joined = load_le(codes + 8 * i, 8) | fifths;
        memcpy(codes + 8 * i, &joined, sizeof joined);
    }
}

static inline void scale_centred(const uint8_t *restrict codes, int centre, float scale,
                                 float *restrict out) {
    for (int i = 0; i < 32; i++)
        out[i] = scale * (float)(codes[i] - centre);
}

static inline void scale_and_shift(const uint8_t *restrict codes, float scale, float least,
                                   float *restrict out) {
    for (int i = 0; i < 32; i++)
        out[i] = scale * (float)codes[i] + least;
}

static inline void scale_signed(const uint8_t *restrict codes, int count, float scale,
                                float *restrict out) {
    for (int i = 0; i < count; i++)
        out[i] = scale * (float)(int8_t)codes[i];
}

static inline void decode_q4_0(const uint8_t *in, float *out) {
    uint8_t codes[32];
    split_nibbles(in + 2, codes);
    scale_centred(codes, 8, load_f16(in), out);
}
BLOCK_TYPE(q4_0, 32, 18, {0, 1, 2});

static inline void decode_q4_1(const uint8_t *in, float *out) {
    uint8_t codes[32];
    split_nibbles(in + 4, codes);
    scale_and_shift(codes, load_f16(in), load_f16(in + 2), out);
}
BLOCK_TYPE(q4_1, 32, 20, {0, 2, 2});

static inline void decode_q5_0(const uint8_t *in, float *out) {
    uint8_t codes[32];
    split_five_bits(in + 2, codes);
    scale_centred(codes, 16, load_f16(in), out);
}
BLOCK_TYPE(q5_0, 32, 22, {0, 1, 2}, {2, 1, 4});

static inline void decode_q5_1(const uint8_t *in, float *out) {
    uint8_t codes[32];
    split_five_bits(in + 4, codes);
    scale_and_shift(codes, load_f16(in), load_f16(in + 2), out);
}
BLOCK_TYPE(q5_1, 32, 24, {0, 2, 2}, {4, 1, 4});

static inline void decode_q8_0(const uint8_t *in, float *out) {
    scale_signed(in + 2, 32, load_f16(in), out);
}
BLOCK_TYPE(q8_0, 32, 34, {0, 1, 2});

/* This and q8_k also hold sums of their codes, which only dot products use. */
static inline void decode_q8_1(const uint8_t *in, float *out) {
    scale_signed(in + 4, 32, load_f16(in), out);
}
BLOCK_TYPE(q8_1, 32, 36, {0, 2, 2});

static inline void decode_q8_k(const uint8_t *in, float *out) {
    scale_signed(in + 4, 256, float_from_bits(load_le(in, 4)), out);
}
BLOCK_TYPE(q8_k, 256, 292, {0, 1, 4}, {260, 16, 2});

static inline void decode_q1_0(const uint8_t *restrict in, float *restrict out) {
    float scale = load_f16(in);
    float levels[] = {-scale, scale};
    for (int byte = 0; byte < 16; byte++)
        for (int i = 0; i < 8; i++)
            *out++ = levels[in[2 + byte] >> i & 1];
}
BLOCK_TYPE(q1_0, 128, 18, {0, 1, 2});

static inline void decode_q2_0(const uint8_t *restrict in, float *restrict out) {
    float scale = load_f16(in);
    for (int byte = 0; byte < 16; byte++)
        for (int i = 0; i < 4; i++)
            *out++ = scale * (float)((in[2 + byte] >> 2 * i & 3) - 1);
}
BLOCK_TYPE(q2_0, 64, 18, {0, 1, 2});

/* A byte is a fraction of 256 in base 3: multiplying by 3 brings its next digit to the top. */
static inline void decode_trits(const uint8_t *restrict in, int bytes, int digits, float scale,
                                float *restrict out) {
    for (int digit = 0, power = 1; digit < digits; digit++, power *= 3)
        for (int i = 0; i < bytes; i++)
            *out++ = scale * (float)(((uint8_t)(in[i] * power) * 3 >> 8) - 1);
}

static inline void decode_tq1_0(const uint8_t *in, float *out) {
    float scale = load_f16(in + 52);
    decode_trits(in, 32, 5, scale, out);
    decode_trits(in + 32, 16, 5, scale, out + 160);
    decode_trits(in + 48, 4, 4, scale, out + 240);
}
BLOCK_TYPE(tq1_0, 256, 54, {52, 1, 2});

static inline void decode_tq2_0(const uint8_t *restrict in, float *restrict out) {
    float scale = load_f16(in + 64);
    for (int group = 0; group < 8; group++)
        for (int i = 0; i < 32; i++)
            *out++ = scale * (float)((in[group / 4 * 32 + i] >> group % 4 * 2 & 3) - 1);
}
BLOCK_TYPE(tq2_0, 256, 66, {64, 1, 2});

const DType *const simple_blocks[] = {&q4_0, &q4_1, &q5_0, &q5_1,  &q8_0,  &q8_1,
                                      &q8_k, &q1_0, &q2_0, &tq1_0, &tq2_0, NULL};
