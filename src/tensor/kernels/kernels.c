/* The portable kernels, in the vector notation that gcc and clang have for every processor. */
#include "tensor/kernels/kernels.h"

#include "tensor/kernels/avx2.h"

typedef float Floats __attribute__((vector_size(16)));
typedef int32_t Masks __attribute__((vector_size(16)));

/* A lane adds up this few terms in single precision before they move to a double. */
enum { LANES = 4, STRETCH = 16 * LANES };

static Floats load(const float *values) {
    Floats lanes;
    memcpy(&lanes, values, sizeof lanes);
    return lanes;
}

static Floats pick(Masks first, Floats a, Floats b) {
    return (Floats)((first & (Masks)a) | (~first & (Masks)b));
}

static double total(Floats lanes) {
    return (double)(lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
}

static Sums sum_floats(const float *values) {
    Sums sums = {.min = values[0], .max = values[0]};
    Floats low = load(values), high = low;
    Masks zeros = {0};
    for (int start = 0; start < TILE; start += STRETCH) {
        Floats sum = {0}, squares = {0}, cubes = {0}, fourths = {0};
        for (int i = start; i < start + STRETCH; i += LANES) {
            Floats x = load(values + i), square = x * x;
            sum += x;
            squares += square;
            cubes += square * x;
            fourths += square * square;
            low = pick(x < low, x, low);
            high = pick(x > high, x, high);
            zeros -= x == 0;
        }
        sums.sum += total(sum);
        sums.squares += total(squares);
        sums.cubes += total(cubes);
        sums.fourths += total(fourths);
    }
    for (int lane = 0; lane < LANES; lane++) {
        sums.min = MIN(sums.min, low[lane]);
        sums.max = MAX(sums.max, high[lane]);
        sums.zeros += zeros[lane];
    }
    return sums;
}

static PairSums sum_pair(const float *a, const float *b) {
    PairSums sums = {0};
    Floats widest = {0};
    Masks changed = {0};
    for (int start = 0; start < TILE; start += STRETCH) {
        Floats a_squares = {0}, b_squares = {0}, products = {0}, gap_squares = {0};
        for (int i = start; i < start + STRETCH; i += LANES) {
            Floats x = load(a + i), y = load(b + i), gap = (Floats)((Masks)(y - x) & INT32_MAX);
            a_squares += x * x;
            b_squares += y * y;
            products += x * y;
            gap_squares += gap * gap;
            widest = pick(gap > widest, gap, widest);
            changed -= x != y;
        }
        sums.a_squares += total(a_squares);
        sums.b_squares += total(b_squares);
        sums.products += total(products);
        sums.gap_squares += total(gap_squares);
    }
    for (int lane = 0; lane < LANES; lane++) {
        sums.widest_gap = MAX(sums.widest_gap, widest[lane]);
        sums.changed += changed[lane];
    }
    return sums;
}

static void widen_i8(const uint8_t *restrict in, size_t count, void *restrict out) {
    for (size_t i = 0; i < count; i++)
        ((float *)out)[i] = (int8_t)in[i];
}

static void widen_u8(const uint8_t *restrict in, size_t count, void *restrict out) {
    for (size_t i = 0; i < count; i++)
        ((float *)out)[i] = in[i];
}

static void widen_bool(const uint8_t *restrict in, size_t count, void *restrict out) {
    for (size_t i = 0; i < count; i++)
        ((float *)out)[i] = in[i] != 0;
}

static Decoder *portable_widen(const DType *dtype) {
    if (dtype == DTYPE(BOOL))
        return widen_bool;
    if (dtype == DTYPE(I8))
        return widen_i8;
    if (dtype == DTYPE(U8))
        return widen_u8;
    return dtype->repr == REPR_F32 ? dtype->decode : NULL;
}

Kernels kernels_up_to(KernelLevel level, const DType *dtype) {
    Kernels kernels = {.widen = portable_widen(dtype), .sum = sum_floats, .sum_pair = sum_pair};
#ifdef __x86_64__
    bool wide = level >= KERNELS_AVX512 && __builtin_cpu_supports("avx512bf16");
    if (level >= KERNELS_AVX2 && has_avx2()) {
        avx2_tune_sums(&kernels, dtype);
        avx2_tune_widen(&kernels, dtype, wide);
        avx2_tune_iq(&kernels, dtype);
    }
    if (wide) {
        avx512_tune_sums(&kernels, dtype);
        avx512_tune_pairs(&kernels);
    }
#else
    (void)level;
#endif
    return kernels;
}
