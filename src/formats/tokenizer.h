/* A tokenizer's files, to a Vocabulary. formats/tokenizer/ has the readers. */
#pragma once

#include "io/store.h"
#include "model/vocabulary.h"

/* How a tokenizer stores the text of its tokens. */
typedef enum {
    SPELLING_PLAIN,
    SPELLING_BYTE_LEVEL, /* a printable character for each byte: Ġ is a space */
    SPELLING_METASPACE,  /* ▁ is a space */
    SPELLING_WORD_STARTS /* GGUF's WordPiece: ▁ starts a word, and ## is left out */
} Spelling;

/* Gives each token that has a `piece` its text. */
void tokenizer_spell(Vocabulary *vocabulary, Spelling spelling);

/* True if a folder with these entries has a file of tokens. */
bool tokenizer_is_listed(FolderListing listing);

/* Fails with ERROR_MISSING if the folder has none. */
bool tokenizer_read_folder(Store *store, const char *folder, Vocabulary *vocabulary, Error *error);

/* The bytes that reading it would download. */
int64_t tokenizer_download(Store *store, const char *folder);
