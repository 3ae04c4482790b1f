/* Where the heads lie in the weights of attention. For the files of this folder. */
#pragma once

#include "architecture/blueprint/blueprint.h"
#include "tensor/meaning.h"

/* A tensor in a layer. */
typedef struct {
    const Blueprint *blueprint;
    const BlueprintStack *stack;
    int place; /* of the layer, in the layout's stack */
    const BlueprintLayer *sizes;
    Slot slot;
    const Tensor *tensor;
} InLayer;

bool heads_may_be_in(Slot slot);

/* Marks the axis of heads, or says why there is none. */
void heads_find(const InLayer *weight, Meanings *meanings);

/* The axis of a matrix that its layer writes, and not reads. NONE if that cannot be told. */
int outputs_axis(const InLayer *weight, bool reads_width);
