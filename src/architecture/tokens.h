/* What a model does with tokens, as far as names and its config tell. */
#pragma once

#include "architecture/blueprint/blueprint.h"
#include "model/vocabulary.h"

/* The matrix with a row for each token of text: the longest, if there are several. NONE if the
 * part has none, or only a share of it. */
int tokens_embedding(const Blueprint *blueprint);

/* True if the model writes text, in the same tokens that it reads. */
bool tokens_are_generated(const Blueprint *blueprint);

/* The config's id for this use, or its list of them; or NULL. */
const Meta *tokens_stated(const Blueprint *blueprint, TokenUse use);

/* True for a token that is never looked up: a slot kept for later, padding, or the place of an
 * image or a sound. */
bool token_is_idle(const Token *token);

/* True for one that is written as <tag> or [TAG], or is only white space: no word. */
bool token_is_markup(const Token *token);
