#include "io/remote/s3/listing.h"

#include "base/limits.h"
#include "base/number.h"
#include "io/remote/s3/xml.h"
#include "io/remote/url.h"

enum { FULL_PAGE_KEYS = 1000 };

static const char *page_url(Arena *arena, const S3Query *query, const char *token) {
    const char *from = "";
    if (token)
        from = arena_printf(arena, "continuation-token=%s&", url_escape(arena, token, ""));
    return arena_printf(arena, "?%s%sencoding-type=url&list-type=2&max-keys=%d&prefix=%s", from,
                        query->is_deep ? "" : "delimiter=%2F&",
                        MIN(query->most_keys, FULL_PAGE_KEYS - 1) + 1,
                        url_escape(arena, query->prefix, ""));
}

typedef struct {
    const char *token; /* of the next page */
    int pages;
    int64_t bytes;
} Paging;

static bool read_page(Bucket *bucket, Arena *arena, const S3Query *query, Paging *paging,
                      HostEntries *keys, Error *error) {
    if (paging->pages++ == LIMIT_S3_PAGES || paging->bytes > LIMIT_S3_LISTING_BYTES)
        return fail(
            error,
            "%s: its listing is over the limit of %s pages or %s bytes; name a folder or a file in it",
            query->name, number_grouped(LIMIT_S3_PAGES).text,
            number_grouped(LIMIT_S3_LISTING_BYTES).text);
    HttpRequest request = {.url = page_url(arena, query, paging->token),
                           .name = query->name,
                           .most_bytes = LIMIT_S3_PAGE_BYTES};
    HttpReply reply = {0};
    const char *asked = paging->token;
    bool ok = bucket_fetch(bucket, &request, &reply, error) &&
              (reply.status == 200 || bucket_fail(bucket, &request, &reply, error));
    if (ok && !s3_read_page(arena, text_string(&reply.body), reply.body.length, keys,
                            &paging->token, error))
        ok = fail_in(error, "%s", query->name);
    paging->bytes += (int64_t)reply.body.length;
    http_reply_free(&reply);
    if (ok && asked && text_equal(asked, paging->token))
        return fail(error,
                    "%s: the server repeats a page of its listing; name the file of the weights",
                    query->name);
    return ok;
}

static int by_key(const void *a, const void *b) {
    return strcmp(((const HostEntry *)a)->entry.name, ((const HostEntry *)b)->entry.name);
}

void s3_keys_sort(S3Keys *keys) {
    if (keys->keys.items)
        qsort(keys->keys.items, keys->keys.count, sizeof *keys->keys.items, by_key);
}

bool s3_list(Bucket *bucket, Arena *arena, S3Query query, S3Keys *keys, Error *error) {
    *keys = (S3Keys){0};
    Paging paging = {0};
    do {
        if (!read_page(bucket, arena, &query, &paging, &keys->keys, error)) {
            vec_free(&keys->keys);
            return false;
        }
    } while (paging.token && keys->keys.count <= query.most_keys &&
             paging.pages != query.most_pages);
    keys->is_whole = !paging.token;
    s3_keys_sort(keys);
    return true;
}

/* The first that does not sort before `key`. */
static int first_from(const S3Keys *keys, const char *key) {
    int low = 0;
    int high = keys->keys.count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (strcmp(keys->keys.items[middle].entry.name, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool starts_at(const S3Keys *keys, int at, const char *prefix) {
    return at < keys->keys.count && text_starts(keys->keys.items[at].entry.name, prefix);
}

const HostEntry *s3_keys_find(const S3Keys *keys, const char *key) {
    int at = first_from(keys, key);
    bool is_there = at < keys->keys.count && text_equal(keys->keys.items[at].entry.name, key);
    return is_there ? &keys->keys.items[at] : NULL;
}

bool s3_keys_have_prefix(const S3Keys *keys, const char *prefix) {
    return starts_at(keys, first_from(keys, prefix), prefix);
}

/* A key may end with a slash, or have two in a row. */
static bool is_name(const char *name, size_t length) {
    return length > 2 || strspn(name, ".") < length;
}

void s3_keys_add_folder(const S3Keys *keys, Arena *arena, const char *prefix, HostEntries *found) {
    Map numbers = {0};
    for (int at = first_from(keys, prefix); starts_at(keys, at, prefix); at++) {
        HostEntry object = keys->keys.items[at];
        const char *name = object.entry.name + strlen(prefix);
        size_t length = strcspn(name, "/");
        if (!is_name(name, length))
            continue;
        int *number = map_entry(&numbers, 0, name, length);
        if (*number == NONE) {
            *number = found->count;
            object.entry.name = arena_substring(arena, name, length);
            object.version = arena_string_or_null(arena, object.version);
            if (name[length])
                object = (HostEntry){.entry = {object.entry.name, .kind = ENTRY_FOLDER}};
            vec_push(found, object);
        }
        /* Some tools mark a folder with an empty object of its name. */
        HostEntry *known = &found->items[*number];
        if (name[length] && !known->entry.size) {
            known->entry.kind = ENTRY_FOLDER;
            known->entry.modified = MAX(known->entry.modified, keys->keys.items[at].entry.modified);
            known->version = NULL;
        }
    }
    map_free(&numbers);
}
