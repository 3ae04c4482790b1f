#include "formats/orbax/tree.h"

#include "base/number.h"
#include "formats/orbax/names.h"
#include "formats/strings.h"
#include "io/json_scan.h"

#define NNX_ENDING ".value"

static LeafKind kind_of(const cJSON *value) {
    static const char *const arrays[] = {"jax.Array", "np.ndarray", NULL};
    const char *type = json_string(value, "value_type");
    bool is_array = text_index(type, arrays) != NONE;
    bool is_scalar = text_equal(type, "scalar");
    if (cJSON_IsTrue(json_get(value, "skip_deserialize")))
        return is_array || is_scalar ? LEAF_AGGREGATED : LEAF_EMPTY;
    if (is_scalar)
        return LEAF_SCALAR;
    if (text_equal(type, "string"))
        return LEAF_STRING;
    return is_array ? LEAF_ARRAY : LEAF_CUSTOM;
}

static void join_keys(const cJSON *keys, Text *joined) {
    text_clear(joined);
    for (const cJSON *item = cJSON_IsArray(keys) ? keys->child : NULL; item; item = item->next) {
        if (item != keys->child)
            text_add(joined, ".");
        if (json_string(item, "key"))
            text_add(joined, json_string(item, "key"));
        else
            text_add_int(joined, json_int(item, "key", 0));
    }
}

static void scan_leaves(Tree *tree, JsonScan *scan, Arena *arena) {
    Arena scratch = {0};
    Text key = {0};
    if (!json_scan_object(scan))
        json_scan_refuse(scan);
    for (int64_t i = 0; tree->leaves.count <= LIMIT_TENSORS && json_scan_member(scan, i, &key);
         i++) {
        ArenaLevel level = arena_level(&scratch);
        const cJSON *leaf = json_scan_tree(scan, &scratch);
        join_keys(json_get(leaf, "key_metadata"), &key);
        const char *name = arena_string(arena, text_string(&key));
        LeafKind kind = kind_of(json_get(leaf, "value_metadata"));
        vec_push(&tree->leaves, {name, name, kind});
        tree->has_aggregate |= kind == LEAF_AGGREGATED;
        arena_rewind(&scratch, level);
    }
    text_free(&key);
    arena_free(&scratch);
}

static bool read_list(Tree *tree, Bytes *bytes, Arena *arena, Error *error) {
    JsonScan scan;
    Text key = {0};
    bool has_list = false;
    json_scan_start(&scan, bytes, 0, bytes->size);
    if (!json_scan_object(&scan))
        json_scan_refuse(&scan);
    for (int64_t i = 0; json_scan_member(&scan, i, &key); i++) {
        if (text_is(&key, "tree_metadata")) {
            scan_leaves(tree, &scan, arena);
            has_list = true;
        } else if (text_is(&key, "use_zarr3")) {
            tree->zarr_version = cJSON_IsTrue(json_scan_tree(&scan, arena)) ? 3 : 2;
        } else if (text_is(&key, "store_array_data_equal_to_fill_value")) {
            tree->has_all_chunks |= cJSON_IsTrue(json_scan_tree(&scan, arena));
        } else if (text_is(&key, "custom_metadata")) {
            tree->custom = json_scan_tree(&scan, arena);
        } else {
            json_scan_skip(&scan);
        }
    }
    text_free(&key);
    bool is_whole = json_scan_end(&scan, error);
    if (tree->leaves.count > LIMIT_TENSORS)
        return fail(error, "over the limit of %s tensors", number_grouped(LIMIT_TENSORS).text);
    return is_whole && (has_list || fail_damaged(error, "it has no tree_metadata"));
}

/* A zarr array is called as its folder is, and those of a group by their way down. */
static const char *path_of_found(const Tree *tree, const char *key, Arena *arena) {
    char *path = arena_string(arena, *key ? key : text_after_last(tree->folder, '/'));
    if (!*key && text_ends(path, ".zarr"))
        *strrchr(path, '.') = '\0';
    if (!tree->shelf->databases.count)
        strings_replace(path, '/', '.');
    return *path && *path != '.' ? path : "array";
}

static bool find_leaves(Tree *tree, const Load *load, Arena *arena, Error *error) {
    if (listing_find(tree->listing, "array_metadatas")) /* what writes this stores every chunk */
        tree->has_all_chunks = true;
    const FolderEntry *aggregate = listing_find(tree->listing, AGGREGATE_FILE);
    tree->has_aggregate = aggregate && aggregate->kind == ENTRY_FILE;
    Messages keys = {0};
    Map seen = {0}; /* each process has the headers */
    bool ok = shelf_list_arrays(tree->shelf, load, arena, &keys, error);
    for (int i = 0; ok && i < keys.count; i++) {
        const char *key = keys.items[i];
        if (map_get(&seen, key) == NONE)
            vec_push(&tree->leaves, {key, path_of_found(tree, key, arena), LEAF_ARRAY});
        *map_at(&seen, key) = i;
    }
    map_free(&seen);
    vec_free(&keys);
    return ok && (tree->leaves.count || fail_damaged(error, "no arrays are in %s", tree->folder));
}

static bool has_start(const Tree *tree, int index, const char *key, size_t length) {
    return index >= 0 && index < tree->leaves.count &&
           strncmp(tree->leaves.items[index].key, key, length) == 0;
}

/* NNX saves a variable as a node whose only leaf is `value`. The program knows it without that. */
static void name_variables(Tree *tree, Arena *arena) {
    for (int i = 0; i < tree->leaves.count; i++) {
        Leaf *leaf = &tree->leaves.items[i];
        if (!text_ends(leaf->path, NNX_ENDING) || !text_equal(leaf->path, leaf->key))
            continue;
        size_t length = strlen(leaf->key) - strlen(NNX_ENDING);
        if (length && !has_start(tree, i - 1, leaf->key, length + 1) &&
            !has_start(tree, i + 1, leaf->key, length + 1))
            leaf->path = arena_substring(arena, leaf->key, length);
    }
}

bool tree_read(Tree *tree, const Load *load, Shelving *shelving, Arena *arena, Error *error) {
    tree->file = load->file;
    tree->zarr_version = 2;
    tree->has_all_chunks = tree->is_unfinished;
    tree->is_listed = folder_has(load, tree->folder, tree->listing, TREE_FILE);
    if (tree->is_listed) {
        const char *path = path_join(arena, tree->folder, TREE_FILE);
        Load list;
        if (!load_open_beside(load, path, &list, error) ||
            !json_check_size(list.bytes->size, error) || !read_list(tree, list.bytes, arena, error))
            return fail_in(error, "%s", path);
        tree->file = list.file;
    }
    tree->shelf = shelf_open(load, shelving, tree->folder, tree->listing, error);
    if (!tree->shelf || (!tree->is_listed && !find_leaves(tree, load, arena, error)))
        return false;
    name_variables(tree, arena);
    return true;
}
