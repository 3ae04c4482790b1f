/* What a tensor or a module is for, as far as its name and shape tell. */
#pragma once

#include "model/model.h"

typedef struct {
    bool learned;       /* named as parameters are, or recorded as trainable */
    bool weight_matrix; /* or a kernel; not a bias, a norm's gain, a mask or optimizer state */
    bool gain;          /* a weight of one axis, as a norm has */
    bool variance;      /* a batch norm's running one */
    bool unbounded;     /* a mask or an observer's bound, where infinities are at home */
    int zero_rows;      /* how many of its rows may be zero by design */
} Purpose;

Purpose purpose_of(const Model *model, const Tensor *tensor);

/* True for a tensor that loaders compute from the configuration, so that only some files have it.
 */
bool purpose_is_computed(const char *path);

/* True for a module that is named as lists of layers or experts are. */
bool purpose_is_layer_list(const Module *module);
