/* The tokens of a model that llama.cpp runs are those of its file, which is opened when they are
 * wanted. */
#include "live/live.h"
#include "model/vocabulary.h"
#include "source/opening.h"

typedef struct {
    VocabularySource source;
    const char *path;
} FileTokens;

static bool read_tokens(const VocabularySource *source, const Model *model, Vocabulary *vocabulary,
                        Error *error) {
    (void)model;
    const char *path = ((const FileTokens *)source)->path;
    Model *file = source_open(path, &(SourceOptions){.alone = true}, NULL, error);
    if (!file)
        return false;
    model_release_with(&vocabulary->arena, file);
    const Vocabulary *own = vocabulary_of(file, model_whole(file), error);
    if (!own)
        return false;
    for (int i = 0; i < own->tokens.count; i++)
        vec_push(&vocabulary->tokens, own->tokens.items[i]);
    for (int i = 0; i < own->claims.count; i++)
        vec_push(&vocabulary->claims, own->claims.items[i]);
    vocabulary->file = own->file;
    vocabulary->chat_template = own->chat_template;
    return true;
}

static VocabularySource *copy(const VocabularySource *source, Arena *arena);

static VocabularySource *tokens_new(Arena *arena, const char *path) {
    FileTokens *tokens = arena_new(arena, FileTokens);
    tokens->source.read = read_tokens;
    tokens->source.copy = copy;
    tokens->path = arena_string(arena, path);
    return &tokens->source;
}

static VocabularySource *copy(const VocabularySource *source, Arena *arena) {
    return tokens_new(arena, ((const FileTokens *)source)->path);
}

void offer_tokens_of_running_file(const Opening *opening) {
    Model *model = opening->model;
    const char *path = meta_text(opening->part->metadata, "file");
    if (live_is_ggml(live_process(model)) && path && *path == '/')
        vocabulary_offer(model, opening->part, tokens_new(&model->arena, path));
}
