/* What the axes of a model's tensors mean, from their roles and the blueprint. An axis gets a
 * meaning only when the sizes bear it out. */
#pragma once

#include "model/model.h"
#include "tensor/meaning.h"

/* Keeps what the tensors of one model share. Start with only `model` set. For one thread. */
typedef struct {
    const Model *model;
    struct Blueprint *blueprint; /* of the last part that needed one */
    VEC(Meanings *) of_experts;  /* by number: all weights of one expert share them */
} AxisGuide;

/* In `arena`, which is the same in each call with one guide; NULL if there is nothing to say. The
 * tensor may be a capture, such as PATH@grad. */
const Meanings *axes_of_tensor(AxisGuide *guide, const Tensor *tensor, Arena *arena);
void axes_guide_free(AxisGuide *guide);
