/* The table of names, for the files of this folder. */
#pragma once

#include "architecture/names/roles.h"

#define WITHIN(scope) (1u << SCOPE_##scope)

/* Beside a list of layers that have BART's names. */
#define FINAL_NORMS_OF_BART "layer_norm final_layer_norm"
#define DOWNSAMPLING "downsample"

#define FLAX_SELF_ATTENTION "SelfAttention_0 CausalSelfAttention_0 Attention_0 "
#define FLAX_ATTENTION(n) "MultiHeadDotProductAttention_" #n " MultiHeadAttention_" #n " "
#define FLAX_MIXERS FLAX_SELF_ATTENTION FLAX_ATTENTION(0) FLAX_ATTENTION(1)

/* Lists of labels are separated by spaces. */
typedef struct {
    unsigned within; /* the scopes where the row holds */
    const char *labels;
    Slot slot : 16;
    Scope opens : 16;
    int growth;         /* if set, leaf_growth of the module is this */
    const char *under;  /* if set, the parent's label is one of these */
    const char *beside; /* if set, a sibling module's label is one of these */
} NameRow;

/* The first row that fits a label in `parent`, which opens `scope`; or NULL. */
const NameRow *table_find(const Model *model, int parent, Scope scope, const char *label,
                          size_t length);

/* True when the module has a child with one of the labels. */
bool module_has_child(const Model *model, int module, const char *labels);
