/* The two steps of decoding a packed weight: unpacking its codes, and scaling them.
 * Every level of kernels gives the same bits. */
#pragma once

#include "tensor/kernels/kernels.h"

enum { FIELDS_AT_ONCE = 8, FIELDS_SLACK = 16, TABLE_LEVELS = 16, MOST_GROUPS = 8192 };

/* Where codes lie in bytes, and what they stand for. Their places repeat after every eight. */
typedef struct {
    /* The bit at which each starts, counting from the lowest. Each four lie within 16 bytes. */
    int starts[FIELDS_AT_ONCE];
    int stride;         /* bytes to the next eight */
    int bits;           /* 1 to 8 */
    int add, less;      /* value = (field + add) % 2^bits - less */
    const float *table; /* or for 4 bits, and if there is one, value = table[field] */
} Fields;

/* Codes that start `step` bits apart, the first at bit `skipped`. */
Fields fields_in_order(int skipped, int step, int bits);

/* 4-bit codes, of which a byte's high one comes first. The first `skipped` are left out. */
Fields fields_high_first(int skipped);

/* Which scale and zero each of a run of codes has. */
typedef struct {
    const float *scales, *zeros; /* there may be no zeros */
    bool adds_zeros;             /* value = code * scale + zero, and not (code - zero) * scale */
    int64_t block, used; /* so many share each; `used` of the first block come before the run */
    /* Or if this is not NULL, the index for each. Zeros are then not added. */
    const int32_t *groups;
    int group_count; /* at most MOST_GROUPS */
} Scaling;

/* Codes that each have a zero and a scale of their own: value = (code - zero) * scale. */
typedef struct {
    Fields codes, zeros; /* with no table, and nothing `less`; the codes have nothing to `add` */
    const uint8_t *code_bytes, *zero_bytes, *scale_bytes;
    const DType *scale_type; /* f16, bf16 or f32 */
} Columns;

typedef struct {
    /* May read FIELDS_SLACK bytes past the last code. */
    void (*unpack)(const Fields *fields, const uint8_t *in, int count, float *out);
    void (*scale)(const Scaling *scaling, int count, float *values);
    /* Both steps in one pass, since here there are three numbers to unpack for each value. */
    void (*decode_columns)(const Columns *columns, int count, float *out);
} CodeKernels;

/* The fastest that this processor can run, of `level` or below. */
CodeKernels code_kernels_up_to(KernelLevel level);

/* One code, for the portable kernel and for the ends of the others' runs. */
static inline float fields_value(const Fields *fields, const uint8_t *eight, int place) {
    int start = fields->starts[place];
    int mask = (1 << fields->bits) - 1;
    int field = (((int)load_le(eight + start / 8, 2) >> start % 8) + fields->add) & mask;
    return fields->table ? fields->table[field] : (float)(field - fields->less);
}

static inline float columns_value(const Columns *columns, int at) {
    int place = at % FIELDS_AT_ONCE;
    int eights = at / FIELDS_AT_ONCE;
    const Fields *codes = &columns->codes;
    const Fields *zeros = &columns->zeros;
    const DType *type = columns->scale_type;
    float scale;
    type->decode(columns->scale_bytes + at * type->block_bytes, 1, &scale);
    return (fields_value(codes, columns->code_bytes + eights * codes->stride, place) -
            fields_value(zeros, columns->zero_bytes + eights * zeros->stride, place)) *
           scale;
}
