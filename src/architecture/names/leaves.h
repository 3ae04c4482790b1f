/* What Flax, Haiku and Keras call a layer's own tensors, and how they lay them out. */
#pragma once

#include "model/model.h"

/* True for a matrix or a convolution whose outputs are on its last axis, where PyTorch has them on
 * its first: [in, out], or [height, width, in, out]. */
bool leaf_is_kernel(const Tensor *tensor);

/* True for Gemma's projections into attention, which have the heads before the inputs:
 * [heads, in, size], after an axis of 2 or 3 if they are fused. */
bool leaf_has_heads_first(const Model *model, const Tensor *tensor);

/* What PyTorch calls a tensor of this label, such as "weight" for "scale"; NULL for any other. */
const char *leaf_in_pytorch(const char *label);

/* As label_is_weight and label_is_bias, for a finished model. They also take labels such as "scale"
 * and "b", which mean other things beside a "weight". */
bool leaf_is_weight(const Model *model, const Tensor *tensor);
bool leaf_is_bias(const Model *model, const Tensor *tensor);

/* A scan keeps the tensors of many layers in one module, with an axis that counts the layers. */
typedef struct {
    int count; /* 0 for a module that is not scanned */
    int axis;
} LayerScan;

/* For a module that has the place of a layer, or of a list of them, in a finished model. */
LayerScan leaf_scan(const Model *model, int module);

/* The tensor at `path` from a module, or NONE. The model need not be finished. */
int leaf_find(const Model *model, int module, const char *path);

/* 1 if the module's kernel has more outputs than inputs, -1 if fewer, and else 0. The model need
 * not be finished. */
int leaf_growth(const Model *model, int module);
