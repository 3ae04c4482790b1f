/* What llama.cpp's converter does to a Hugging Face model, apart from renaming its tensors and
 * stacking its experts. */
#pragma once

#include "architecture/names/roles.h"

typedef enum {
    CHANGE_INTERLEAVED = 1 << 0, /* the two halves of each head's rows alternate in Q and K */
    CHANGE_GATHERED = 1 << 1,    /* a fused QKV that went head by head has all queries first */
    CHANGE_TRANSPOSED = 1 << 2,  /* the matrices of the layers were [inputs, outputs] */
    CHANGE_SHIFTED = 1 << 3,     /* the 1 that the model adds to a norm's weight is in the weight */
    /* Stacked experts were [inputs, outputs] unless packed, with the gate in every other output. */
    CHANGE_EXPERTS_TURNED = 1 << 4,
    CHANGE_LATENT_SPLIT = 1 << 5,    /* KV_B is a transposed KEY_B and a VALUE_B */
    CHANGE_FEWER_TOKENS = 1 << 6,    /* the embedding ends where the tokenizer does */
    CHANGE_FEWER_POSITIONS = 1 << 7, /* RoBERTa's start after the one for padding */
    CHANGE_NO_EXTRA_LAYERS = 1 << 8, /* those that predict further tokens are dropped */
    CHANGE_NO_PRETRAINING = 1 << 9,  /* so are the pooler and the heads of pretraining */
    CHANGE_TWO_STACKS = 1 << 10,     /* no change: it has an encoder, and may have a decoder */
} Change;

typedef struct {
    const Meta *keys;
    const char *architecture; /* "" if the file does not say */
    bool is_known;            /* its changes are */
    unsigned changes;
} Conversion;

/* `keys` is NULL for a part that is not from GGUF. */
Conversion conversion_of(const ModelPart *part);

/* The number under a key of the architecture's, such as "block_count". */
int64_t conversion_setting(const Conversion *conversion, const char *key, int64_t otherwise);

/* The size of a head, if the rows are whole heads of `parts` equal parts; or 0. */
int64_t conversion_head_rows(const Conversion *conversion, Slot slot, int64_t rows, int parts);

/* False if its config says that its output matrix is not its embedding. */
bool original_may_be_tied(const Model *original);
