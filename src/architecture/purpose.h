/* What a tensor or a module is for, as far as its name and shape tell. */
#pragma once

#include "model/model.h"

typedef struct {
    bool learned;       /* named as parameters are, or recorded as trainable */
    bool weight_matrix; /* or a kernel; not a bias, a norm's gain, a mask or optimizer state */
    bool gain;          /* a weight of one axis, as a norm has */
    bool variance;      /* a batch norm's running one */
    bool unbounded;     /* a mask or an observer's bound, where infinities are at home */
    bool moment;        /* an optimizer's running average, or the like */
    bool squares;       /* one of squares, which cannot be negative */
    int zero_rows;      /* how many of its rows may be zero by design */
} Purpose;

Purpose purpose_of(const Model *model, const Tensor *tensor);

/* True for a tensor that loaders compute from the configuration, so that only some files have it.
 */
bool purpose_is_computed(const char *path);

/* True for what older libraries stored and loaders now pass over, such as a causal mask. */
bool purpose_is_leftover(const Tensor *tensor);

/* True for those, and for what else the same model lacks in another framework. */
bool purpose_is_only_pytorchs(const Tensor *tensor);

/* True for what a file holds beside the weights of a forward pass: a buffer that loaders compute,
 * an optimizer's state, a version, or a scale for quantizing activations. */
bool purpose_is_bookkeeping(const Tensor *tensor);

/* True for an array that an optimizer keeps, in any framework. */
bool purpose_is_optimizers(const Model *model, const Tensor *tensor);

/* True for a module that is named as lists of layers or experts are. */
bool purpose_is_layer_list(const Module *module);

/* True for a tensor whose first axis counts the experts of a layer. */
bool purpose_is_expert_stack(const Model *model, const Tensor *tensor);

typedef enum {
    EMPTY_BY_DESIGN, /* a buffer, a constant, or a dummy that tells a module its device */
    EMPTY_PERHAPS,   /* it counts as a parameter, but its name does not say so */
    EMPTY_LOST,      /* a layer's weight or bias */
} Emptiness;

/* What it means that this tensor has no elements. */
Emptiness purpose_of_emptiness(const Tensor *tensor);

typedef enum {
    NUMBER_OTHER,
    NUMBER_LOSS,
    NUMBER_BEST_LOSS,     /* infinite until there is one */
    NUMBER_LEARNING_RATE, /* that a run would go on with */
    NUMBER_LOSS_SCALE,
} NumberPurpose;

/* Of a lone number, or of those in a list. A loss scale is known by purpose_is_loss_scale. */
NumberPurpose purpose_of_number(const char *path);
bool purpose_is_loss_scale(const Meta *parent, const Meta *number);

/* From the most alarming. This only orders names: any import can run code. */
typedef enum { IMPORT_SYSTEM, IMPORT_UNKNOWN, IMPORT_LAYER } ImportPurpose;

ImportPurpose purpose_of_import(const char *name);
