/* What the readers of a tokenizer's files share. */
#pragma once

#include "formats/tokenizer.h"

/* Each adds tokens with their `piece` but no text, and says how they are spelled. */
typedef bool TokenReader(Bytes *bytes, Vocabulary *vocabulary, Spelling *spelling, Error *error);

TokenReader tokens_from_tokenizer_json;
TokenReader tokens_from_vocab_json;
TokenReader tokens_from_lines;

/* Stores a copy of the piece under this id, in place of any other. */
Token *tokens_put(Vocabulary *vocabulary, int64_t id, const char *piece, size_t length,
                  Error *error);

/* A server that may not list its files denies those that it lacks. */
static inline bool is_absent(const Store *store, const Error *error) {
    return error->kind == ERROR_MISSING || (store->is_remote && error->kind == ERROR_DENIED);
}

/* settings.c: the small files beside the tokens. One that is damaged becomes a problem of the
 * vocabulary. */
void tokenizer_expect_settings(Store *store, const char *folder);
bool tokenizer_read_settings(Store *store, const char *folder, Vocabulary *vocabulary,
                             Error *error);
int64_t tokenizer_download_of_settings(Store *store, const char *folder);
