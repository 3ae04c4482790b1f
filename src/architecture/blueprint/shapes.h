/* What the shapes of a layer's weights show. */
#pragma once

#include "architecture/names/layout.h"

/* A size is 0 where they do not show it. */
typedef struct {
    int module; /* NONE if it has no tensors */
    bool has_attention, has_cross, has_recurrence, has_router;
    int64_t width, mlp_width;
    int64_t queries, keys, values, fused; /* outputs of those projections */
    int64_t attended;                     /* inputs of the one after them */
    int64_t heads, key_size;
    int64_t query_rank, kv_rank, latent, expanded;
    int64_t cross; /* keys and values */
    int64_t conv_channels, conv_kernel;
    int64_t state_width; /* inputs of the recurrence's last projection */
    int64_t state_size;  /* the last axis of its A, if that has two */
    int64_t experts, expert_elements;
} LayerShapes;

LayerShapes shapes_of_layer(const Layout *layout, int stack, int layer);

/* The size of an axis of a tensor that has this rank, and else 0. Takes NONE. A kernel that is
 * [in, out] answers as [out, in]. */
int64_t shapes_axis(const Layout *layout, int tensor, int rank, int axis);
