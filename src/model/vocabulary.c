#include "model/vocabulary.h"

#include "base/limits.h"
#include "base/number.h"
#include "base/quoted.h"
#include "io/store.h"

#include <stdatomic.h>

const struct TokenUseKeys token_uses[] = {
    [USE_BEGIN] = {"bos_token", "bos_token_id"},
    [USE_END] = {"eos_token", "eos_token_id"},
    [USE_PADDING] = {"pad_token", "pad_token_id"},
};

static void free_vocabulary(Vocabulary *vocabulary) {
    if (!vocabulary)
        return;
    vec_free(&vocabulary->tokens);
    vec_free(&vocabulary->claims);
    vec_free(&vocabulary->problems);
    map_free(&vocabulary->ids);
    arena_free(&vocabulary->arena);
    free(vocabulary);
}

static void forget(void *object) {
    VocabularySource *source = object;
    free_vocabulary(source->vocabulary);
    free(source->failure);
}

void vocabulary_offer(Model *model, ModelPart *part, VocabularySource *source) {
    if (part->vocabulary)
        return;
    part->vocabulary = source;
    arena_defer(&model->arena, forget, source);
}

void vocabulary_hand_on(const Model *from, Model *to) {
    const VocabularySource *source = model_whole(from)->vocabulary;
    if (!source || !source->copy)
        return;
    to->store = store_another(from->store, &to->arena);
    vocabulary_offer(to, model_whole(to), source->copy(source, &to->arena));
}

Token *vocabulary_place(Vocabulary *vocabulary, int64_t id, Error *error) {
    if (id < 0 || id >= LIMIT_TOKENS) {
        error_set_as(error, ERROR_DAMAGED,
                     "a token has the id %lld, outside the limit of %s tokens", (long long)id,
                     number_grouped(LIMIT_TOKENS).text);
        return NULL;
    }
    while (vocabulary->tokens.count <= id)
        vec_push(&vocabulary->tokens, {0});
    return &vocabulary->tokens.items[id];
}

static bool has_source(const ModelPart *part) {
    return part->vocabulary;
}

const ModelPart *vocabulary_part(const Model *model, const char *path) {
    return model_part_around(model, path, has_source);
}

bool vocabulary_may_exist(const ModelPart *part) {
    return part->vocabulary && !part->vocabulary->failure;
}

int64_t vocabulary_download(const Model *model, const ModelPart *part) {
    if (!vocabulary_may_exist(part) || vocabulary_if_read(part) || !part->vocabulary->download)
        return 0;
    return part->vocabulary->download(part->vocabulary, model);
}

const Vocabulary *vocabulary_if_read(const ModelPart *part) {
    return part->vocabulary ? part->vocabulary->vocabulary : NULL;
}

/* Of tokens with one text, a tokenizer gives an added one first, and a fallback byte last. */
static int precedence(const Token *token) {
    if (token->is_added)
        return 2;
    return token->is_byte ? 0 : 1;
}

static void index_tokens(Vocabulary *vocabulary) {
    const Token *tokens = vocabulary->tokens.items;
    map_reserve(&vocabulary->ids, vocabulary_count(vocabulary));
    for (int id = 0; id < vocabulary_count(vocabulary); id++) {
        if (!tokens[id].text)
            continue;
        int *holder = map_entry(&vocabulary->ids, 0, tokens[id].text, tokens[id].length);
        if (*holder == NONE || precedence(&tokens[id]) > precedence(&tokens[*holder]))
            *holder = id;
    }
}

static int count_learned(const Vocabulary *vocabulary) {
    int count = vocabulary_count(vocabulary);
    for (; count; count--) {
        const Token *token = vocabulary_token(vocabulary, count - 1);
        if (token && !token->is_added && !token->is_filler)
            break;
    }
    return count;
}

/* Threads that ask at once each read, and the first to end wins: none waits for another's
 * download, which it could not cancel. */
const Vocabulary *vocabulary_of(const Model *model, const ModelPart *part, Error *error) {
    VocabularySource *source = part->vocabulary;
    if (!source) {
        error_set_as(error, ERROR_MISSING, "%s: it has no tokenizer", model->source);
        return NULL;
    }
    if (source->vocabulary)
        return source->vocabulary;
    if (source->failure) {
        *error = *source->failure;
        return NULL;
    }
    Vocabulary *fresh = mem_new(Vocabulary);
    if (source->read(source, model, fresh, error)) {
        index_tokens(fresh);
        fresh->learned = count_learned(fresh);
        if (!atomic_compare_exchange_strong(&source->vocabulary, &(Vocabulary *){NULL}, fresh))
            free_vocabulary(fresh);
        return source->vocabulary;
    }
    free_vocabulary(fresh);
    if (error->kind == ERROR_MISSING || error->kind == ERROR_DAMAGED) {
        Error *kept = mem_new(Error);
        *kept = *error;
        if (!atomic_compare_exchange_strong(&source->failure, &(Error *){NULL}, kept))
            free(kept);
    }
    return NULL;
}

const Token *vocabulary_token(const Vocabulary *vocabulary, int64_t id) {
    if (!vocabulary || id < 0 || id >= vocabulary_count(vocabulary))
        return NULL;
    const Token *token = &vocabulary->tokens.items[id];
    return token->text ? token : NULL;
}

bool vocabulary_add_label(Text *text, const Vocabulary *vocabulary, int64_t id) {
    const Token *token = vocabulary_token(vocabulary, id);
    if (!token)
        return false;
    /* The byte <0x41> must not look like the token "A". */
    if (map_find(&vocabulary->ids, 0, token->text, token->length) == id)
        quoted_add(text, token->text, token->length);
    else
        quoted_add(text, token->piece, strlen(token->piece));
    return true;
}

int vocabulary_lookup(const Vocabulary *vocabulary, const char *text, size_t length) {
    int id = map_find(&vocabulary->ids, 0, text, length);
    return id == NONE ? vocabulary_lookup_piece(vocabulary, text, length) : id;
}

/* This is asked a few times at most, so pieces have no index. */
int vocabulary_lookup_piece(const Vocabulary *vocabulary, const char *piece, size_t length) {
    int found = NONE;
    for (int id = 0; id < vocabulary_count(vocabulary); id++) {
        const Token *token = vocabulary_token(vocabulary, id);
        if (!token || strlen(token->piece) != length || memcmp(token->piece, piece, length) != 0)
            continue;
        if (found == NONE || token->is_added)
            found = id;
    }
    return found;
}
