/* A tokenizer's tokens, as readable text: " Paris" for a stored "ĠParis" or "▁Paris".
 *
 * Opening a model only notes where they may be. They are read when first asked for, on any thread,
 * and then last as long as the model and do not change. */
#pragma once

#include "model/model.h"

typedef struct {
    const char *text;  /* its bytes, which may hold NUL or part of a character; NULL for a gap */
    const char *piece; /* as the tokenizer stores it */
    int length;        /* of `text` */
    bool is_added;     /* put on top of what the tokenizer learned */
    bool is_special;   /* it steers the model, and stands for no text */
    bool is_byte;      /* the fallback for one byte, as <0x0A> is */
    bool is_filler;    /* it only pads the list to the embedding's rows */
} Token;

typedef enum { USE_BEGIN, USE_END, USE_PADDING, USE_ADDED } TokenUse;

/* The keys of Hugging Face's files for each use but the last: "eos_token" and "eos_token_id". */
extern const struct TokenUseKeys { const char *key, *id_key; } token_uses[USE_ADDED];

/* What a file says of a token: which it is, by piece or by id. One of USE_ADDED has both, and is
 * only kept where the id is another token's. */
typedef struct {
    const char *file; /* its name in the folder, or a key of GGUF */
    TokenUse use;
    const char *piece; /* or NULL */
    int64_t id;        /* or NONE */
} TokenClaim;

typedef struct {
    const char *file;  /* that it was read from */
    VEC(Token) tokens; /* by id */
    VEC(TokenClaim) claims;
    const char *chat_template; /* or NULL */
    Messages problems;         /* of the files beside it, which were ignored */

    /* Private. */
    int learned;
    Arena arena;
    Map ids; /* by text */
} Vocabulary;

/* The innermost part around the tensor at `path` that may have a tokenizer, or else the whole.
 * Reads nothing. */
const ModelPart *vocabulary_part(const Model *model, const char *path);

/* False if vocabulary_of is sure to fail. Reads nothing. */
bool vocabulary_may_exist(const ModelPart *part);

/* The first call reads, so it may block and download. A part without a tokenizer fails with
 * ERROR_MISSING. Failures that will not pass are remembered too. */
const Vocabulary *vocabulary_of(const Model *model, const ModelPart *part, Error *error);

/* The bytes that vocabulary_of would download. It may ask a server for sizes. */
int64_t vocabulary_download(const Model *model, const ModelPart *part);

/* NULL until vocabulary_of has succeeded. It never blocks, so a screen may call it. */
const Vocabulary *vocabulary_if_read(const ModelPart *part);

/* One more than the highest id. An embedding may have more rows. */
static inline int vocabulary_count(const Vocabulary *vocabulary) {
    return vocabulary->tokens.count;
}

/* The same without the added tokens at the end. */
static inline int vocabulary_learned(const Vocabulary *vocabulary) {
    return vocabulary->learned;
}

/* NULL if no token has this id. Takes NULL. */
const Token *vocabulary_token(const Vocabulary *vocabulary, int64_t id);

/* Appends the token in quotes, as a slice takes it: " Paris", "\n", "\xe2\x80". That is valid UTF-8
 * without control characters. False, with nothing added, if there is no such token. Takes NULL. */
bool vocabulary_add_label(Text *text, const Vocabulary *vocabulary, int64_t id);

/* The id of the token with these bytes, or else of the one stored so. Otherwise NONE, and the error
 * names the nearest tokens. */
int vocabulary_find(const Vocabulary *vocabulary, const char *text, size_t length, Error *error);

/* The same for a token in quotes, with nothing after it. */
int vocabulary_find_quoted(const Vocabulary *vocabulary, const char *quoted, Error *error);

/* The same without suggestions, and by the stored form alone. */
int vocabulary_lookup(const Vocabulary *vocabulary, const char *text, size_t length);
int vocabulary_lookup_piece(const Vocabulary *vocabulary, const char *piece, size_t length);

/* For loaders. */

/* Where a part's tokens may be. Embed it as the first member, in the model's arena. */
typedef struct VocabularySource {
    /* Adds the tokens and sets `file`. Any thread may call it. */
    bool (*read)(const struct VocabularySource *source, const Model *model, Vocabulary *vocabulary,
                 Error *error);
    /* These are NULL where the tokens came with the header. `copy` gives one that has read nothing.
     */
    struct VocabularySource *(*copy)(const struct VocabularySource *source, Arena *arena);
    int64_t (*download)(const struct VocabularySource *source, const Model *model);

    /* Private. */
    _Atomic(Vocabulary *) vocabulary;
    _Atomic(Error *) failure;
} VocabularySource;

/* Does nothing if the part has a source already. */
void vocabulary_offer(Model *model, ModelPart *part, VocabularySource *source);

/* For a new model of the same process, which gets a store of the same files. */
void vocabulary_hand_on(const Model *from, Model *to);

/* The token with this id, which is a gap until it gets a `text` in the vocabulary's arena. Valid
 * until the next call. Fails past the limit. */
Token *vocabulary_place(Vocabulary *vocabulary, int64_t id, Error *error);
