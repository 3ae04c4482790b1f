/* Quantized weights. ONNX has no names for their pieces: the ops that read them say which tensor is
 * what. quantized_ops.c asks those ops, and quantized.c makes the weights. */
#pragma once

#include "formats/onnx/wiring.h"
#include "formats/packed/affine.h"

typedef enum {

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

/* True for the types that codes are stored in, but for those of a bias. */
static inline bool dtype_is_narrow(const DType *dtype) {
    if (!dtype || !dtype->decode || dtype == DTYPE(BOOL))
        return false;
    return dtype->block_bytes <= dtype->block_elements || dtype == DTYPE(I16) ||
           dtype == DTYPE(U16);
}
