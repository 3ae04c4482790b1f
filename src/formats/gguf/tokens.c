/* The tokenizer in a GGUF file's keys. */
#include "formats/gguf/reading.h"
#include "formats/tokenizer.h"

#define KEY(name) "tokenizer.ggml." name

enum { TYPE_UNKNOWN = 2, TYPE_CONTROL, TYPE_USER_DEFINED, TYPE_UNUSED, TYPE_BYTE };

typedef struct {
    VocabularySource source;
    const Meta *keys;
    const char *file;
} GgufTokens;

static Spelling spelling_of(const char *model) {
    static const char *const with_metaspace[] = {"llama", "t5", "gemma4", NULL};
    if (text_equal(model, "gpt2"))
        return SPELLING_BYTE_LEVEL;
    if (text_equal(model, "bert"))
        return SPELLING_WORD_STARTS;
    return text_index(model, with_metaspace) == NONE ? SPELLING_PLAIN : SPELLING_METASPACE;
}

static void set_type(Token *token, const Meta *stated) {
    int64_t type = 0;
    if (stated && stated->kind == META_NUMBER)
        text_to_int(stated->text, &type);
    token->is_special = type == TYPE_UNKNOWN || type == TYPE_CONTROL;
    token->is_added = token->is_special || type == TYPE_USER_DEFINED;
    token->is_filler = type == TYPE_UNUSED;
    token->is_byte = type == TYPE_BYTE;
}

static bool put_tokens(const Meta *keys, Vocabulary *vocabulary, Arena *scratch, Error *error) {
    const Meta *pieces = meta_read(meta_find(keys, KEY("tokens")), LIMIT_TOKENS, scratch, error);
    const Meta *types = meta_find(keys, KEY("token_type"));
    if (!pieces || (types && !(types = meta_read(types, LIMIT_TOKENS, scratch, error))))
        return false;
    const Meta *type = types ? types->first : NULL;
    for (const Meta *piece = pieces->first; piece; piece = piece->next) {
        if (piece->kind != META_TEXT)
            return fail_damaged(error, KEY("tokens") " is no list of strings");
        Token *token = vocabulary_place(vocabulary, vocabulary_count(vocabulary), error);
        if (!token)
            return false;
        token->piece = arena_string(&vocabulary->arena, piece->text);
        set_type(token, type);
        type = type ? type->next : NULL;
    }
    return true;
}

static void claim(const Meta *keys, Vocabulary *vocabulary, const char *key, TokenUse use) {
    int64_t id = meta_int(keys, key, NONE);
    if (id >= 0 && id != UINT32_MAX) /* which is how older files write -1 */
        vec_push(&vocabulary->claims, {key, use, NULL, id});
}

static bool read_tokens(const VocabularySource *source, const Model *model, Vocabulary *vocabulary,
                        Error *error) {
    (void)model;
    const GgufTokens *own = (const GgufTokens *)source;
    Arena scratch = {0};
    bool ok = put_tokens(own->keys, vocabulary, &scratch, error);
    arena_free(&scratch);
    if (!ok)
        return fail_in(error, "%s", own->file);
    tokenizer_spell(vocabulary, spelling_of(meta_text(own->keys, KEY("model"))));
    vocabulary->file = own->file;
    vocabulary->chat_template = meta_text(own->keys, "tokenizer.chat_template");
    claim(own->keys, vocabulary, KEY("bos_token_id"), USE_BEGIN);
    claim(own->keys, vocabulary, KEY("eos_token_id"), USE_END);
    claim(own->keys, vocabulary, KEY("eot_token_id"), USE_END);
    claim(own->keys, vocabulary, KEY("padding_token_id"), USE_PADDING);
    return true;
}

void gguf_offer_tokens(const Load *load, const Meta *keys) {
    const Meta *pieces = meta_find(keys, KEY("tokens"));
    if (!pieces || pieces->kind != META_LIST || !pieces->count)
        return;
    GgufTokens *tokens = arena_new(&load->model->arena, GgufTokens);
    tokens->source.read = read_tokens;
    tokens->keys = keys;
    tokens->file = load->bytes->name;
    vocabulary_offer(load->model, load->part, &tokens->source);
}
