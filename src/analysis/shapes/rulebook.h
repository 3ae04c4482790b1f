/* Finds the rule for an op. */
#pragma once

#include "model/graph.h"

struct Call;

/* Tables of these end with {0}. */
typedef struct {
    const char *types; /* separated by spaces */
    void (*apply)(struct Call *call);
    const char *domain; /* NULL for ONNX's own */
} Rule;

/* All zeros is an empty one. */
typedef struct {
    Map indices;
    VEC(const Rule *) rules;
} Rulebook;

void rulebook_add(Rulebook *book, const Rule *table);
void rulebook_free(Rulebook *book);

/* Or NULL. PyTorch's "aten.add_.Tensor" is looked up as "add". */
const Rule *rulebook_find(const Rulebook *book, const Op *op);
