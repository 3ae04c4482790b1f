/* What the words in a label suggest, for the labels that the table does not know. */
#pragma once

#include <stdint.h>

typedef uint64_t Signs;

#define SIGN(name) ((Signs)1 << SIGN_##name)

enum {
    SIGN_TIME,
    SIGN_STEM,
    SIGN_EMBEDDING,
    SIGN_POSITION,
    SIGN_BACKBONE,
    SIGN_IMAGE,
    SIGN_AUDIO,
    SIGN_TEXT,
    SIGN_BRIDGE,
    SIGN_ENCODER,
    SIGN_DECODER,
    SIGN_LAYERS,
    SIGN_MIDDLE,
    SIGN_LATER,
    SIGN_POOL,
    SIGN_HEAD,
    SIGN_BEFORE,
    SIGN_AFTER,
    SIGN_IN,
    SIGN_OUT,
    SIGN_UP,
    SIGN_DOWN,
    SIGN_NORM,
    SIGN_BATCH,
    SIGN_ATTENTION,
    SIGN_CROSS,
    SIGN_QUERY,
    SIGN_KEY,
    SIGN_VALUE,
    SIGN_MLP,
    SIGN_GATE,
    SIGN_DENSE,
    SIGN_PROJECTION,
    SIGN_CONVOLUTION,
    SIGN_DEPTHWISE,
    SIGN_POINTWISE,
    SIGN_EXCITATION,
    SIGN_RESIDUAL_BLOCKS,
    SIGN_SHORTCUT,
    SIGN_OTHER_WORD,
};

/* A label's words are its runs of letters; a capital starts one, as in "LayerNorm". */
Signs signs_of(const char *label);
