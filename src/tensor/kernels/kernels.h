/* The inner loops of scans. Each works on one tile, which is small enough to stay in the first
 * cache. They add in single precision, so their callers check that the sums can be trusted. */
#pragma once

#include "tensor/dtype.h"

enum { TILE = 4096 }; /* elements */

/* A NaN or an infinity makes `squares` and `fourths` one too, and then the rest means nothing. */
typedef struct {
    double sum, squares, cubes, fourths;
    float min, max;
    int zeros;
} Sums;

/* Of two tiles, a and b. The same goes for NaN and infinities. */
typedef struct {
    double a_squares, b_squares, products, gap_squares;
    float widest_gap;
    int changed;
} PairSums;

typedef struct {
    Decoder *widen;                        /* to floats, exactly; NULL if the values do not fit */
    Sums (*sum_stored)(const uint8_t *in); /* optional: does without `widen` */
    Sums (*sum)(const float *values);
    PairSums (*sum_pair)(const float *a, const float *b);
} Kernels;

/* True when a tile's sum of squares shows that no term that matters has overflowed or vanished. */
static inline bool squares_fit_floats(double squares) {
    return squares > 1e-28 && squares < 1e36;
}

typedef enum {
    KERNELS_PORTABLE,
    KERNELS_AVX2,
    KERNELS_AVX512,
    KERNELS_BEST = KERNELS_AVX512,
} KernelLevel;

/* The fastest that this processor can run, of `level` or below. */
Kernels kernels_up_to(KernelLevel level, const DType *dtype);
