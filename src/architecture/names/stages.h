/* Where in a forward pass a module stands among its siblings, as far as its own label tells. */
#pragma once

#include "architecture/names/roles.h"
#include "architecture/names/signs.h"

/* Of the parts of a whole model, or of a tower. */
typedef enum {
    STAGE_CONDITION, /* a diffusion model's time step */
    STAGE_STEM,
    STAGE_EMBEDDING,
    STAGE_EMBEDDING_NORM,
    STAGE_BACKBONE,
    STAGE_INPUT_PROJECTION,
    STAGE_TOWER, /* for images or audio */
    STAGE_BRIDGE,
    STAGE_ENCODER,
    STAGE_BODY,
    STAGE_MIDDLE,
    STAGE_DECODER_INPUT,
    STAGE_DECODER,
    STAGE_LATER,
    STAGE_FINAL_NORM,
    STAGE_OUTPUT,
    STAGE_POOLER,
    STAGE_HEAD,
    STAGE_TRAINING, /* what a JAX checkpoint has beside its `params` */
} Stage;

Stage stage_of(Role role, Signs signs, bool is_leaf);

/* Inside a layer or a block, a rank lies on the scale of the slots, with room between them. */
#define RANK_OF(slot) (10 * (int)(slot))

/* Ranks that depend on the siblings. */
enum { RANK_UNKNOWN = -1, RANK_OF_LOOSE_NORM = -2 };

int rank_in_block(Role role, Signs signs);
