/* The sums of a diff, sixteen floats at a time. */
#include "tensor/kernels/avx2.h"

#ifdef __x86_64__
enum { LANES = 16 };

/* Sums run in single precision for a stretch of elements, and then move to doubles. */
enum { STRETCH = 32 * LANES };

AVX512 static inline __m512d add_wide(__m512d total, __m512 x) {
    return total + _mm512_cvtps_pd(_mm512_castps512_ps256(x) + _mm512_extractf32x8_ps(x, 1));
}

typedef struct {
    __m512 a_squares, b_squares, products, gap_squares, widest;
    __m512i changed;
} Lanes;

AVX512 static inline void add_pairs(Lanes *lanes, const float *a, const float *b) {
    enum { LARGER_MAGNITUDE = 0xb };
    __m512 x = _mm512_loadu_ps(a);
    __m512 y = _mm512_loadu_ps(b);
    __m512 gap = y - x;
    lanes->a_squares = _mm512_fmadd_ps(x, x, lanes->a_squares);
    lanes->b_squares = _mm512_fmadd_ps(y, y, lanes->b_squares);
    lanes->products = _mm512_fmadd_ps(x, y, lanes->products);
    lanes->gap_squares = _mm512_fmadd_ps(gap, gap, lanes->gap_squares);
    lanes->widest = _mm512_range_ps(lanes->widest, gap, LARGER_MAGNITUDE);
    lanes->changed = _mm512_mask_add_epi32(lanes->changed, _mm512_cmp_ps_mask(x, y, _CMP_NEQ_UQ),
                                           lanes->changed, _mm512_set1_epi32(1));
}

/* Two sets of lanes hide the latency of the additions. */
AVX512 static PairSums sum_pair(const float *a, const float *b) {
    __m512d a_squares = {0};
    __m512d b_squares = {0};
    __m512d products = {0};
    __m512d gap_squares = {0};
    Lanes even = {0};
    Lanes odd = {0};
    for (int start = 0; start < TILE; start += STRETCH) {
        for (int i = start; i < start + STRETCH; i += 2 * LANES) {
            add_pairs(&even, a + i, b + i);
            add_pairs(&odd, a + i + LANES, b + i + LANES);
        }
        a_squares = add_wide(a_squares, even.a_squares + odd.a_squares);
        b_squares = add_wide(b_squares, even.b_squares + odd.b_squares);
        products = add_wide(products, even.products + odd.products);
        gap_squares = add_wide(gap_squares, even.gap_squares + odd.gap_squares);
        even = (Lanes){.widest = even.widest, .changed = even.changed};
        odd = (Lanes){.widest = odd.widest, .changed = odd.changed};
    }
    return (PairSums){_mm512_reduce_add_pd(a_squares),
                      _mm512_reduce_add_pd(b_squares),
                      _mm512_reduce_add_pd(products),
                      _mm512_reduce_add_pd(gap_squares),
                      _mm512_reduce_max_ps(_mm512_max_ps(even.widest, odd.widest)),
                      _mm512_reduce_add_epi32(_mm512_add_epi32(even.changed, odd.changed))};
}

void avx512_tune_pairs(Kernels *kernels) {
    kernels->sum_pair = sum_pair;
}
#endif
