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

AVX2_INLINE __m256 eight_f32(const uint8_t *in) {
    return _mm256_castsi256_ps(load_32_bytes(in));
}

AVX2_INLINE void decode_under(const Columns *given, __m256 (*eight)(const uint8_t *), int whole,
                              float *out) {
    Columns columns = *given; /* a copy stays in registers */
    Picker codes = picker_for(&columns.codes);
    Picker zeros = picker_for(&columns.zeros);
    __m256i add = _mm256_set1_epi32(columns.zeros.add);
    int scale_stride = LANES * columns.scale_type->block_bytes;
#pragma GCC unroll 2
    for (int i = 0; i < whole; i += LANES) {
        __m256i code = _mm256_and_si256(pick(&codes, columns.code_bytes), codes.mask);
        __m256i zero =
            _mm256_and_si256(_mm256_add_epi32(pick(&zeros, columns.zero_bytes), add), zeros.mask);
        __m256 steps = _mm256_cvtepi32_ps(_mm256_sub_epi32(code, zero));
        _mm256_storeu_ps(out + i, steps * eight(columns.scale_bytes));
        columns.code_bytes += columns.codes.stride;
        columns.zero_bytes += columns.zeros.stride;
        columns.scale_bytes += scale_stride;
    }
}

AVX2 static void decode_columns(const Columns *columns, int count, float *out) {
    int whole = count - count % LANES;
    if (columns->scale_type == DTYPE(F16))
        decode_under(columns, eight_f16, whole, out);
    else if (columns->scale_type == DTYPE(BF16))
        decode_under(columns, eight_bf16, whole, out);
    else
        decode_under(columns, eight_f32, whole, out);
    for (int i = whole; i < count; i++)
        out[i] = columns_value(columns, i);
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

AVX2_INLINE void scale_each(const Scaling *scaling, int count, float *values, Formula formula) {
    int i = 0;
    for (; i + LANES <= count; i += LANES) {
        __m256 zeros = {0};
        if (formula != NO_ZEROS)
            zeros = _mm256_loadu_ps(scaling->zeros + i);
        scale_eight(values + i, _mm256_loadu_ps(scaling->scales + i), zeros, formula);
    }
    for (; i < count; i++)
        scale_block(scaling, i, 1, values + i, formula);
}

AVX2_INLINE void scale_by(const Scaling *scaling, int count, float *values, Formula formula) {
    if (scaling->block == 1)
        scale_each(scaling, count, values, formula);
    else
        scale_blocks(scaling, count, values, formula);
}

/* The pairs of own[0], own[1], own[4] and own[5]. */
AVX2_INLINE __m256 four_pairs(const uint64_t *pairs, const int32_t *own) {
    __m256i lanes = _mm256_set1_epi64x((long long)pairs[own[0]]);
    lanes = _mm256_blend_epi32(lanes, _mm256_set1_epi64x((long long)pairs[own[1]]), 0x0c);
    lanes = _mm256_blend_epi32(lanes, _mm256_set1_epi64x((long long)pairs[own[4]]), 0x30);
    lanes = _mm256_blend_epi32(lanes, _mm256_set1_epi64x((long long)pairs[own[5]]), 0xc0);
    return _mm256_castsi256_ps(lanes);
}

/* A scale and its zero are loaded as one. Many processors' gather instruction is slower. */
AVX2 static void scale_by_groups(const Scaling *scaling, int count, float *values) {
    enum { EVEN_LANES = 0x88, ODD_LANES = 0xdd };
    uint64_t pairs[MOST_GROUPS];
    for (int i = 0; i < scaling->group_count; i++) {
        uint64_t zero = scaling->zeros ? load_le(scaling->zeros + i, sizeof(float)) : 0;
        pairs[i] = load_le(scaling->scales + i, sizeof(float)) | zero << 32;
    }
    const int32_t *groups = scaling->groups;
    int i = 0;
    for (; i + LANES <= count; i += LANES) {
        __m256 first = four_pairs(pairs, groups + i);
        __m256 second = four_pairs(pairs, groups + i + 2);
        scale_eight(values + i, _mm256_shuffle_ps(first, second, EVEN_LANES),
                    _mm256_shuffle_ps(first, second, ODD_LANES), ZEROS_FIRST);
    }
    for (; i < count; i++)
        scale_block(scaling, groups[i], 1, values + i, scaling->zeros ? ZEROS_FIRST : NO_ZEROS);
}

AVX2 static void scale(const Scaling *given, int count, float *values) {
    Scaling scaling = *given; /* a copy stays in registers */
    if (scaling.groups)
        scale_by_groups(given, count, values);
    else if (!scaling.zeros)
        scale_by(&scaling, count, values, NO_ZEROS);
    else if (scaling.adds_zeros)
        scale_by(&scaling, count, values, ZEROS_LAST);
    else
        scale_by(&scaling, count, values, ZEROS_FIRST);
}

void avx2_tune_codes(CodeKernels *kernels) {
    *kernels = (CodeKernels){unpack, scale, decode_columns};
}
#endif
