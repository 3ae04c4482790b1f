#include "formats/orbax/remarks.h"

#include "formats/orbax/names.h"

#define SHARDINGS "_sharding"

enum { SCOPE_SHARDING, SCOPE_KEY };

/* The file names every device for each array, so that of a large job is not worth its read. */
enum { MOST_SHARDING_BYTES = 2 << 20, LONGEST_REMARK = 200 };

static void remember(Remarks *remarks, int scope, const char *key, const char *text) {
    if (strlen(text) > LONGEST_REMARK)
        return;
    *map_entry(&remarks->by_key, scope, key, strlen(key)) = remarks->texts.count;
    vec_push(&remarks->texts, arena_string(&remarks->arena, text));
}

static const char *recall(const Remarks *remarks, int scope, const char *key) {
    int index = map_find(&remarks->by_key, scope, key, strlen(key));
    return index == NONE ? NULL : remarks->texts.items[index];
}

static const cJSON *first_in(const cJSON *container) {
    return container ? container->child : NULL;
}

static void read_keys(Remarks *remarks) {
    const Tree *tree = remarks->tree;
    remarks->has_keys = true;
    const cJSON *json = folder_read_json(remarks->load, tree->folder, (FolderListing){0},
                                         "array_metadatas/process_0", &remarks->arena);
    for (const cJSON *item = first_in(json_get(json, "array_metadatas")); item; item = item->next) {
        const cJSON *array = json_get(item, "array_metadata");
        const char *kind = json_string(json_get(array, "ext_metadata"), "random_key_impl");
        if (kind && json_string(array, "param_name"))
            remember(remarks, SCOPE_KEY, json_string(array, "param_name"), kind);
    }
}

const char *remarks_key_kind(Remarks *remarks, const char *key, const Array *array) {
    if (array->dtype != DTYPE(U32))
        return NULL;
    if (!remarks->has_keys)
        read_keys(remarks);
    return recall(remarks, SCOPE_KEY, key);
}

/* The variety for URLs. */
static const char *decode_base64(Arena *arena, const char *text) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    char *decoded = arena_alloc(arena, strlen(text) + 1, 1);
    char *end = decoded;
    unsigned bits = 0;
    int held = 0;
    for (const char *digit; *text && (digit = strchr(digits, *text)); text++) {
        bits = (bits & 0xff) << 6 | (unsigned)(digit - digits);
        held += 6;
        if (held >= 8) {
            held -= 8;
            *end++ = (char)(bits >> held);
        }
    }
    return decoded;
}

/* As Python writes a tuple of a PartitionSpec. */
static void add_axes(Text *text, const cJSON *axes) {
    if (cJSON_IsString(axes)) {
        text_addf(text, "'%s'", axes->valuestring);
    } else if (!cJSON_IsArray(axes)) {
        text_add(text, "None");
    } else {
        text_add(text, "(");
        for (const cJSON *axis = axes->child; axis; axis = axis->next) {
            add_axes(text, axis);
            text_add(text, axis->next ? ", " : "");
        }
        text_add(text, ")");
    }
}

static void describe_sharding(Text *text, const cJSON *sharding) {
    text_add(text, "P");
    add_axes(text, json_get(sharding, "partition_spec"));
    const cJSON *size = first_in(json_get(sharding, "shape"));
    const cJSON *name = first_in(json_get(sharding, "axis_names"));
    const char *before = " over ";
    for (int64_t devices; name && json_to_int(size, &devices);
         size = size->next, name = name->next) {
        if (devices == 1 || !cJSON_IsString(name))
            continue;
        text_addf(text, "%s%s=%lld", before, name->valuestring, (long long)devices);
        before = ", ";
    }
}

static void read_shardings(Remarks *remarks) {
    const Tree *tree = remarks->tree;
    remarks->has_shardings = true;
    const FolderEntry *entry = listing_find(tree->listing, SHARDINGS);
    if (!entry || entry->size > MOST_SHARDING_BYTES)
        return;
    Arena *arena = &remarks->arena;
    const cJSON *json =
        folder_read_json(remarks->load, tree->folder, tree->listing, SHARDINGS, arena);
    Text text = {0};
    for (const cJSON *item = first_in(json); item && item->string; item = item->next) {
        const char *inner = cJSON_IsString(item) ? item->valuestring : "";
        const cJSON *sharding = json_parse(arena, inner, strlen(inner), &(Error){0});
        if (!first_in(json_get(sharding, "partition_spec")))
            continue;
        text_clear(&text);
        describe_sharding(&text, sharding);
        remember(remarks, SCOPE_SHARDING, decode_base64(arena, item->string), text.data);
    }
    text_free(&text);
}

void remarks_add(Remarks *remarks, const char *key, int64_t chunks, const Array *array,
                 Text *note) {
    if (chunks > 1 && !remarks->has_shardings)
        read_shardings(remarks);
    const char *sharding = chunks > 1 ? recall(remarks, SCOPE_SHARDING, key) : NULL;
    const char *kind = remarks_key_kind(remarks, key, array);
    if (sharding)
        text_addf(note, "%ssharded as %s", note->length ? "; " : "", sharding);
    if (kind)
        text_addf(note, "%sthe data of a PRNG key (%s)", note->length ? "; " : "", kind);
}

void remarks_free(Remarks *remarks) {
    map_free(&remarks->by_key);
    vec_free(&remarks->texts);
    arena_free(&remarks->arena);
}
