/* What the name of one of DeepSpeed's files says of it. */
#pragma once

#include "base/arena.h"

typedef enum {
    ZERO_OTHER,
    ZERO_MODEL,     /* the names and shapes; under stages 1 and 2 the 16-bit weights too */
    ZERO_OPTIMIZER, /* one rank's share of the master weights, and of the moments */
    ZERO_EXPERT,    /* the weights of one expert */
    ZERO_EXPERT_OPTIMIZER,
} ZeroContent;

typedef struct {
    ZeroContent content;
    int rank;  /* among those that share the data; NONE for a file that is all of theirs */
    int slice; /* of the model, under tensor or pipeline parallelism */
} ZeroName;

ZeroName zero_name_parse(const char *name);

/* Whether the file has one layer of a pipeline, as layer_03-model_00-model_states.pt does. */
bool zero_names_layer(const char *name);

/* The name of a model's or an optimizer's file, but for the "bf16_" that may start it. */
const char *zero_name_spell(Arena *arena, ZeroName name);
