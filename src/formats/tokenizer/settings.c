/* The small files beside a tokenizer: more added tokens, and what each says of the special ones. */
#include "base/limits.h"
#include "formats/tokenizer/reading.h"

typedef struct {
    Vocabulary *vocabulary;
    const char *file;
} Settings;

static const char *keep(const Settings *settings, const char *text) {
    return arena_string(&settings->vocabulary->arena, text);
}

static void claim(const Settings *settings, TokenUse use, const char *piece, int64_t id) {
    vec_push(&settings->vocabulary->claims,
             {settings->file, use, piece ? keep(settings, piece) : NULL, id});
}

/* A token is its text, or an object that has it. */
static const char *content_of(const cJSON *token) {
    return cJSON_IsString(token) ? token->valuestring : json_string(token, "content");
}

/* transformers adds those that the file of tokens lacks. */
static bool add_token(const Settings *settings, int64_t id, const char *piece, bool is_special,
                      Error *error) {
    Token *token = vocabulary_place(settings->vocabulary, id, error);
    if (!token)
        return false;
    if (!token->piece)
        token->piece = keep(settings, piece);
    if (!text_equal(token->piece, piece)) {
        claim(settings, USE_ADDED, piece, id);
        return true;
    }
    token->is_added = true;
    token->is_special |= is_special;
    return true;
}

static bool read_special_tokens(const Settings *settings, const cJSON *json, Error *error) {
    (void)error;
    for (TokenUse use = 0; use < USE_ADDED; use++) {
        const char *piece = content_of(json_get(json, token_uses[use].key));
        if (piece && *piece)
            claim(settings, use, piece, NONE);
    }
    return true;
}

static const cJSON *first_member(const cJSON *object) {
    return cJSON_IsObject(object) ? object->child : NULL;
}

static bool read_tokenizer_config(const Settings *settings, const cJSON *json, Error *error) {
    const cJSON *added = json_get(json, "added_tokens_decoder");
    for (const cJSON *item = first_member(added); item; item = item->next) {
        int64_t id;
        if (!content_of(item) || !text_to_int(item->string, &id))
            continue;
        bool is_special = cJSON_IsTrue(json_get(item, "special"));
        if (!add_token(settings, id, content_of(item), is_special, error))
            return false;
    }
    const char *template = json_string(json, "chat_template");
    if (template)
        settings->vocabulary->chat_template = keep(settings, template);
    return read_special_tokens(settings, json, error);
}

static bool read_added_tokens(const Settings *settings, const cJSON *json, Error *error) {
    for (const cJSON *item = first_member(json); item; item = item->next) {
        int64_t id;
        if (json_to_int(item, &id) && !add_token(settings, id, item->string, false, error))
            return false;
    }
    return true;
}

static bool read_generation_config(const Settings *settings, const cJSON *json, Error *error) {
    (void)error;
    for (TokenUse use = 0; use < USE_ADDED; use++) {
        const cJSON *ids = json_get(json, token_uses[use].id_key);
        int64_t id;
        if (json_to_int(ids, &id) && id >= 0)
            claim(settings, use, NULL, id);
        for (const cJSON *item = cJSON_IsArray(ids) ? ids->child : NULL; item; item = item->next)
            if (json_to_int(item, &id) && id >= 0)
                claim(settings, use, NULL, id);
    }
    return true;
}

static const struct {
    const char *name;
    bool (*read)(const Settings *settings, const cJSON *json, Error *error); /* NULL: a template */
} files[] = {
    {"tokenizer_config.json", read_tokenizer_config},
    {"special_tokens_map.json", read_special_tokens},
    {"added_tokens.json", read_added_tokens},
    {"generation_config.json", read_generation_config},
    {"chat_template.jinja", NULL},
};

static const char *path_of(Store *store, const char *folder, int file) {
    return path_join(store->arena, folder, files[file].name);
}

void tokenizer_expect_settings(Store *store, const char *folder) {
    for (int i = 0; i < COUNT_OF(files); i++)
        store_expect(store, path_of(store, folder, i), 0, LIMIT_HEADER_BYTES);
}

int64_t tokenizer_download_of_settings(Store *store, const char *folder) {
    for (int i = 0; i < COUNT_OF(files); i++)
        store_expect(store, path_of(store, folder, i), 0, 0);
    int64_t size = 0;
    for (int i = 0; i < COUNT_OF(files); i++) {
        FolderEntry entry;
        if (store_stat(store, path_of(store, folder, i), &entry, &(Error){0}))
            size = capped_add(size, entry.size);
    }
    return size;
}

static bool read_template(const Settings *settings, Bytes *bytes, Error *error) {
    char *template = bytes_load(bytes, 0, bytes->size, error);
    if (!template)
        return false;
    settings->vocabulary->chat_template = keep(settings, template);
    free(template);
    return true;
}

static bool read_file(Vocabulary *vocabulary, int file, Bytes *bytes, Error *error) {
    Settings settings = {vocabulary, files[file].name};
    if (bytes->size > LIMIT_HEADER_BYTES)
        return fail_damaged(error, "over the limit of %d MB", LIMIT_HEADER_BYTES / 1000000);
    if (!files[file].read)
        return read_template(&settings, bytes, error);
    Arena scratch = {0};
    const cJSON *json = json_read(&scratch, bytes, 0, bytes->size, error);
    bool ok = json && files[file].read(&settings, json, error);
    arena_free(&scratch);
    return ok;
}

bool tokenizer_read_settings(Store *store, const char *folder, Vocabulary *vocabulary,
                             Error *error) {
    for (int i = 0; i < COUNT_OF(files); i++) {
        const char *path = path_of(store, folder, i);
        Bytes *bytes = store_open(store, path, error);
        if (bytes ? read_file(vocabulary, i, bytes, error) : is_absent(store, error))
            continue;
        error_prefix(error, "%s", path);
        if (error->kind != ERROR_DAMAGED && error->kind != ERROR_DENIED)
            return false;
        vec_push(&vocabulary->problems, arena_string(&vocabulary->arena, error->text));
    }
    return true;
}
