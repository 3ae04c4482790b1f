/* The writers of the types that look their codes up. */
#include "tensor/kernels/avx2.h"

#ifdef __x86_64__
#include "tensor/blocks/iq.h"

AVX2_INLINE void put_point(uint64_t sizes, uint32_t signs, float scale, float *out) {
    __m256 floats = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((long long)sizes)));
    __m256i own = _mm256_sllv_epi32(_mm256_set1_epi32((int)signs),
                                    _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24));
    __m256 sign_bits = _mm256_and_ps(_mm256_castsi256_ps(own), _mm256_set1_ps(-0.0F));
    _mm256_storeu_ps(out, _mm256_xor_ps(floats * scale, sign_bits));
}

AVX2_INLINE void put_moved_point(int point, bool down, float scale, float *out) {
    static const float shifts[] = {0.125F, -0.125F};
    __m256i trits = _mm256_cvtepi8_epi32(load_8_bytes((const uint8_t *)&iq1_s_codebook[point]));
    _mm256_storeu_ps(out, (_mm256_cvtepi32_ps(trits) + shifts[down]) * scale);
}

AVX2_INLINE void put_levels(const uint8_t *codes, int bytes, const float *levels, float scale,
                            float *out) {
    __m256 low = _mm256_loadu_ps(levels) * scale;
    __m256 high = _mm256_loadu_ps(levels + 8) * scale;
    for (int i = 0; i < bytes; i += 8) {
        __m256i eight = _mm256_cvtepu8_epi32(load_8_bytes(codes + i));
        _mm256_storeu_ps(out + i, look_up(eight, low, high));
        _mm256_storeu_ps(out + bytes + i, look_up(_mm256_srli_epi32(eight, 4), low, high));
    }
}

#define WALKED(name, elements, bytes)                                                        \
    AVX2 static void widen_##name(const uint8_t *in, size_t blocks, void *out) {             \
        for (size_t i = 0; i < blocks; i++)                                                  \
            walk_##name(in + i * (bytes), (Writers){put_point, put_moved_point, put_levels}, \
                        (float *)out + i * (elements));                                      \
    }

WALKED(iq2_xxs, 256, 66)
WALKED(iq2_xs, 256, 74)
WALKED(iq2_s, 256, 82)
WALKED(iq3_xxs, 256, 98)
WALKED(iq3_s, 256, 110)
WALKED(iq1_s, 256, 50)
WALKED(iq1_m, 256, 56)
WALKED(iq4_nl, 32, 18)
WALKED(iq4_xs, 256, 136)
WALKED(mxfp4, 32, 17)
WALKED(nvfp4, 64, 36)

void avx2_tune_iq(Kernels *kernels, const DType *dtype) {
    static const struct {
        const char *name;
        Decoder *widen;
    } tuned[] = {
        {"iq2_xxs", widen_iq2_xxs}, {"iq2_xs", widen_iq2_xs}, {"iq2_s", widen_iq2_s},
        {"iq3_xxs", widen_iq3_xxs}, {"iq3_s", widen_iq3_s},   {"iq1_s", widen_iq1_s},
        {"iq1_m", widen_iq1_m},     {"iq4_nl", widen_iq4_nl}, {"iq4_xs", widen_iq4_xs},
        {"mxfp4", widen_mxfp4},     {"nvfp4", widen_nvfp4},
    };
    for (int i = 0; dtype->block_elements > 1 && i < COUNT_OF(tuned); i++)
        if (text_equal(dtype->name, tuned[i].name))
            kernels->widen = tuned[i].widen;
}
#endif
