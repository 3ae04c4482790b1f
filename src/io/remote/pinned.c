#include "io/remote/pinned.h"

enum { FIRST_BYTES = 128 << 10 };

HttpRequest pinned_first_range(HttpRequest request) {
    request.offset = 0;
    request.size = FIRST_BYTES;
    return request;
}

static bool is_date(const char *version) {
    return text_ends(version, " GMT");
}

/* A weak ETag may stay when the bytes change, and If-Match never accepts one. */
static const char *version_in(const HttpReply *reply) {
    const char *etag = http_header(reply, "ETag");
    if (etag && *etag && !text_starts(etag, "W/"))
        return etag;
    const char *modified = http_header(reply, "Last-Modified");
    return modified && is_date(modified) ? modified : NULL;
}

static bool has_bytes(const HttpReply *reply) {
    return reply->status == 200 || reply->status == 206;
}

static int64_t size_in(const HttpReply *reply) {
    return reply->status == 206 ? reply->whole_size : (int64_t)reply->body.length;
}

bool pinned_read_entry(Arena *arena, const HttpReply *reply, HostEntry *found) {
    *found = (HostEntry){.entry.kind = ENTRY_FILE};
    if (reply->status == 416) /* only an empty file has no first byte */
        return true;
    if (!has_bytes(reply) || size_in(reply) < 0)
        return false;
    found->entry.size = size_in(reply);
    found->version = arena_string_or_null(arena, version_in(reply));
    found->head = arena_substring(arena, text_string(&reply->body), reply->body.length);
    found->head_size = (int64_t)reply->body.length;
    return true;
}

bool pinned_is_optional(const char *path) {
    return text_ends(path, "config.json") || text_ends(path, "map.json") ||
           text_ends(path, "/model_index.json");
}

HttpRequest pinned_range(Arena *arena, HttpRequest request, const HostEntry *file, int64_t offset,
                         int64_t size) {
    request.offset = offset;
    request.size = size;
    if (file->version) {
        const char *condition = is_date(file->version) ? "If-Unmodified-Since" : "If-Match";
        const char **headers = arena_array(arena, const char *, 2);
        headers[0] = arena_printf(arena, "%s: %s", condition, file->version);
        request.headers = headers;
    }
    return request;
}

bool pinned_is_answer(const HttpReply *reply) {
    int status = reply->status;
    return has_bytes(reply) || status == 404 || status == 410 || status == 412 || status == 416;
}

/* Some servers leave the quotes out of a listing, and a cache may make an ETag weak. */
static bool same_version(const char *a, const char *b) {
    a += text_starts(a, "W/") ? 2 : 0;
    a += strspn(a, "\"");
    b += strspn(b, "\"");
    size_t length = strcspn(a, "\"");
    return length == strcspn(b, "\"") && strncmp(a, b, length) == 0;
}

/* Many servers ignore a condition, and an older file passes If-Unmodified-Since. */
static bool is_of_version(const HttpReply *reply, const HostEntry *file) {
    if (!has_bytes(reply) || size_in(reply) != file->entry.size)
        return false;
    if (!file->version)
        return true;
    const char *version = http_header(reply, is_date(file->version) ? "Last-Modified" : "ETag");
    return !version || same_version(version, file->version);
}

bool pinned_take(const HttpRequest *request, const HttpReply *reply, const HostEntry *file,
                 void *out, Error *error) {
    if (!is_of_version(reply, file) || (int64_t)reply->body.length != request->size)
        return fail_as(
            error, ERROR_CHANGED,
            "%s: was changed or removed on the server after it was opened; open it again",
            request->name);
    memcpy(out, reply->body.data, request->size);
    return true;
}
