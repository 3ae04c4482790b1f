/* Decoders that give the same floats as the portable ones. A scale times a level is exact in every
 * block type here, so fusing the multiplication with the subtraction changes nothing. */
#include "tensor/kernels/avx2.h"

#ifdef __x86_64__
#include "io/bytes.h"

AVX2_INLINE __m256 eight_e5m2(const uint8_t *in) {
    return _mm256_cvtph_ps(_mm_unpacklo_epi8(_mm_setzero_si128(), load_8_bytes(in)));
}

/* Its fields, moved into those of an f16, stand for a number 256 times too small. */
AVX2_INLINE __m256 eight_e4m3(const uint8_t *in) {
    __m128i moved = _mm_slli_epi16(_mm_cvtepi8_epi16(load_8_bytes(in)), 7);
    __m128i fields = _mm_set1_epi16(0x3f80);
    __m128i nan = _mm_cmpeq_epi16(_mm_and_si128(moved, fields), fields);
    return _mm256_cvtph_ps(_mm_or_si128(_mm_andnot_si128(_mm_set1_epi16(0x4000), moved), nan)) *
           256;
}

AVX2_INLINE __m256 eight_i8(const uint8_t *in) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(load_8_bytes(in)));
}

AVX2_INLINE __m256 eight_u8(const uint8_t *in) {
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(load_8_bytes(in)));
}

AVX2_INLINE void widen_plain(const uint8_t *in, size_t count, float *out, size_t size,
                             __m256 (*eight)(const uint8_t *)) {
    size_t whole = count & ~(size_t)7;
#pragma GCC unroll 4
    for (size_t i = 0; i < whole; i += 8)
        _mm256_storeu_ps(out + i, eight(in + i * size));
    for (size_t i = whole; i < count; i++) {
        uint8_t padded[16] = {0};
        memcpy(padded, in + i * size, size);
        out[i] = eight(padded)[0];
    }
}

#define PLAIN(name, size)                                                       \
    AVX2 static void widen_##name(const uint8_t *in, size_t count, void *out) { \
        widen_plain(in, count, out, size, eight_##name);                        \
    }

PLAIN(f16, 2)
PLAIN(bf16, 2)
PLAIN(e4m3, 1)
PLAIN(e5m2, 1)
PLAIN(i8, 1)
PLAIN(u8, 1)

AVX2_INLINE float half_at(const uint8_t *in) {
    return _cvtsh_ss((uint16_t)load_le(in, 2));
}

/* scale * level - minimum, for 16 signed bytes. */
AVX2_INLINE void put_16(const uint8_t *levels, float scale, float minimum, float *out) {
    __m256 scales = _mm256_set1_ps(scale), minima = _mm256_set1_ps(minimum);
    _mm256_storeu_ps(out, _mm256_fmsub_ps(eight_i8(levels), scales, minima));
    _mm256_storeu_ps(out + 8, _mm256_fmsub_ps(eight_i8(levels + 8), scales, minima));
}

AVX2_INLINE void put_32(__m256i levels, float first_scale, float second_scale, float minimum,
                        float *out) {
    put_16((const uint8_t *)&levels, first_scale, minimum, out);
    put_16((const uint8_t *)&levels + 16, second_scale, minimum, out + 16);
}

AVX512 static inline void put_16_at_once(__m128i levels, float scale, float minimum, float *out) {
    __m512 floats = _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(levels));
    _mm512_storeu_ps(out, _mm512_fmsub_ps(floats, _mm512_set1_ps(scale), _mm512_set1_ps(minimum)));
}

AVX512 static inline void put_32_wide(__m256i levels, float first_scale, float second_scale,
                                      float minimum, float *out) {
    put_16_at_once(_mm256_castsi256_si128(levels), first_scale, minimum, out);
    put_16_at_once(_mm256_extracti128_si256(levels, 1), second_scale, minimum, out + 16);
}

/* Either of the two. */
typedef void Put(__m256i levels, float first_scale, float second_scale, float minimum, float *out);

/* `width` bits of each byte, from bit `shift` up. */
AVX2_INLINE __m256i field(__m256i bytes, int shift, int width) {
    return _mm256_and_si256(_mm256_srli_epi16(bytes, shift),
                            _mm256_set1_epi8((char)((1 << width) - 1)));
}

AVX2_INLINE __m256i minus(__m256i levels, char middle) {
    return _mm256_sub_epi8(levels, _mm256_set1_epi8(middle));
}

AVX2_INLINE __m256i with_top_bits(__m256i nibbles, __m256i top) {
    return _mm256_or_si256(nibbles, _mm256_slli_epi16(top, 4));
}

/* The low nibbles of 16 bytes, then the high ones. */
AVX2_INLINE __m256i nibbles_of(const uint8_t *in) {
    __m128i bytes = load_16_bytes(in);
    return field(_mm256_set_m128i(_mm_srli_epi16(bytes, 4), bytes), 0, 4);
}

/* A byte of 0 or 1 for each of 32 bits. */
AVX2_INLINE __m256i bits_of(const uint8_t *in) {
    const long long each = 0x0101010101010101;
    __m256i bytes = _mm256_shuffle_epi8(_mm256_set1_epi32((int)load_le(in, 4)),
                                        _mm256_setr_epi64x(0, each, 2 * each, 3 * each));
    __m256i own = _mm256_and_si256(bytes, _mm256_set1_epi64x((long long)0x8040201008040201));
    return _mm256_min_epu8(own, _mm256_set1_epi8(1));
}

AVX2_INLINE void block_q4_0(const uint8_t *in, Put *put, float *out) {
    put(minus(nibbles_of(in + 2), 8), half_at(in), half_at(in), 0, out);
}

AVX2_INLINE void block_q5_0(const uint8_t *in, Put *put, float *out) {
    __m256i levels = with_top_bits(nibbles_of(in + 6), bits_of(in + 2));
    put(minus(levels, 16), half_at(in), half_at(in), 0, out);
}

AVX2_INLINE void block_q4_1(const uint8_t *in, Put *put, float *out) {
    put(nibbles_of(in + 4), half_at(in), half_at(in), -half_at(in + 2), out);
}

AVX2_INLINE void block_q5_1(const uint8_t *in, Put *put, float *out) {
    __m256i levels = with_top_bits(nibbles_of(in + 8), bits_of(in + 4));
    put(levels, half_at(in), half_at(in), -half_at(in + 2), out);
}

AVX2_INLINE void block_q8_0(const uint8_t *in, Put *put, float *out) {
    put(load_32_bytes(in + 2), half_at(in), half_at(in), 0, out);
}

/* Of eight six-bit numbers: the first four lie in `own`, and their top bits with the nibbles of
 * `shared` make the other four. */
AVX2_INLINE __m256 six_bit_scales(uint32_t own, uint32_t shared, float factor) {
    uint32_t later = (shared & 0x0f0f0f0f) | (own >> 2 & 0x30303030);
    uint64_t bytes = (own & 0x3f3f3f3f) | (uint64_t)later << 32;
    return eight_u8((const uint8_t *)&bytes) * factor;
}

/* q4_k, or with `fifth_bits` q5_k: eight groups of 32, each with a scale and a minimum. */
AVX2_INLINE void block_with_minima(const uint8_t *in, bool fifth_bits, Put *put, float *out) {
    uint32_t shared = (uint32_t)load_le(in + 12, 4);
    __m256 scales = six_bit_scales((uint32_t)load_le(in + 4, 4), shared, half_at(in));
    __m256 minima = six_bit_scales((uint32_t)load_le(in + 8, 4), shared >> 4, half_at(in + 2));
    const uint8_t *nibbles = in + (fifth_bits ? 48 : 16);
#pragma GCC unroll 8
    for (int group = 0; group < 8; group++) {
        __m256i levels = field(load_32_bytes(nibbles + group / 2 * 32), group % 2 * 4, 4);
        if (fifth_bits)
            levels = with_top_bits(levels, field(load_32_bytes(in + 16), group, 1));
        put(levels, scales[group], scales[group], minima[group], out + 32 * group);
    }
}

AVX2_INLINE void block_q4_k(const uint8_t *in, Put *put, float *out) {
    block_with_minima(in, false, put, out);
}

AVX2_INLINE void block_q5_k(const uint8_t *in, Put *put, float *out) {
    block_with_minima(in, true, put, out);
}

/* Two halves, each with 64 bytes of nibbles, 32 of top bits and eight scales. */
AVX2_INLINE void block_q6_k(const uint8_t *in, Put *put, float *out) {
    for (int half = 0; half < 2; half++) {
        __m256 scales = eight_i8(in + 192 + 8 * half) * half_at(in + 208);
        __m256i top = load_32_bytes(in + 128 + 32 * half);
#pragma GCC unroll 4
        for (int group = 0; group < 4; group++) {
            __m256i low = field(load_32_bytes(in + 64 * half + group % 2 * 32), group / 2 * 4, 4);
            put(minus(with_top_bits(low, field(top, 2 * group, 2)), 32), scales[2 * group],
                scales[2 * group + 1], 0, out + 128 * half + 32 * group);
        }
    }
}

#define BLOCKS(name, elements, bytes)                                                   \
    AVX2 static void widen_##name(const uint8_t *in, size_t blocks, void *out) {        \
        for (size_t i = 0; i < blocks; i++)                                             \
            block_##name(in + i * (bytes), put_32, (float *)out + i * (elements));      \
    }                                                                                   \
    AVX512 static void wide_##name(const uint8_t *in, size_t blocks, void *out) {       \
        for (size_t i = 0; i < blocks; i++)                                             \
            block_##name(in + i * (bytes), put_32_wide, (float *)out + i * (elements)); \
    }

BLOCKS(q4_0, 32, 18)
BLOCKS(q5_0, 32, 22)
BLOCKS(q4_1, 32, 20)
BLOCKS(q5_1, 32, 24)
BLOCKS(q8_0, 32, 34)
BLOCKS(q4_k, 256, 144)
BLOCKS(q5_k, 256, 176)
BLOCKS(q6_k, 256, 210)

AVX512 static void wide_bf16(const uint8_t *in, size_t count, void *out) {
    size_t whole = count & ~(size_t)15;
#pragma GCC unroll 4
    for (size_t i = 0; i < whole; i += 16) {
        __m512i halves = _mm512_cvtepu16_epi32(load_32_bytes(in + 2 * i));
        _mm512_storeu_si512((float *)out + i, _mm512_slli_epi32(halves, 16));
    }
    widen_bf16(in + 2 * whole, count - whole, (float *)out + whole);
}

void avx2_tune_widen(Kernels *kernels, const DType *dtype, bool wide) {
    static const struct {
        const char *name;
        Decoder *widen, *wide;
    } tuned[] = {
        {"f16", widen_f16, NULL},        {"bf16", widen_bf16, wide_bf16},
        {"f8e4m3", widen_e4m3, NULL},    {"f8e5m2", widen_e5m2, NULL},
        {"i8", widen_i8, NULL},          {"u8", widen_u8, NULL},
        {"q4_0", widen_q4_0, wide_q4_0}, {"q5_0", widen_q5_0, wide_q5_0},
        {"q4_1", widen_q4_1, wide_q4_1}, {"q5_1", widen_q5_1, wide_q5_1},
        {"q8_0", widen_q8_0, wide_q8_0}, {"q4_k", widen_q4_k, wide_q4_k},
        {"q5_k", widen_q5_k, wide_q5_k}, {"q6_k", widen_q6_k, wide_q6_k},
    };
    for (int i = 0; i < COUNT_OF(tuned); i++)
        if (text_equal(dtype->name, tuned[i].name))
            kernels->widen = wide && tuned[i].wide ? tuned[i].wide : tuned[i].widen;
}
#endif
