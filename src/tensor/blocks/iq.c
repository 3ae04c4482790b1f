#include "tensor/blocks/iq.h"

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

static inline void decode_moved_point(int point, bool down, float scale, float *restrict out) {
    int8_t trits[8];
    memcpy(trits, &iq1_s_codebook[point], sizeof trits);
    float shift = 0.125F - 0.25F * (float)down;
#pragma GCC unroll 1
    for (int i = 0; i < 8; i++)
        out[i] = scale * ((float)trits[i] + shift);
}

static inline void decode_levels(const uint8_t *restrict codes, int bytes, const float *levels,
                                 float scale, float *restrict out) {
    for (int i = 0; i < bytes; i++) {
        out[i] = scale * levels[codes[i] & 15];
        out[bytes + i] = scale * levels[codes[i] >> 4];
    }
}

#define WALKED_TYPE(id, ...)                                                            \
    static inline void decode_##id(const uint8_t *in, float *out) {                     \
        walk_##id(in, (Writers){decode_point, decode_moved_point, decode_levels}, out); \
    }                                                                                   \
    BLOCK_TYPE(id, __VA_ARGS__)

WALKED_TYPE(iq2_xxs, 256, 66, {0, 1, 2}, {2, 16, 4});
WALKED_TYPE(iq2_xs, 256, 74, {0, 33, 2});
WALKED_TYPE(iq2_s, 256, 82, {0, 1, 2});
WALKED_TYPE(iq3_xxs, 256, 98, {0, 1, 2}, {66, 8, 4});
WALKED_TYPE(iq3_s, 256, 110, {0, 1, 2});
WALKED_TYPE(iq1_s, 256, 50, {0, 1, 2}, {34, 8, 2});
WALKED_TYPE(iq1_m, 256, 56, {48, 4, 2});
WALKED_TYPE(iq4_nl, 32, 18, {0, 1, 2});
WALKED_TYPE(iq4_xs, 256, 136, {0, 2, 2});
WALKED_TYPE(mxfp4, 32, 17, {0, 0, 2});
WALKED_TYPE(nvfp4, 64, 36, {0, 0, 2});

const DType *const iq_blocks[] = {&iq1_s, &iq1_m,  &iq2_xxs, &iq2_xs, &iq2_s, &iq3_xxs,
                                  &iq3_s, &iq4_nl, &iq4_xs,  &mxfp4,  &nvfp4, NULL};
