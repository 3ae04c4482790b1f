#include "model/meta.h"

#include "base/limits.h"
#include "base/number.h"

/* In JSON, the first key of a group that has a type name. */
#define CLASS_KEY "__class__"

Meta *meta_add(Arena *arena, Meta *parent, const char *key, MetaKind kind, const char *text) {
    Meta *meta = arena_new(arena, Meta);
    meta->key = arena_string_or_null(arena, key);
    meta->text = arena_string_or_null(arena, text);
    meta->kind = kind;
    if (parent->last)
        parent->last->next = meta;
    else
        parent->first = meta;
    parent->last = meta;
    parent->count++;
    return meta;
}

Meta *meta_add_int(Arena *arena, Meta *parent, const char *key, int64_t number) {
    char digits[24];
    snprintf(digits, sizeof digits, "%lld", (long long)number);
    return meta_add(arena, parent, key, META_NUMBER, digits);
}

Meta *meta_add_real(Arena *arena, Meta *parent, const char *key, double number, bool single) {
    return meta_add(arena, parent, key, META_NUMBER, number_shortest(number, single).text);
}

static Meta *add_json(Arena *arena, Meta *parent, const char *key, const cJSON *json, int depth) {
    if (cJSON_IsString(json))
        return meta_add(arena, parent, key, META_TEXT, json->valuestring);
    if (cJSON_IsNumber(json))
        return meta_add_real(arena, parent, key, json->valuedouble, false);
    if (cJSON_IsBool(json))
        return meta_add(arena, parent, key, META_BOOL, cJSON_IsTrue(json) ? "true" : "false");
    if (!cJSON_IsObject(json) && !cJSON_IsArray(json))
        return meta_add(arena, parent, key, META_NULL, "null");
    if (depth == LIMIT_NESTING)
        return meta_add(arena, parent, key, META_TEXT,
                        arena_printf(arena, "(nested past the limit of %d levels)", LIMIT_NESTING));
    const cJSON *first = json->child;
    bool typed = cJSON_IsString(first) && text_equal(first->string, CLASS_KEY);
    Meta *meta = meta_add(arena, parent, key, cJSON_IsArray(json) ? META_LIST : META_GROUP,
                          typed ? first->valuestring : NULL);
    for (const cJSON *item = typed ? first->next : first; item; item = item->next)
        add_json(arena, meta, item->string, item, depth + 1);
    return meta;
}

Meta *meta_add_json(Arena *arena, Meta *parent, const char *key, const cJSON *json) {
    return add_json(arena, parent, key, json, 0);
}

Meta *meta_group(Arena *arena, Meta *parent, const char *key) {
    for (Meta *child = parent->first; child; child = child->next)
        if (child->kind == META_GROUP && text_equal(child->key, key))
            return child;
    return meta_add(arena, parent, key, META_GROUP, NULL);
}

const Meta *meta_find(const Meta *group, const char *key) {
    for (const Meta *child = group ? group->first : NULL; child; child = child->next)
        if (text_equal(child->key, key))
            return child;
    return NULL;
}

const char *meta_text(const Meta *group, const char *key) {
    const Meta *meta = meta_find(group, key);
    return meta && meta->kind >= META_TEXT && meta->kind != META_NULL ? meta->text : NULL;
}

int64_t meta_int(const Meta *group, const char *key, int64_t otherwise) {
    const char *text = meta_text(group, key);
    int64_t number;
    return text && text_to_int(text, &number) ? number : otherwise;
}

const Meta *meta_read(const Meta *meta, int64_t most, Arena *arena, Error *error) {
    if (!meta->source)
        return meta;
    Meta *list = arena_new(arena, Meta);
    *list = (Meta){.key = meta->key, .text = meta->text, .kind = meta->kind};
    if (!meta->source->read(meta->source, MIN(most, meta->count), arena, list, error))
        return NULL;
    list->count = meta->count;
    return list;
}

static cJSON *leaf_to_json(const Meta *meta) {
    if (meta->kind == META_NULL)
        return cJSON_CreateNull();
    if (meta->kind == META_BOOL)
        return cJSON_CreateBool(text_equal(meta->text, "true"));
    if (meta->kind != META_NUMBER)
        return cJSON_CreateString(meta->text);
    const char *magnitude = meta->text[0] == '-' ? meta->text + 1 : meta->text;
    bool finite = text_is_digit(*magnitude);
    return finite ? cJSON_CreateRaw(meta->text) : json_new_real(strtod(meta->text, NULL), false);
}

/* Of a list or a group that has been read. */
static cJSON *children_to_json(const Meta *meta, Error *error) {
    bool is_list = meta->kind == META_LIST;
    cJSON *json = is_list ? cJSON_CreateArray() : cJSON_CreateObject();
    if (meta->kind == META_GROUP && meta->text && !meta_find(meta, CLASS_KEY))
        json_add_text(json, CLASS_KEY, meta->text);
    for (const Meta *child = meta->first; child; child = child->next) {
        cJSON *item = meta_to_json(child, error);
        if (!item) {
            cJSON_Delete(json);
            return NULL;
        }
        if (is_list)
            cJSON_AddItemToArray(json, item);
        else
            cJSON_AddItemToObject(json, child->key ? child->key : "", item);
    }
    return json;
}

cJSON *meta_to_json(const Meta *meta, Error *error) {
    if (meta->kind >= META_TEXT)
        return leaf_to_json(meta);
    Arena scratch = {0};
    const Meta *whole = meta_read(meta, INT64_MAX, &scratch, error);
    cJSON *json = whole ? children_to_json(whole, error) : NULL;
    arena_free(&scratch);
    return json;
}
