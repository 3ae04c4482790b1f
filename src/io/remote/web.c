/* Any HTTP server that has ranges. A file's neighbours are asked for with its query and password.
 */
#include "io/remote/pinned.h"
#include "io/remote/url.h"
#include "io/remote/usual_names.h"

#include <ctype.h>
#include <pthread.h>
#include <strings.h>

/* Where a file's URL redirects to. */
typedef struct {
    char *url;    /* or NULL */
    int refusals; /* in a row: some servers sign each target for one range only */
} Target;

enum { MOST_REFUSALS = 2 };

typedef struct {
    Host host;
    const char *origin;
    const char *start; /* the origin with its user and password */
    const char *path;  /* as it was given, with its escapes */
    const char *query; /* with its "?", or "" */
    bool names_folder;

    pthread_mutex_t lock; /* of the rest */
    Arena arena;
    Map target_numbers; /* by path */
    VEC(Target) targets;
} Web;

/* How much of an escaped text makes this many bytes. */
static size_t escaped_length(const char *text, size_t bytes) {
    size_t at = 0;
    for (; bytes && text[at]; bytes--) {
        bool is_escape = text[at] == '%' && isxdigit((unsigned char)text[at + 1]) &&
                         isxdigit((unsigned char)text[at + 2]);
        at += is_escape ? 3 : 1;
    }
    return at;
}

/* What `path` shares with the source is spelled as it was there: a signature may cover that. */
static const char *url_of(const Web *web, Arena *arena, const char *path) {
    const char *root = web->host.root;
    if (text_equal(path, root))
        return arena_printf(arena, "%s%s%s", web->start, web->path, web->query);
    size_t start = strlen(web->origin);
    if (!text_starts(path, web->origin) || path[start] != '/')
        return NULL;
    size_t shared = start;
    for (size_t i = start; root[i] && root[i] == path[i]; i++)
        if (root[i] == '/')
            shared = i + 1;
    if (text_starts(path, root) && path[strlen(root)] == '/')
        shared = strlen(root);
    return arena_printf(arena, "%s%.*s%s%s", web->start,
                        (int)escaped_length(web->path, shared - start), web->path,
                        url_escape(arena, path + shared, "/"), web->query);
}

/* With the lock held. */
static Target *target_of(Web *web, const char *path) {
    int number = map_get(&web->target_numbers, path);
    if (number == NONE) {
        number = web->targets.count;
        *map_at(&web->target_numbers, arena_string(&web->arena, path)) = number;
        vec_push(&web->targets, {0});
    }
    return &web->targets.items[number];
}

static void keep_target(Web *web, const HttpRequest *request, const HttpReply *reply) {
    if (!reply->url || text_equal(reply->url, request->url))
        return;
    pthread_mutex_lock(&web->lock);
    Target *target = target_of(web, request->name);
    free(target->url);
    target->url = mem_string(reply->url);
    pthread_mutex_unlock(&web->lock);
}

static const char *kept_target(Web *web, Arena *arena, const char *path) {
    pthread_mutex_lock(&web->lock);
    const Target *target = target_of(web, path);
    bool is_usable = target->url && target->refusals < MOST_REFUSALS;
    const char *url = is_usable ? arena_string(arena, target->url) : NULL;
    pthread_mutex_unlock(&web->lock);
    return url;
}

static void rate_target(Web *web, const char *path, const char *url, bool has_served) {
    pthread_mutex_lock(&web->lock);
    Target *target = target_of(web, path);
    if (has_served) {
        target->refusals = 0;
    } else if (text_equal(target->url, url)) {
        target->refusals++;
        free(target->url);
        target->url = NULL;
    }
    pthread_mutex_unlock(&web->lock);
}

static bool is_page(const HttpReply *reply) {
    const char *type = http_header(reply, "Content-Type");
    const char *body = text_string(&reply->body);
    return reply->status < 300 && type && strncasecmp(type, "text/html", 9) == 0 &&
           body[strspn(body, " \t\r\n")] == '<';
}

/* Only what is in a folder shows that it is one. */
static bool is_folder(Web *web, const char *path, const HttpReply *reply) {
    bool may_be = text_equal(path, web->host.root) && !path_has_extension(path) &&
                  (reply->status == 403 || reply->status == 404 || is_page(reply));
    if (!may_be)
        return false;
    Arena arena = {0};
    HostEntries found = {0};
    usual_names_list(&web->host, &arena, path, &found, &(Error){0}, &(Error){0});
    bool has_files = found.count;
    vec_free(&found);
    arena_free(&arena);
    return has_files;
}

static bool refuse(const Web *web, const HttpRequest *request, const HttpReply *reply,
                   Error *error) {
    const char *path = request->name;
    if (reply->status == 401)
        return fail_as(
            error, ERROR_DENIED, "%s: %s", path,
            !text_equal(web->start, web->origin)
                ? "the server refuses this user and password (HTTP 401); check them"
                : "the server wants a login (HTTP 401); write USER:PASSWORD@ before its name");
    if (reply->status == 403 && *web->query)
        return fail_as(error, ERROR_DENIED, "%s: access is denied (HTTP 403); %s", path,
                       text_equal(path, web->host.root)
                           ? "if the URL is signed, it may have expired: get a new one"
                           : "the URL may be signed for one file only, or have expired");
    bool may_be_folder = text_equal(path, web->host.root) && !path_has_extension(path);
    if (reply->status == 403 && may_be_folder)
        return fail_as(
            error, ERROR_DENIED,
            "%s: access is denied (HTTP 403); if it is a folder, name the file of its weights, or else check the credentials",
            path);
    if (reply->status == 404 && may_be_folder)
        return fail_as(
            error, ERROR_MISSING,
            "%s: no such file (HTTP 404); if it is a folder, name the file of its weights, since HTTP cannot list it",
            path);
    if (reply->status == 206)
        return fail(error, "%s: the server does not tell its size; download it first", path);
    return http_fail(request, reply, error);
}

static bool is_large_binary(const HostEntry *file) {
    return file->entry.size > file->head_size && memchr(file->head, '\0', file->head_size);
}

static bool read_entry(Web *web, Arena *arena, const HttpRequest *request, const HttpReply *reply,
                       HostEntry *found, Error *error) {
    const char *path = request->name;
    if (is_folder(web, path, reply)) {
        *found = (HostEntry){.entry.kind = ENTRY_FOLDER};
        return true;
    }
    if (is_page(reply))
        return fail_as(
            error, ERROR_MISSING, "%s: a web page, not a file; %s", path,
            path_has_extension(path)
                ? "use the link that downloads the file"
                : "if it lists a folder, name the file of the weights, or else use the link that downloads it");
    bool is_optional = pinned_is_optional(path) && !text_equal(path, web->host.root);
    if (!pinned_read_entry(arena, reply, found)) {
        refuse(web, request, reply, error);
        if (is_optional && reply->status >= 400 && reply->status <= 403)
            error->kind = ERROR_MISSING;
        return false;
    }
    /* Some links end in a name that the server ignores, and each config would be the weights. */
    if (is_optional && is_large_binary(found))
        return fail_as(error, ERROR_MISSING, "%s: the server sends another file for it", path);
    keep_target(web, request, reply);
    return true;
}

static bool stat_path(Host *host, Arena *arena, const char *path, HostEntry *found, Error *error) {
    Web *web = (Web *)host;
    if (web->names_folder && text_equal(path, host->root)) {
        *found = (HostEntry){.entry.kind = ENTRY_FOLDER};
        return true;
    }
    const char *url = url_of(web, arena, path);
    if (!url)
        return fail_as(error, ERROR_MISSING, "%s: not a file of %s", path, web->origin);
    HttpRequest request = pinned_first_range((HttpRequest){.url = url, .name = path});
    HttpReply reply = {0};
    bool ok = http_fetch(&request, &reply, error) &&
              read_entry(web, arena, &request, &reply, found, error);
    http_reply_free(&reply);
    return ok;
}

static bool list_folder(Host *host, Arena *arena, const char *folder, int most, HostEntries *found,
                        Error *error) {
    (void)most;
    Error refusal = {0};
    if (!usual_names_list(host, arena, folder, found, &refusal, error))
        return false;
    if (found->count || !text_equal(folder, host->root))
        return true;
    if (refusal.kind == ERROR_DENIED) {
        *error = refusal;
        return false;
    }
    return fail_as(
        error, ERROR_MISSING,
        "%s: no usual name, such as model.safetensors, is in this folder, and HTTP cannot list it; name the file of the weights",
        folder);
}

/* False if the file has no target, or that has expired. */
static bool fetch_from_target(Web *web, Arena *arena, HttpRequest request, HttpReply *reply) {
    request.url = kept_target(web, arena, request.name);
    if (!request.url)
        return false;
    Error error;
    bool is_answered = http_fetch(&request, reply, &error);
    bool has_served = is_answered && reply->status < 300;
    if (is_answered || error.kind != ERROR_CANCELLED)
        rate_target(web, request.name, request.url, has_served);
    if (!has_served)
        http_reply_free(reply);
    return has_served;
}

static bool fetch_from_source(Web *web, const HttpRequest *request, HttpReply *reply,
                              Error *error) {
    *reply = (HttpReply){0};
    if (!http_fetch(request, reply, error))
        return false;
    if (!pinned_is_answer(reply))
        return refuse(web, request, reply, error);
    keep_target(web, request, reply);
    return true;
}

static bool fetch_range(Host *host, const char *path, const HostEntry *file, int64_t offset,
                        int64_t size, void *out, Error *error) {
    Web *web = (Web *)host;
    Arena arena = {0};
    HttpRequest request = {.url = url_of(web, &arena, path), .name = path};
    request = pinned_range(&arena, request, file, offset, size);
    HttpReply reply = {0};
    bool ok = fetch_from_target(web, &arena, request, &reply) ||
              fetch_from_source(web, &request, &reply, error);
    ok = ok && pinned_take(&request, &reply, file, out, error);
    http_reply_free(&reply);
    arena_free(&arena);
    return ok;
}

static void free_web(Host *host) {
    Web *web = (Web *)host;
    for (int i = 0; i < web->targets.count; i++)
        free(web->targets.items[i].url);
    vec_free(&web->targets);
    map_free(&web->target_numbers);
    arena_free(&web->arena);
    pthread_mutex_destroy(&web->lock);
    free(web);
}

static bool read_source(Web *web, const char *source) {
    Arena *arena = &web->arena;
    if (!url_parse(arena, source, &(Url){0}))
        return false;
    const char *login = strstr(source, "://") + strlen("://");
    const char *path = login + strcspn(login, "/?#");
    const char *query = path + strcspn(path, "?#");
    web->start = arena_substring(arena, source, path - source);
    web->origin = url_without_secrets(arena, web->start);
    web->path = arena_substring(arena, path, query - path);
    web->query = arena_substring(arena, query, strcspn(query, "#"));
    char *plain = url_unescape(arena, web->path);
    if (!plain)
        return false;
    web->names_folder = !*plain || text_ends(plain, "/");
    while (text_ends(plain, "/"))
        plain[strlen(plain) - 1] = '\0';
    web->host.root = arena_printf(arena, "%s%s", web->origin, plain);
    return true;
}

Host *web_host_new(const char *source, Error *error) {
    static const HostOps ops = {
        .stat = stat_path, .list = list_folder, .fetch = fetch_range, .free = free_web};
    Web *web = mem_new(Web);
    web->host = (Host){.ops = &ops, .lists_only_some = true};
    pthread_mutex_init(&web->lock, NULL);
    if (!read_source(web, source)) {
        error_set(error, "%s: not a valid URL; write https://HOST/PATH",
                  url_without_secrets(&web->arena, source));
        free_web(&web->host);
        return NULL;
    }
    /* The query may choose the file, and an ETag tells apart only the versions of one. */
    web->host.server = arena_printf(&web->arena, "%s %016llx", web->origin,
                                    (unsigned long long)hash_string(0, web->query));
    return &web->host;
}
