/* Which of a folder's files has the tokens. */
#include "base/limits.h"
#include "formats/tokenizer/reading.h"

/* The first that is there is read. SentencePiece's own file is not: many families shift its ids in
 * their code, so that it would label the wrong rows. */
static const struct {
    const char *name;
    TokenReader *read;
} files[] = {
    {"tokenizer.json", tokens_from_tokenizer_json},
    {"vocab.json", tokens_from_vocab_json},
    {"vocab.txt", tokens_from_lines},
};

bool tokenizer_is_listed(FolderListing listing) {
    for (int i = 0; i < COUNT_OF(files); i++)
        if (listing_find(listing, files[i].name))
            return true;
    return false;
}

/* fairseq's dictionaries, as BERTweet and PhoBERT have, give a word and its count on each line, and
 * leave out the special tokens that come first. */
static bool has_counts(const Vocabulary *vocabulary) {
    for (int id = 0; id < vocabulary_count(vocabulary); id++) {
        const char *space = strrchr(vocabulary->tokens.items[id].piece, ' ');
        if (!space || !text_is_digit(space[1]))
            return false;
    }
    return vocabulary_count(vocabulary);
}

/* vocab.txt: a token's id is the number of its line. */
bool tokens_from_lines(Bytes *bytes, Vocabulary *vocabulary, Spelling *spelling, Error *error) {
    *spelling = SPELLING_PLAIN;
    if (bytes->size > LIMIT_HEADER_BYTES)
        return fail_damaged(error, "over the limit of %d MB", LIMIT_HEADER_BYTES / 1000000);
    bytes_expect(bytes, 0, bytes->size);
    char *all = bytes_load(bytes, 0, bytes->size, error);
    bool ok = all;
    for (int64_t at = 0, id = 0; ok && at < bytes->size; id++) {
        const char *end = memchr(all + at, '\n', bytes->size - at);
        int64_t length = end ? end - all - at : bytes->size - at;
        int64_t kept = length && all[at + length - 1] == '\r' ? length - 1 : length;
        ok = tokens_put(vocabulary, id, all + at, kept, error);
        at += length + 1;
    }
    free(all);
    if (ok && has_counts(vocabulary))
        return fail_as(error, ERROR_MISSING,
                       "it has counts of words and not their ids; put a tokenizer.json beside it");
    return ok;
}

static Bytes *open_tokens(Store *store, const char *folder, TokenReader **read, Error *error) {
    for (int i = 0; i < COUNT_OF(files); i++)
        store_expect(store, path_join(store->arena, folder, files[i].name), 0, 0);
    for (int i = 0; i < COUNT_OF(files); i++) {
        Bytes *bytes = store_open(store, path_join(store->arena, folder, files[i].name), error);
        *read = files[i].read;
        if (bytes || !is_absent(store, error))
            return bytes;
    }
    error_set_as(error, ERROR_MISSING,
                 "%s: it has no tokenizer.json, vocab.json or vocab.txt to name its tokens",
                 folder);
    return NULL;
}

bool tokenizer_read_folder(Store *store, const char *folder, Vocabulary *vocabulary, Error *error) {
    TokenReader *read;
    Bytes *bytes = open_tokens(store, folder, &read, error);
    if (!bytes)
        return false;
    tokenizer_expect_settings(store, folder);
    Spelling spelling = SPELLING_PLAIN;
    if (!read(bytes, vocabulary, &spelling, error))
        return fail_in(error, "%s", bytes->name);
    if (!vocabulary_count(vocabulary))
        return fail_damaged(error, "%s: it lists no tokens", bytes->name);
    vocabulary->file = arena_string(&vocabulary->arena, bytes->name);
    if (!tokenizer_read_settings(store, folder, vocabulary, error))
        return false;
    tokenizer_spell(vocabulary, spelling);
    return true;
}

int64_t tokenizer_download(Store *store, const char *folder) {
    TokenReader *read;
    const Bytes *bytes = open_tokens(store, folder, &read, &(Error){0});
    if (!bytes || !bytes->is_remote)
        return 0;
    return capped_add(bytes->size, tokenizer_download_of_settings(store, folder));
}
