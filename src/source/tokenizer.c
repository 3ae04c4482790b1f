/* Notes which folder may have a part's tokenizer. Nothing is read until the tokens are wanted. */
#include "formats/tokenizer.h"

#include "io/archive_store.h"
#include "source/hub.h"
#include "source/manifest.h"
#include "source/opening.h"

typedef struct {
    VocabularySource source;
    const char *folder;
    int archives; /* that it lies in */
} FolderTokens;

static Store *store_of(const FolderTokens *tokens, const Model *model, Arena *arena, Error *error) {
    Store *store = store_another(model->store, arena);
    const char *inside = path_join(arena, tokens->folder, "tokens");
    error_set_as(error, ERROR_MISSING, "%s: its archive is no longer there", tokens->folder);
    for (int level = 0; store && level < tokens->archives; level++)
        store = archive_store_above(store, inside, &(const Error *){0}, error);
    return store;
}

static bool read_tokens(const VocabularySource *source, const Model *model, Vocabulary *vocabulary,
                        Error *error) {
    const FolderTokens *tokens = (const FolderTokens *)source;
    Arena scratch = {0};
    Store *store = store_of(tokens, model, &scratch, error);
    bool ok = store && tokenizer_read_folder(store, tokens->folder, vocabulary, error);
    arena_free(&scratch);
    return ok;
}

static int64_t download(const VocabularySource *source, const Model *model) {
    const FolderTokens *tokens = (const FolderTokens *)source;
    if (!model->store->is_remote)
        return 0;
    Arena scratch = {0};
    Store *store = store_of(tokens, model, &scratch, &(Error){0});
    int64_t size = store ? tokenizer_download(store, tokens->folder) : 0;
    arena_free(&scratch);
    return size;
}

static VocabularySource *copy(const VocabularySource *source, Arena *arena);

static VocabularySource *tokens_new(Arena *arena, const char *folder, int archives) {
    FolderTokens *tokens = arena_new(arena, FolderTokens);
    tokens->source.read = read_tokens;
    tokens->source.copy = copy;
    tokens->source.download = download;
    tokens->folder = arena_string(arena, folder);
    tokens->archives = archives;
    return &tokens->source;
}

static VocabularySource *copy(const VocabularySource *source, Arena *arena) {
    const FolderTokens *tokens = (const FolderTokens *)source;
    return tokens_new(arena, tokens->folder, tokens->archives);
}

static void offer(const Opening *opening, const char *folder) {
    Model *model = opening->model;
    vocabulary_offer(model, opening->part, tokens_new(&model->arena, folder, opening->archives));
}

void offer_tokenizer(const Opening *opening, const char *folder, const FolderListing *listing) {
    static const char encoder[] = "text_encoder";
    Arena *scratch = &opening->memory->scratch;
    const char *name = text_after_last(folder, '/');
    bool is_listed = listing && tokenizer_is_listed(*listing);
    bool may_be_unlisted = !listing || opening->store->is_remote; /* HTTP lists only weights */
    if (!is_listed && text_starts(name, encoder)) {
        /* A pipeline's text_encoder_2 has tokenizer_2. */
        const char *sibling = arena_printf(scratch, "tokenizer%s", name + strlen(encoder));
        offer(opening, path_join(scratch, path_folder(scratch, folder), sibling));
    } else if (is_listed || may_be_unlisted) {
        offer(opening, folder);
    }
}

/* The current revision of ORG/NAME in the download cache, or NULL. */
static const char *cached_folder(const Opening *opening, const char *name) {
    Arena *scratch = &opening->memory->scratch;
    const char *repository = hub_folder(opening->store, name);
    if (!repository)
        return NULL;
    Folder revisions = {.name = "snapshots", .path = path_join(scratch, repository, "snapshots")};
    const char *current = manifest_current(opening, &revisions);
    return current ? path_join(scratch, revisions.path, current) : NULL;
}

/* A relative path would be relative to the process's folder, which is not known. */
void offer_tokenizer_of_process(const Opening *opening) {
    const char *name = meta_text(meta_find(opening->part->metadata, "config"), "_name_or_path");
    if (!name || !*name)
        return;
    const char *folder = *name == '/' ? name : cached_folder(opening, name);
    if (folder)
        offer(opening, folder);
}
