#include "tensor/kernels/avx2.h"

#ifdef __x86_64__
#include "tensor/floats.h"

/* Sums run in single precision for a stretch of elements, and then move to doubles. */
enum { STRETCH = 512, PAIR_STRETCH = 256 };

/* The higher powers are kept twice, which hides their latency and still fits the registers. */
typedef struct {
    __m256 sum, squares, x_cubes, y_cubes, x_fourths, y_fourths;
} Moments;

AVX2_INLINE void add_moments(Moments *moments, __m256 x, __m256 y) {
    __m256 xx = x * x, yy = y * y;
    moments->sum += x + y;
    moments->squares += xx + yy;
    moments->x_cubes = _mm256_fmadd_ps(xx, x, moments->x_cubes);
    moments->y_cubes = _mm256_fmadd_ps(yy, y, moments->y_cubes);
    moments->x_fourths = _mm256_fmadd_ps(xx, xx, moments->x_fourths);
    moments->y_fourths = _mm256_fmadd_ps(yy, yy, moments->y_fourths);
}

AVX2_INLINE __m256d add_wide(__m256d total, __m256 x) {
    __m128 half = _mm_add_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    return _mm256_add_pd(total, _mm256_cvtps_pd(half));
}

/* Adds the sum of each power to its lane of `totals`. */
AVX2_INLINE __m256d add_stretch(__m256d totals, Moments moments) {
    __m256 lanes = _mm256_hadd_ps(
        _mm256_hadd_ps(moments.sum, moments.squares),
        _mm256_hadd_ps(moments.x_cubes + moments.y_cubes, moments.x_fourths + moments.y_fourths));
    return totals + (_mm256_cvtps_pd(_mm256_castps256_ps128(lanes)) +
                     _mm256_cvtps_pd(_mm256_extractf128_ps(lanes, 1)));
}

AVX2_INLINE double total_of(__m256d x) {
    return (x[0] + x[1]) + (x[2] + x[3]);
}

AVX2_INLINE float largest_of(__m256 x) {
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return MAX(half[0], half[1]);
}

AVX2_INLINE int count_of(__m256i x) {
    __m128i half = _mm_add_epi32(_mm256_castsi256_si128(x), _mm256_extracti128_si256(x, 1));
    half = _mm_hadd_epi32(half, half);
    return _mm_cvtsi128_si32(_mm_hadd_epi32(half, half));
}

AVX2_INLINE __m256i add_hits(__m256i count, __m256 mask) {
    return _mm256_sub_epi32(count, _mm256_castps_si256(mask));
}

typedef struct {
    __m256 low, high;
    __m256i zeros;
} Extremes;

AVX2_INLINE void add_floats(Moments *moments, Extremes *extremes, const float *values) {
    __m256 x = _mm256_loadu_ps(values), y = _mm256_loadu_ps(values + 8), zero = {0};
    add_moments(moments, x, y);
    extremes->low = _mm256_min_ps(extremes->low, _mm256_min_ps(x, y));
    extremes->high = _mm256_max_ps(extremes->high, _mm256_max_ps(x, y));
    extremes->zeros = add_hits(extremes->zeros, _mm256_cmp_ps(x, zero, _CMP_EQ_OQ));
    extremes->zeros = add_hits(extremes->zeros, _mm256_cmp_ps(y, zero, _CMP_EQ_OQ));
}

AVX2 static Sums sum_floats(const float *values) {
    __m256d totals = {0};
    Extremes extremes = {.low = _mm256_loadu_ps(values), .high = _mm256_loadu_ps(values)};
    for (int start = 0; start < TILE; start += STRETCH) {
        Moments moments = {0};
        for (int i = start; i < start + STRETCH; i += 16)
            add_floats(&moments, &extremes, values + i);
        totals = add_stretch(totals, moments);
    }
    return (Sums){totals[0],
                  totals[1],
                  totals[2],
                  totals[3],
                  -largest_of(-extremes.low),
                  largest_of(extremes.high),
                  count_of(extremes.zeros)};
}

/* As __m256i, gcc keeps two copies of each extreme, and runs out of registers. */
typedef int16_t Shorts __attribute__((vector_size(32)));

/* 16-bit floats are compared as integers, sixteen at a time. Those are in the order of their
 * magnitudes within each sign, so four extremes give the smallest, the largest and any zero. */
typedef struct {
    Shorts signed_low, signed_high, unsigned_low, unsigned_high;
} Patterns;

AVX2_INLINE void add_patterns(Patterns *patterns, __m256i x) {
    patterns->signed_low = (Shorts)_mm256_min_epi16((__m256i)patterns->signed_low, x);
    patterns->signed_high = (Shorts)_mm256_max_epi16((__m256i)patterns->signed_high, x);
    patterns->unsigned_low = (Shorts)_mm256_min_epu16((__m256i)patterns->unsigned_low, x);
    patterns->unsigned_high = (Shorts)_mm256_max_epu16((__m256i)patterns->unsigned_high, x);
}

/* The lane that is the least once the bits of `flip` are inverted. */
AVX2_INLINE uint16_t first_pattern(Shorts lanes, uint16_t flip) {
    __m256i x = _mm256_xor_si256((__m256i)lanes, _mm256_set1_epi16((short)flip));
    __m128i half = _mm_min_epu16(_mm256_castsi256_si128(x), _mm256_extracti128_si256(x, 1));
    return (uint16_t)(_mm_cvtsi128_si32(_mm_minpos_epu16(half)) ^ flip);
}

AVX2 static int count_zero_halves(const uint8_t *in) {
    __m256i zeros = {0}, zero = {0};
#pragma GCC unroll 4
    for (int i = 0; i < TILE; i += 16) {
        __m256i x = load_32_bytes(in + 2 * i);
        zeros = _mm256_sub_epi16(zeros, _mm256_cmpeq_epi16(_mm256_add_epi16(x, x), zero));
    }
    return count_of(_mm256_madd_epi16(zeros, _mm256_set1_epi16(1)));
}

AVX2_INLINE float widen_half(uint16_t bits, bool brain) {
    return brain ? float_from_bf16(bits) : _cvtsh_ss(bits);
}

AVX2_INLINE void add_halves(Moments *moments, Patterns *patterns, const uint8_t *in, bool brain) {
    __m256i x = load_32_bytes(in), zero = {0};
    add_patterns(patterns, x);
    if (brain)
        add_moments(moments, _mm256_castsi256_ps(_mm256_unpacklo_epi16(zero, x)),
                    _mm256_castsi256_ps(_mm256_unpackhi_epi16(zero, x)));
    else
        add_moments(moments, _mm256_cvtph_ps(load_16_bytes(in)),
                    _mm256_cvtph_ps(load_16_bytes(in + 16)));
}

/* The sums of a tile of 16-bit floats, with the extremes and zeros that its patterns give. */
AVX2_INLINE Sums with_patterns(__m256d totals, Patterns patterns, const uint8_t *in, bool brain) {
    enum { SIGN = 0x8000 };
    uint16_t least_positive = first_pattern(patterns.unsigned_low, 0);
    uint16_t most_negative = first_pattern(patterns.unsigned_high, 0xffff);
    uint16_t least_negative = first_pattern(patterns.signed_low, SIGN);
    uint16_t most_positive = first_pattern(patterns.signed_high, SIGN - 1);
    bool has_zero = !least_positive || least_negative == SIGN;
    return (Sums){totals[0],
                  totals[1],
                  totals[2],
                  totals[3],
                  widen_half(most_negative & SIGN ? most_negative : least_positive, brain),
                  widen_half(most_positive & SIGN ? least_negative : most_positive, brain),
                  has_zero ? count_zero_halves(in) : 0};
}

AVX2_INLINE Sums sum_halves(const uint8_t *in, bool brain) {
    __m256d totals = {0};
    Shorts first = (Shorts)load_32_bytes(in);
    Patterns patterns = {first, first, first, first};
    for (int start = 0; start < TILE; start += STRETCH) {
        Moments moments = {0};
        for (int i = start; i < start + STRETCH; i += 16)
            add_halves(&moments, &patterns, in + 2 * i, brain);
        totals = add_stretch(totals, moments);
    }
    return with_patterns(totals, patterns, in, brain);
}

#define LOW_HALF(x) _mm512_castsi512_si256(x)
#define HIGH_HALF(x) _mm512_extracti64x4_epi64(x, 1)

AVX512 static inline __m256 add_halves_of(__m512 x) {
    return _mm512_castps512_ps256(x) + _mm512_extractf32x8_ps(x, 1);
}

/* Of pairs x and y, with t = x + y, s = x² + y² and u = s - t² = -2xy: the sums of t, s and their
 * products. Then x³ + y³ = ts + tu / 2 and x⁴ + y⁴ = s² - u² / 2, without widening any value. */
typedef struct {
    __m512 t, s, ts, tu, ss, uu;
} PairMoments;

AVX512 static inline Moments narrowed(PairMoments pairs) {
    return (Moments){.sum = add_halves_of(pairs.t),
                     .squares = add_halves_of(pairs.s),
                     .x_cubes = add_halves_of(pairs.ts + pairs.tu / 2),
                     .x_fourths = add_halves_of(pairs.ss - pairs.uu / 2)};
}

/* The dot product takes subnormal numbers for zeros, and they are far too small to matter in any
 * tile whose squares fit floats. */
AVX512 static inline void add_bf16_pairs(PairMoments *moments, __m512i pairs) {
    enum { ONE = 0x3f80 };
    __m512 zero = {0};
    __m512 t = _mm512_dpbf16_ps(zero, (__m512bh)pairs, (__m512bh)_mm512_set1_epi16(ONE));
    __m512 s = _mm512_dpbf16_ps(zero, (__m512bh)pairs, (__m512bh)pairs);
    __m512 u = _mm512_fnmadd_ps(t, t, s);
    moments->t += t;
    moments->s += s;
    moments->ts = _mm512_fmadd_ps(t, s, moments->ts);
    moments->tu = _mm512_fmadd_ps(t, u, moments->tu);
    moments->ss = _mm512_fmadd_ps(s, s, moments->ss);
    moments->uu = _mm512_fmadd_ps(u, u, moments->uu);
}

AVX512 static Sums sum_bf16_by_dot_products(const uint8_t *in) {
    enum { LANES = 32, WAYS = 2 };
    __m512i signed_low = _mm512_loadu_si512(in);
    __m512i signed_high = signed_low;
    __m512i unsigned_low = signed_low;
    __m512i unsigned_high = signed_low;
    PairMoments ways[WAYS] = {0};
    for (int i = 0; i < TILE; i += WAYS * LANES) {
#pragma GCC unroll 2
        for (int way = 0; way < WAYS; way++) {
            __m512i x = _mm512_loadu_si512(in + 2 * (i + way * LANES));
            add_bf16_pairs(&ways[way], x);
            signed_low = _mm512_min_epi16(signed_low, x);
            signed_high = _mm512_max_epi16(signed_high, x);
            unsigned_low = _mm512_min_epu16(unsigned_low, x);
            unsigned_high = _mm512_max_epu16(unsigned_high, x);
        }
    }
    __m256d totals = add_stretch((__m256d){0}, narrowed(ways[0]));
    totals = add_stretch(totals, narrowed(ways[1]));
    Patterns patterns = {
        (Shorts)_mm256_min_epi16(LOW_HALF(signed_low), HIGH_HALF(signed_low)),
        (Shorts)_mm256_max_epi16(LOW_HALF(signed_high), HIGH_HALF(signed_high)),
        (Shorts)_mm256_min_epu16(LOW_HALF(unsigned_low), HIGH_HALF(unsigned_low)),
        (Shorts)_mm256_max_epu16(LOW_HALF(unsigned_high), HIGH_HALF(unsigned_high))};
    return with_patterns(totals, patterns, in, true);
}

AVX2 static Sums sum_bf16(const uint8_t *in) {
    return sum_halves(in, true);
}

AVX2 static Sums sum_f16(const uint8_t *in) {
    return sum_halves(in, false);
}

AVX2 static PairSums sum_pair(const float *a, const float *b) {
    __m256d totals[4] = {0};
    __m256 widest = {0}, sign = _mm256_set1_ps(-0.0F);
    __m256i changed = {0};
    for (int start = 0; start < TILE; start += PAIR_STRETCH) {
        __m256 a_squares = {0}, b_squares = {0}, products = {0}, gap_squares = {0};
        for (int i = start; i < start + PAIR_STRETCH; i += 8) {
            __m256 x = _mm256_loadu_ps(a + i), y = _mm256_loadu_ps(b + i), gap = y - x;
            a_squares = _mm256_fmadd_ps(x, x, a_squares);
            b_squares = _mm256_fmadd_ps(y, y, b_squares);
            products = _mm256_fmadd_ps(x, y, products);
            gap_squares = _mm256_fmadd_ps(gap, gap, gap_squares);
            widest = _mm256_max_ps(widest, _mm256_andnot_ps(sign, gap));
            changed = add_hits(changed, _mm256_cmp_ps(x, y, _CMP_NEQ_UQ));
        }
        totals[0] = add_wide(totals[0], a_squares);
        totals[1] = add_wide(totals[1], b_squares);
        totals[2] = add_wide(totals[2], products);
        totals[3] = add_wide(totals[3], gap_squares);
    }
    return (PairSums){total_of(totals[0]), total_of(totals[1]), total_of(totals[2]),
                      total_of(totals[3]), largest_of(widest),  count_of(changed)};
}

void avx2_tune_sums(Kernels *kernels, const DType *dtype) {
    kernels->sum = sum_floats;
    kernels->sum_pair = sum_pair;
    if (dtype == DTYPE(BF16))
        kernels->sum_stored = sum_bf16;
    if (dtype == DTYPE(F16))
        kernels->sum_stored = sum_f16;
}

void avx512_tune_sums(Kernels *kernels, const DType *dtype) {
    if (dtype == DTYPE(BF16))
        kernels->sum_stored = sum_bf16_by_dot_products;
}
#endif
