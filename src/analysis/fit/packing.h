/* The types that --dtype takes, each as the tool that is known for it stores a model. */
#pragma once

#include "base/error.h"
#include "tensor/dtype.h"

typedef enum {
    PACKING_PLAIN,  /* every floating tensor has the type */
    PACKING_LINEAR, /* the matrices of linear layers other than the head; the rest stay */
    PACKING_GGML,   /* llama-quantize's mixture of types */
} PackingKind;

typedef struct {
    const char *name;
    const char *type; /* of most weights; for PACKING_LINEAR, of their codes */
    PackingKind kind;

    /* PACKING_LINEAR has a scale for each block of a matrix. 0 columns is the whole row. */
    int block_rows, block_columns, scale_bits;
    const char *method; /* the same in words */
} Packing;

/* In any case, and by PyTorch's names too. The error lists those that there are. */
const Packing *packing_named(const char *name, Error *error);

/* The same for a type. NULL if there is none. */
const DType *packing_find_dtype(const char *name);
