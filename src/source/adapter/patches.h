/* What the files of this folder share. */
#pragma once

#include "source/adapter/adapter.h"

/* What a tensor of an adapter is to the module that it changes. */
typedef enum {
    SHARE_DOWN, /* A: [rank, inputs] */
    SHARE_UP,   /* B: [outputs, rank] */
    SHARE_UP_BIAS,
    SHARE_ALPHA,
    SHARE_LENGTHS, /* DoRA's magnitudes */
    SHARES,
} Share;

/* The change to one module. */
typedef struct {
    const char *module;           /* as the adapter names it, without PEFT's prefix */
    const Tensor *shares[SHARES]; /* NULL where it has none */
    bool is_embedding;
    int64_t rank;
    double alpha; /* NaN where a tensor has it */
    double scale; /* which that tensor then multiplies */
    bool is_stabilized, may_be_transposed;
} Patch;

/* A tensor that takes the place of the base's. */
typedef struct {
    const char *path;
    const Tensor *tensor;
} Saved;

typedef struct {
    const Model *model;
    Arena *arena;
    const Meta *config; /* PEFT's, or NULL */
    const Meta *gguf;   /* its keys, or NULL */
    const char *kind;   /* set if it is no LoRA */
    bool has_peft_names;
    bool lacks_alpha; /* so some scale is 1 by convention */
    VEC(Patch) patches;
    VEC(Saved) saved;
} Adapter;

/* Fails for whatever cannot be applied as it is meant; what was found by then stays. Free it
 * either way. Its texts go in `arena`. */
bool adapter_read(Adapter *adapter, const Model *model, Arena *arena, Error *error);
void adapter_free(Adapter *adapter);

/* Refuses settings that are not followed, and gives each patch its scale. */
bool adapter_read_settings(Adapter *adapter, Error *error);

/* The value of the first of PEFT's patterns that matches a module. Start as all zeros. */
typedef struct {
    VEC(struct Pattern) list;
    Map by_name; /* the plain names, of which there can be one for each module */
    IntVec
        tried; /* the expressions, and one name for all of a length with dots in the same places */
    int expressions;
} Patterns;

bool patterns_read(Patterns *patterns, const Meta *group, Arena *arena, Error *error);
double patterns_value(const Patterns *patterns, const char *module, double otherwise);
void patterns_release(Patterns *patterns);

/* Finds the base's tensors by the names that adapters have for them. */
typedef struct {
    const Model *base;
    Arena *arena;
    Map by_key; /* made when a name is first not found as it is */
} Matcher;

enum { MATCH_SEVERAL = -2 };

/* A tensor, NONE or MATCH_SEVERAL. */
int matcher_find(Matcher *matcher, const char *path);
