/* Metadata: an ordered tree of keys and values. Values are kept as text, with every digit. */
#pragma once

#include "io/json.h"

typedef enum { META_GROUP, META_LIST, META_TEXT, META_NUMBER, META_BOOL, META_NULL } MetaKind;

typedef struct Meta Meta;

/* Reads a large list on demand. Sources embed this as their first member. */
typedef struct MetaSource {
    /* Adds the first `count` items to `list`, with memory from `arena`. Any thread may call it. */
    bool (*read)(const struct MetaSource *source, int64_t count, Arena *arena, Meta *list,
                 Error *error);
} MetaSource;

struct Meta {
    const char *key;  /* NULL in a list */
    const char *text; /* a leaf's value; for a group or list, an optional type name */
    MetaKind kind;
    int64_t count; /* of children, also while they are unread */
    Meta *first, *last, *next;
    const MetaSource *source; /* set when the children are read on demand */
};

/* Each copies its strings and appends to `parent`. Nest no deeper than LIMIT_NESTING. */
Meta *meta_add(Arena *arena, Meta *parent, const char *key, MetaKind kind, const char *text);
Meta *meta_add_int(Arena *arena, Meta *parent, const char *key, int64_t number);
Meta *meta_add_real(Arena *arena, Meta *parent, const char *key, double number, bool single);
Meta *meta_add_json(Arena *arena, Meta *parent, const char *key, const cJSON *json);

/* The group `key` of `parent`, made if it is not there. */
Meta *meta_group(Arena *arena, Meta *parent, const char *key);

/* These take NULL and find nothing in it. */
const Meta *meta_find(const Meta *group, const char *key);
const char *meta_text(const Meta *group, const char *key); /* of any leaf but null */
int64_t meta_int(const Meta *group, const char *key, int64_t otherwise);

/* `meta` itself, or for an unread list a copy in `arena` that has up to `most` of its items. */
const Meta *meta_read(const Meta *meta, int64_t most, Arena *arena, Error *error);

/* Reads on-demand lists whole. A group's type name becomes its key "__class__", which
 * meta_add_json reads back. NULL on failure. */
cJSON *meta_to_json(const Meta *meta, Error *error);
