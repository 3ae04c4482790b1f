/* What llama.cpp computes, against what the model that was converted does: which modules make the
 * same thing, and how their values lie. */
#pragma once

#include "architecture/gguf/conversion.h"
#include "architecture/names/roles.h"
#include "tensor/strided.h"

/* True for a process that computes with ggml, and for what was saved of one. */
bool activations_are_of_ggml(const Model *model);

/* For the name of an input of ggml's graph: it is the KV cache, or a recurrent layer's state. */
bool activations_name_is_cache(const char *name);

typedef struct {
    const char *converted, *original; /* paths */
} ModulePair;

typedef VEC(ModulePair) ModulePairs;

/* The layers, and the modules in and around them whose inputs and outputs mean the same. */
ModulePairs activations_pair_modules(const Model *converted, const Model *original, Arena *arena);

/* A tensor as a row for each token of one sequence. They are the last tokens of its batch: the last
 * layer and the logits may have fewer rows than the batch has tokens. */
typedef struct {
    int64_t rows, width;
    int64_t heads; /* if not 0, it is [heads, tokens, size] */
} TokenRows;

/* `tokens` are those of the original's sequence, or 0 if not known. False if the two shapes are not
 * of the same thing. */
bool activations_find_rows(const Conversion *conversion, const Array *converted,
                           const Array *original, int64_t tokens, TokenRows *converted_rows,
                           TokenRows *original_rows);

/* `count` rows from `first` on. */
typedef struct {
    TokenRows all;
    int64_t first, count;
} RowChoice;

/* Strides of one shape that pick the same values. `made_by` is the slot of the module whose output
 * they are, or SLOT_NONE. Returns the Change that was undone, or 0. */
unsigned activations_align(const Conversion *conversion, Slot made_by, RowChoice converted,
                           RowChoice original, Strides *converted_strides,
                           Strides *original_strides);

/* Of what a step has captured: the ids of its batch, their positions, and the tokens for which
 * llama.cpp computes the end of the last layer and the logits. Each may be NULL. */
const Tensor *activations_token_ids(const Model *captured);
const Tensor *activations_positions(const Model *captured);
const Tensor *activations_output_rows(const Model *captured);

/* For one weight, in the matrix that has the fewest. */
double activations_fewest_bits(const Model *converted, bool *has_bf16);
