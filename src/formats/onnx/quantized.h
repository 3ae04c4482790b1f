/* Quantized weights. ONNX has no names for their pieces: the ops that read them say which tensor is
 * what. quantized_ops.c asks those ops, and quantized.c makes the weights and decodes them. */
#pragma once

#include "formats/onnx/wiring.h"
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

typedef enum {
    VERDICT_PLAIN,     /* no op takes it for codes */
    VERDICT_CERTAIN,   /* its layout is known */
    VERDICT_UNCERTAIN, /* it is codes, but their scales are computed, or ops disagree */
    VERDICT_MISFIT,    /* its op contradicts the sizes of the pieces */
} Verdict;

typedef struct {
    int value; /* of the codes */
    const Op *op;
    Verdict verdict;
    const DType *dtype; /* and the rest, if it is certain */
    Array form;         /* the weight's shape */
    Layout layout;
} Quantized;

typedef struct {
    VEC(Quantized) weights;
    bool *is_factor; /* by tensor: scales, zeros or groups of a certain weight; NULL if none is */
} Quantization;

/* Finds the tensors that hold codes, among those of `wiring->graph`. */
Quantization quantization_find(Model *model, Wiring *wiring);

/* Makes a weight of each that is certain, in the module of its codes, and marks the others. The
 * graph's values stay what is stored. `file` is for messages. */
void quantization_apply(Model *model, Graph *graph, const Quantization *quantization,
                        const char *file);

void quantization_free(Quantization *quantization);

static inline int64_t layout_blocks(const Layout *layout) {
    return ceil_div(layout->along, layout->block);
}

/* True for the types that codes are stored in, but for those of a bias. */
static inline bool dtype_is_narrow(const DType *dtype) {
    if (!dtype || !dtype->decode || dtype == DTYPE(BOOL))
        return false;
    return dtype->block_bytes <= dtype->block_elements || dtype == DTYPE(I16) ||
           dtype == DTYPE(U16);
}
