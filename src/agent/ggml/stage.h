/* What an evaluation does for a language model: read a prompt, or generate. It is told from the
 * graph's own inputs, since llama.cpp's batches are structs whose layout cannot be checked. */
#pragma once

#include "agent/ggml/ggml.h"

typedef enum { STAGE_OTHER, STAGE_WARM_UP, STAGE_PREFILL, STAGE_DECODE } StageKind;

typedef struct {
    StageKind kind;
    int64_t tokens;
    int64_t outputs;  /* tokens that are scored, or NONE */
    int64_t position; /* of the first token, or NONE */
    int64_t number;   /* of a decode step, from 1 after a prefill */
    bool has_draft;   /* a decode step with guessed tokens, as in speculative decoding */
} Stage;

typedef struct {
    const GgmlTensor *tokens, *positions, *logits; /* each may be NULL */
} Landmarks;

Landmarks stage_landmarks(GgmlGraph *graph);

/* `before` is that of the context's last evaluation. `after_other`: the thread has used another
 * context since. */
Stage stage_of(const Landmarks *landmarks, const Stage *before, bool after_other);

/* As in "the prefill, with 5 tokens". */
void stage_describe(const Stage *stage, char *text, size_t room);
