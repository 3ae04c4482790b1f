#include "io/remote/hub/tree.h"

#include "base/limits.h"
#include "base/number.h"
#include "io/path.h"

#include <limits.h>

/* A listing and a description call the same things differently. */
typedef struct {
    const char *path, *git_hash, *large_hash;
} Keys;

static const Keys listing_keys = {"path", "oid", "oid"};
static const Keys sibling_keys = {"rfilename", "blobId", "sha256"};

bool hub_is_hash(const char *text, size_t digits) {
    return text && strlen(text) == digits && strspn(text, "0123456789abcdef") == digits;
}

static HubNode *new_node(HubTree *tree, const char *name, bool is_folder) {
    HubNode *node = arena_new(&tree->arena, HubNode);
    *node =
        (HubNode){.name = name, .number = tree->nodes.count, .is_folder = is_folder, .size = NONE};
    vec_push(&tree->nodes, node);
    return node;
}

void hub_tree_init(HubTree *tree) {
    *tree = (HubTree){0};
    new_node(tree, "", true);
}

void hub_tree_free(HubTree *tree) {
    vec_free(&tree->nodes);
    map_free(&tree->by_name);
    arena_free(&tree->arena);
}

static HubNode *find_child(const HubTree *tree, const HubNode *folder, const char *name,
                           size_t length) {
    int number = map_find(&tree->by_name, folder->number, name, length);
    return number == NONE ? NULL : tree->nodes.items[number];
}

HubNode *hub_tree_find(const HubTree *tree, const char *path, bool *is_exact) {
    HubNode *node = tree->nodes.items[0];
    for (; *path; path += strspn(path, "/")) {
        size_t length = strcspn(path, "/");
        HubNode *child = find_child(tree, node, path, length);
        if (!child)
            break;
        node = child;
        path += length;
    }
    *is_exact = !*path;
    return node;
}

static HubNode *add_child(HubTree *tree, HubNode *folder, const char *name, size_t length,
                          bool is_folder, Error *error) {
    if (tree->nodes.count > LIMIT_HUB_ENTRIES)
        return fail_null(error, "over the limit of %s files and folders; name a folder in it",
                         number_grouped(LIMIT_HUB_ENTRIES).text);
    HubNode *child = new_node(tree, arena_substring(&tree->arena, name, length), is_folder);
    *map_entry(&tree->by_name, folder->number, child->name, length) = child->number;
    child->next = folder->first;
    folder->first = child;
    return child;
}

static bool fail_listing(Error *error, const char *what) {
    return fail_damaged(error, "the Hub's list of files is damaged: %s", what);
}

/* With the folders above it. */
static HubNode *add_path(HubTree *tree, const char *path, bool is_folder, Error *error) {
    HubNode *node = tree->nodes.items[0];
    for (; *path; path += strspn(path, "/")) {
        size_t length = strcspn(path, "/");
        bool must_be_folder = is_folder || path[length];
        HubNode *child = find_child(tree, node, path, length);
        node = child ? child : add_child(tree, node, path, length, must_be_folder, error);
        if (!node)
            return NULL;
        if (node->is_folder != must_be_folder) {
            fail_listing(error, "one name is both a file and a folder");
            return NULL;
        }
        path += length;
    }
    return node;
}

/* A path also names a file of the download cache. */
static bool is_plain_path(const char *path) {
    return path && strlen(path) <= PATH_MAX && path_stays_inside(path) && !text_ends(path, "/") &&
           !text_starts(path, "./") && !strstr(path, "/./") &&
           !text_equal(text_after_last(path, '/'), ".");
}

static bool add_row(HubTree *tree, const cJSON *row, const Keys *keys, Error *error) {
    const char *path = json_string(row, keys->path);
    bool is_folder = text_equal(json_string(row, "type"), "directory");
    int64_t size = json_int(row, "size", NONE);
    if (!is_plain_path(path))
        return fail_listing(error, "an entry has no path inside the repository");
    if (!is_folder && size < 0)
        return fail_listing(error, "a file has no size");
    HubNode *node = add_path(tree, path, is_folder, error);
    if (!node || is_folder || node->size != NONE) /* what was handed out stays as it is */
        return node;
    const cJSON *large = json_get(row, "lfs");
    node->size = size;
    node->is_large = cJSON_IsObject(large);
    const char *hash =
        node->is_large ? json_string(large, keys->large_hash) : json_string(row, keys->git_hash);
    if (hub_is_hash(hash, node->is_large ? SHA256_DIGITS : GIT_HASH_DIGITS))
        node->hash = arena_string(&tree->arena, hash);
    return true;
}

static bool add_rows(HubTree *tree, const cJSON *rows, const Keys *keys, Error *error) {
    for (const cJSON *row = rows->child; row; row = row->next)
        if (!add_row(tree, row, keys, error))
            return false;
    return true;
}

bool hub_tree_add_page(HubTree *tree, const cJSON *rows, Error *error) {
    if (!cJSON_IsArray(rows))
        return fail_listing(error, "it is no JSON array");
    return add_rows(tree, rows, &listing_keys, error);
}

bool hub_tree_set_listed(HubTree *tree, const char *folder, bool is_deep, Error *error) {
    HubNode *top = add_path(tree, folder, true, error);
    if (!top)
        return false;
    VEC(HubNode *) waiting = {0};
    vec_push(&waiting, top);
    while (waiting.count) {
        HubNode *node = waiting.items[--waiting.count];
        node->is_listed = true;
        for (HubNode *child = node->first; child && is_deep; child = child->next)
            if (child->is_folder)
                vec_push(&waiting, child);
    }
    vec_free(&waiting);
    return true;
}

/* The Hub cuts long ones short without saying so, and a mirror may leave the sizes out. */
static bool are_complete(const cJSON *siblings) {
    enum { MOST_TRUSTED = 1000 };
    if (!cJSON_IsArray(siblings) || !siblings->child)
        return false;
    int count = 0;
    for (const cJSON *row = siblings->child; row; row = row->next)
        if (++count == MOST_TRUSTED || json_int(row, "size", NONE) < 0)
            return false;
    return true;
}

bool hub_tree_add_siblings(HubTree *tree, const cJSON *siblings, Error *error) {
    if (!are_complete(siblings))
        return true;
    return add_rows(tree, siblings, &sibling_keys, error) &&
           hub_tree_set_listed(tree, "", true, error);
}
