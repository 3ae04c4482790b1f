/* The kernels for x86-64 with AVX2, FMA and F16C. They are compiled by function attributes, so the
 * program still starts on any processor. */
#pragma once

#include "tensor/kernels/codes.h"

#ifdef __x86_64__
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,fma,f16c")))
#define AVX2_INLINE AVX2 static inline __attribute__((always_inline))
#define AVX512 __attribute__((target("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512bf16")))

/* Every processor with these two has F16C, which older compilers cannot ask about. */
static inline bool has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

AVX2_INLINE __m256i load_32_bytes(const uint8_t *in) {
    return _mm256_loadu_si256((const __m256i *)in);
}

AVX2_INLINE __m128i load_16_bytes(const uint8_t *in) {
    return _mm_loadu_si128((const __m128i *)in);
}

AVX2_INLINE __m128i load_8_bytes(const uint8_t *in) {
    return _mm_loadl_epi64((const __m128i *)in);
}

AVX2_INLINE __m256 eight_f16(const uint8_t *in) {
    return _mm256_cvtph_ps(load_16_bytes(in));
}

AVX2_INLINE __m256 eight_bf16(const uint8_t *in) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load_16_bytes(in)), 16));
}

/* The low four bits of each lane choose among the 16 of `low` and `high`. */
AVX2_INLINE __m256 look_up(__m256i codes, __m256 low, __m256 high) {
    return _mm256_blendv_ps(_mm256_permutevar8x32_ps(low, codes),
                            _mm256_permutevar8x32_ps(high, codes),
                            _mm256_castsi256_ps(_mm256_slli_epi32(codes, 28)));
}

/* Each replaces those of the kernels that it has a faster form of. */
void avx2_tune_sums(Kernels *kernels, const DType *dtype);
void avx2_tune_widen(Kernels *kernels, const DType *dtype, bool wide); /* wide: as below */
void avx2_tune_iq(Kernels *kernels, const DType *dtype);
void avx2_tune_codes(CodeKernels *kernels);

/* These need AVX-512 with BF16. */
void avx512_tune_sums(Kernels *kernels, const DType *dtype);
void avx512_tune_pairs(Kernels *kernels);
#endif
