/* Eight codes at a time. Nothing is fused, since the libraries round after each step. */
#include "tensor/kernels/avx2.h"

#ifdef __x86_64__
enum { LANES = FIELDS_AT_ONCE };

/* A lane takes the two bytes that hold its code, from the 16 that its half of the register loads.
 */
typedef struct {
    int firsts[2]; /* of those 16 */
    __m256i bytes, shifts, mask;
} Picker;

AVX2_INLINE Picker picker_for(const Fields *fields) {
    Picker picker = {.mask = _mm256_set1_epi32((1 << fields->bits) - 1)};
    for (int half = 0; half < 2; half++) {
        const int *starts = fields->starts + 4 * half;
        picker.firsts[half] = MIN(MIN(starts[0], starts[1]), MIN(starts[2], starts[3])) / 8;
    }
    __m256i starts = _mm256_loadu_si256((const __m256i *)fields->starts);
    __m256i firsts =
        _mm256_set_m128i(_mm_set1_epi32(picker.firsts[1]), _mm_set1_epi32(picker.firsts[0]));
    __m256i own = _mm256_sub_epi32(_mm256_srli_epi32(starts, 3), firsts);
    __m256i next = _mm256_add_epi32(own, _mm256_set1_epi32(1));
    picker.bytes = _mm256_or_si256(own, _mm256_slli_epi32(next, 8));
    picker.shifts = _mm256_and_si256(starts, _mm256_set1_epi32(7));
    return picker;
}

/* The codes, with other bits above them. */
AVX2_INLINE __m256i pick(const Picker *picker, const uint8_t *in) {
    __m256i bytes = _mm256_set_m128i(load_16_bytes(in + picker->firsts[1]),
                                     load_16_bytes(in + picker->firsts[0]));
    return _mm256_srlv_epi32(_mm256_shuffle_epi8(bytes, picker->bytes), picker->shifts);
}

AVX2 static void unpack(const Fields *fields, const uint8_t *in, int count, float *out) {
    Picker picker = picker_for(fields);
    int64_t stride = fields->stride;
    int whole = count - count % LANES;
    __m256i add = _mm256_set1_epi32(fields->add);
    __m256i less = _mm256_set1_epi32(fields->less);
    if (fields->table) {
        __m256 low = _mm256_loadu_ps(fields->table);
        __m256 high = _mm256_loadu_ps(fields->table + LANES);
#pragma GCC unroll 4
        for (int i = 0; i < whole; i += LANES, in += stride)
            _mm256_storeu_ps(out + i, look_up(pick(&picker, in), low, high));
    } else {
#pragma GCC unroll 4
        for (int i = 0; i < whole; i += LANES, in += stride) {
            __m256i codes = _mm256_and_si256(_mm256_add_epi32(pick(&picker, in), add), picker.mask);
            _mm256_storeu_ps(out + i, _mm256_cvtepi32_ps(_mm256_sub_epi32(codes, less)));
        }
    }
    for (int i = whole; i < count; i++)
        out[i] = fields_value(fields, in, i - whole);
}

/* Each loop below is compiled once for each of these. */
typedef enum { NO_ZEROS, ZEROS_FIRST, ZEROS_LAST } Formula;

AVX2_INLINE __m256 scaled(__m256 codes, __m256 scales, __m256 zeros, Formula formula) {
    if (formula == NO_ZEROS)
        return codes * scales;
    return formula == ZEROS_FIRST ? (codes - zeros) * scales : codes * scales + zeros;
}

AVX2_INLINE void scale_eight(float *values, __m256 scales, __m256 zeros, Formula formula) {
    _mm256_storeu_ps(values, scaled(_mm256_loadu_ps(values), scales, zeros, formula));
}

AVX2_INLINE void scale_block(const Scaling *scaling, int block, int count, float *values,
                             Formula formula) {
    __m256 scales = _mm256_set1_ps(scaling->scales[block]);
    __m256 zeros = _mm256_set1_ps(formula == NO_ZEROS ? 0 : scaling->zeros[block]);
    int i = 0;
    for (; i + 2 * LANES <= count; i += 2 * LANES) {
        scale_eight(values + i, scales, zeros, formula);
        scale_eight(values + i + LANES, scales, zeros, formula);
    }
    for (; i < count; i++)
        values[i] = scaled(_mm256_set1_ps(values[i]), scales, zeros, formula)[0];
}

AVX2_INLINE void scale_blocks(const Scaling *scaling, int count, float *values, Formula formula) {
    int at = (int)MIN(scaling->block - scaling->used, count);
    int size = (int)MIN(scaling->block, count);
    int block = 0;
    scale_block(scaling, block++, at, values, formula);
    for (; at + size <= count; at += size)
        scale_block(scaling, block++, size, values + at, formula);
    if (at < count)
        scale_block(scaling, block, count - at, values + at, formula);
}

/* The numbers for the eight codes from `at`. */
AVX2_INLINE __m256 own_numbers(const float *numbers, const int32_t *groups, int at) {
    if (!groups)
        return _mm256_loadu_ps(numbers + at);
    const int32_t *own = groups + at; /* many processors' gather instruction is slower than this */
    return _mm256_setr_ps(numbers[own[0]], numbers[own[1]], numbers[own[2]], numbers[own[3]],
                          numbers[own[4]], numbers[own[5]], numbers[own[6]], numbers[own[7]]);
}

AVX2_INLINE void scale_each(const Scaling *scaling, int count, float *values, Formula formula) {
    const int32_t *groups = scaling->groups;
    int i = 0;
    for (; i + LANES <= count; i += LANES) {
        __m256 zeros = {0};
        if (formula != NO_ZEROS)
            zeros = own_numbers(scaling->zeros, groups, i);
        scale_eight(values + i, own_numbers(scaling->scales, groups, i), zeros, formula);
    }
    for (; i < count; i++)
        scale_block(scaling, groups ? groups[i] : i, 1, values + i, formula);
}

AVX2_INLINE void scale_by(const Scaling *scaling, int count, float *values, Formula formula) {
    if (scaling->groups || scaling->block == 1)
        scale_each(scaling, count, values, formula);
    else
        scale_blocks(scaling, count, values, formula);
}

AVX2 static void scale(const Scaling *given, int count, float *values) {
    Scaling scaling = *given; /* a copy stays in registers */
    if (!scaling.zeros)
        scale_by(&scaling, count, values, NO_ZEROS);
    else if (scaling.adds_zeros && !scaling.groups)
        scale_by(&scaling, count, values, ZEROS_LAST);
    else
        scale_by(&scaling, count, values, ZEROS_FIRST);
}

void avx2_tune_codes(CodeKernels *kernels) {
    *kernels = (CodeKernels){unpack, scale};
}
#endif
