/* Weights of a graph whose codes, scales and zeros the format itself ties together, as ONNX and
 * TFLite do. */
#pragma once

#include "formats/packed/reader.h"

/* Values that the graph has before it runs: a tensor, or the attribute of a Constant. */
typedef struct {
    const Array *array; /* NULL when there are none */
    int tensor;         /* or NONE */
} Operand;

/* value = (code - zero) * scale * factor. The weight is taken as [outer, along, inner], and
 * `block` neighbours along the middle axis share a scale and a zero. */
typedef struct {
    int64_t along, inner, block;
    bool blocked; /* the scales are [outer, blocks, inner]; or else just [blocks] */

    /* If `bits` is not 0, the codes are fields in bytes, and `inner` is 1. */
    int bits;
    int64_t row_bytes;
    bool packed_zeros;  /* they are such fields too, and each row starts a byte */
    float zero;         /* where no zeros are stored */
    const float *table; /* or NULL; with one, a byte's high field comes first */

    Operand scales, zeros, factor, groups;
} Layout;

static inline int64_t layout_blocks(const Layout *layout) {
    return ceil_div(layout->along, layout->block);
}

/* Set `along`, `inner` and `block`: for blocks on an axis, or in all elements taken as one row. */
void layout_split(Layout *layout, const Array *form, int axis, int64_t block);
void layout_flatten(Layout *layout, int64_t count, int64_t block);

/* The type that a weight with such codes is shown with, or NULL if they cannot be codes. */
const DType *affine_dtype(const DType *codes);

/* Makes the tensor `codes` a weight of the type and shape of `form`. Returns the copy that keeps
 * the codes, or NONE if none can be made. `*pool` starts as NULL, and serves all of a file's. */
int affine_join(Model *model, int codes, const Layout *layout, const Array *form, FetchPool **pool);

/* Names `piece` after its weight, as in "weight@scale". Takes NONE, and another weight's piece. */
void affine_name_piece(Model *model, int weight, int piece, const char *suffix);
