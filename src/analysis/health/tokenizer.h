/* The rules for a tokenizer. */
#pragma once

#include "analysis/health/rules.h"
#include "architecture/tokens.h"

typedef struct {
    const Check *check;
    const Blueprint *blueprint;
    const Vocabulary *vocabulary;
    int table; /* the embedding */
    int64_t rows;
} TokenCheck;

/* After the values were measured. Fails only when cancelled. */
bool health_judge_tokenizers(const Check *check, const Blueprints *parts, Progress *progress,
                             Error *error);

/* untrained.c. Fails if the embedding cannot be read. */
bool health_find_untrained(const TokenCheck *tokens, Error *error);

/* Appends the first few of these tokens, each with its id. */
void health_add_tokens(Text *text, const Vocabulary *vocabulary, const IntVec *ids);
