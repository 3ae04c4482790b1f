/* s3://BUCKET/KEY, where a folder is all keys that start with its name and a slash. */
#include "io/remote/pinned.h"
#include "io/remote/s3/listing.h"
#include "io/remote/together.h"
#include "io/remote/url.h"

#include <stdatomic.h>

/* All keys under the source are listed at once, unless there are more than this. Otherwise each
 * folder costs a round trip. */
enum { TREE_PAGES = 8, TREE_KEYS = TREE_PAGES * 1000 };

typedef struct {
    Arena arena;
    S3Keys keys;
} Tree;

typedef struct {
    Host host;
    Arena arena;
    Bucket bucket;
    const char *start;  /* "s3://BUCKET" */
    const char *prefix; /* of the keys under the source */
    bool names_folder;
    _Atomic(Tree *) tree; /* NULL until it is listed; it never changes then */
} S3;

/* NULL for a path outside the bucket. */
static const char *key_of(const S3 *s3, const char *path) {
    const char *rest = path_below(path, s3->start);
    return rest && *rest ? rest + 1 : rest;
}

static const char *prefix_of(Arena *arena, const char *key) {
    return *key && !text_ends(key, "/") ? arena_printf(arena, "%s/", key) : key;
}

static HttpRequest request_for(Arena *arena, const char *path, const char *key) {
    return (HttpRequest){.url = arena_printf(arena, "/%s", url_escape(arena, key, "/")),
                         .name = path};
}

static bool fail_missing(const char *path, Error *error) {
    return fail_as(error, ERROR_MISSING, "%s: no such file or folder in the bucket; check the name",
                   path);
}

static void free_tree(Tree *tree) {
    if (!tree)
        return;
    vec_free(&tree->keys.keys);
    arena_free(&tree->arena);
    free(tree);
}

/* No lock is held while it waits, so that each thread can be cancelled. The first to finish wins.
 */
static const S3Keys *list_tree(S3 *s3, Error *error) {
    if (s3->tree)
        return &s3->tree->keys;
    Tree *tree = mem_new(Tree);
    S3Query query = {s3->host.root, s3->prefix, true, TREE_KEYS, TREE_PAGES};
    bool ok = s3_list(&s3->bucket, &tree->arena, query, &tree->keys, error);
    if (!ok || !atomic_compare_exchange_strong(&s3->tree, &(Tree *){NULL}, tree))
        free_tree(tree);
    return ok ? &s3->tree->keys : NULL;
}

/* All keys under the source, if they are known and this is one of them; or NULL. */
static const S3Keys *whole_tree(const S3 *s3, const char *key) {
    const Tree *tree = s3->tree;
    return tree && tree->keys.is_whole && text_starts(key, s3->prefix) ? &tree->keys : NULL;
}

static bool stat_object(S3 *s3, Arena *arena, const char *path, const char *key, HostEntry *found,
                        Error *error) {
    HttpRequest request = pinned_first_range(request_for(arena, path, key));
    HttpReply reply = {0};
    bool ok = bucket_fetch(&s3->bucket, &request, &reply, error) &&
              (pinned_read_entry(arena, &reply, found) ||
               bucket_fail(&s3->bucket, &request, &reply, error));
    http_reply_free(&reply);
    return ok;
}

static bool found_folder(HostEntry *found) {
    *found = (HostEntry){.entry.kind = ENTRY_FOLDER};
    return true;
}

/* The source may be an object or a folder, and both are asked at once. */
typedef struct {
    S3 *s3;
    Arena *arena;
    HostEntry object;
    bool is_object;
    const S3Keys *tree;
    Error object_error, tree_error;
} RootQuestion;

static void ask_about_root(void *context, int number) {
    RootQuestion *question = context;
    S3 *s3 = question->s3;
    if (number == 0) {
        question->tree = list_tree(s3, &question->tree_error);
        return;
    }
    const char *key = key_of(s3, s3->host.root);
    question->is_object = stat_object(s3, question->arena, s3->host.root, key, &question->object,
                                      &question->object_error);
}

static bool stat_root(S3 *s3, Arena *arena, HostEntry *found, Error *error) {
    RootQuestion question = {s3, arena, .object_error.kind = ERROR_MISSING};
    together(s3->names_folder ? 1 : 2, ask_about_root, &question);
    const S3Keys *tree = question.tree;
    bool is_folder = tree && (tree->keys.count || !tree->is_whole || !*s3->prefix);
    if (question.is_object && (question.object.entry.size || !is_folder)) {
        *found = question.object;
        return true;
    }
    if (is_folder)
        return found_folder(found);
    ErrorKind kind = question.object_error.kind;
    bool looks_like_folder = s3->names_folder || !path_has_extension(s3->host.root);
    bool may_be_folder = !tree && (looks_like_folder || question.tree_error.kind == ERROR_OTHER);
    if (may_be_folder && (kind == ERROR_MISSING || kind == ERROR_DENIED))
        *error = question.tree_error;
    else if (kind == ERROR_MISSING)
        fail_missing(s3->host.root, error);
    else
        *error = question.object_error;
    return false;
}

static bool stat_in_tree(const S3Keys *tree, Arena *arena, const char *path, const char *key,
                         HostEntry *found, Error *error) {
    const HostEntry *object = s3_keys_find(tree, key);
    if ((!object || !object->entry.size) && s3_keys_have_prefix(tree, prefix_of(arena, key)))
        return found_folder(found);
    if (!object)
        return fail_missing(path, error);
    *found = *object;
    found->entry.name = NULL;
    found->version = arena_string_or_null(arena, object->version);
    return true;
}

/* Without the right to list, there are no folders. */
static bool stat_prefix(S3 *s3, Arena *arena, const char *path, const char *key, HostEntry *found,
                        Error *error) {
    S3Keys keys;
    S3Query query = {path, prefix_of(arena, key), .is_deep = true, .most_keys = 0};
    if (!s3_list(&s3->bucket, arena, query, &keys, error))
        return error->kind == ERROR_DENIED && fail_missing(path, error);
    bool has_keys = keys.keys.count;
    vec_free(&keys.keys);
    return has_keys ? found_folder(found) : fail_missing(path, error);
}

static bool stat_path(Host *host, Arena *arena, const char *path, HostEntry *found, Error *error) {
    S3 *s3 = (S3 *)host;
    if (text_equal(path, host->root))
        return stat_root(s3, arena, found, error);
    const char *key = key_of(s3, path);
    if (!key)
        return fail_missing(path, error);
    if (!*key)
        return found_folder(found);
    const S3Keys *tree = whole_tree(s3, key);
    if (tree)
        return stat_in_tree(tree, arena, path, key, found, error);
    if (stat_object(s3, arena, path, key, found, error))
        return true;
    if (error->kind == ERROR_DENIED && pinned_is_optional(path))
        error->kind = ERROR_MISSING;
    bool may_be_folder = error->kind == ERROR_MISSING && !path_has_extension(path);
    return may_be_folder && stat_prefix(s3, arena, path, key, found, error);
}

static bool list_folder(Host *host, Arena *arena, const char *folder, int most, HostEntries *found,
                        Error *error) {
    S3 *s3 = (S3 *)host;
    const char *key = key_of(s3, folder);
    if (!key)
        return fail_missing(folder, error);
    const char *prefix = prefix_of(arena, key);
    if (text_equal(prefix, s3->prefix) && !list_tree(s3, error))
        return false;
    const S3Keys *tree = whole_tree(s3, prefix);
    if (tree) {
        s3_keys_add_folder(tree, arena, prefix, found);
        return true;
    }
    Arena scratch = {0};
    S3Keys keys;
    S3Query query = {folder, prefix, .most_keys = most};
    bool ok = s3_list(&s3->bucket, &scratch, query, &keys, error);
    int first = found->count;
    s3_keys_add_folder(&keys, arena, prefix, found);
    /* Some keys make no entry, and a part of a folder must not pass for all of it. */
    if (ok && !keys.is_whole && found->count - first <= most)
        ok = fail(error, "%s: over the limit of %d entries that are looked at", folder, most);
    vec_free(&keys.keys);
    arena_free(&scratch);
    return ok;
}

static bool fetch_range(Host *host, const char *path, const HostEntry *file, int64_t offset,
                        int64_t size, void *out, Error *error) {
    S3 *s3 = (S3 *)host;
    Arena arena = {0};
    HttpRequest request = request_for(&arena, path, key_of(s3, path));
    request = pinned_range(&arena, request, file, offset, size);
    HttpReply reply = {0};
    bool ok = bucket_fetch(&s3->bucket, &request, &reply, error) &&
              (pinned_is_answer(&reply) || bucket_fail(&s3->bucket, &request, &reply, error)) &&
              pinned_take(&request, &reply, file, out, error);
    http_reply_free(&reply);
    arena_free(&arena);
    return ok;
}

static void free_s3(Host *host) {
    S3 *s3 = (S3 *)host;
    free_tree(s3->tree);
    bucket_free(&s3->bucket);
    arena_free(&s3->arena);
    free(s3);
}

static bool read_source(S3 *s3, const char *source, Error *error) {
    Arena *arena = &s3->arena;
    const char *name = source + strlen("s3://");
    size_t length =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    /* The source is not repeated, since it may have a key in it. */
    if (strspn(name, ".") >= length || (name[length] && name[length] != '/'))
        return fail(
            error,
            "no bucket's name follows s3://; write s3://BUCKET/KEY, and put any key in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    char *root = arena_printf(arena, "s3://%s", name);
    s3->names_folder = !name[length] || text_ends(root, "/");
    while (text_ends(root, "/"))
        root[strlen(root) - 1] = '\0';
    s3->host.root = root;
    s3->start = arena_printf(arena, "s3://%.*s", (int)length, name);
    s3->prefix = prefix_of(arena, key_of(s3, root));
    return true;
}

Host *s3_host_new(const char *source, Error *error) {
    static const HostOps ops = {
        .stat = stat_path, .list = list_folder, .fetch = fetch_range, .free = free_s3};
    S3 *s3 = mem_new(S3);
    AwsSettings settings;
    if (!read_source(s3, source, error) || !aws_read_settings(&s3->arena, &settings, error)) {
        arena_free(&s3->arena);
        free(s3);
        return NULL;
    }
    bucket_init(&s3->bucket, s3->start + strlen("s3://"), &settings);
    s3->host.ops = &ops;
    s3->host.server = bucket_url(&s3->arena, &settings, s3->bucket.name, settings.region);
    return &s3->host;
}
