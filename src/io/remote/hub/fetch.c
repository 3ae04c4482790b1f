/* Fetches ranges of a file. The Hub answers for a large file with a signed URL on another server.
 * That URL serves only the range that was asked for, if one was; so it is asked for without. */
#include "io/remote/hub/hub.h"
#include "io/remote/url.h"

/* Where a file is fetched from. Its strings last as long as the tree. */
typedef struct {
    const char *url;
    int number;     /* of the times that the Hub was asked */
    bool is_signed; /* it is on another server, and may expire */
} Place;

typedef struct HubLink {
    Turn turn;
    Place place;
    const char *etag; /* of the first bytes that came from that place, or NULL */
} HubLink;

typedef struct {
    Hub *hub;
    Arena arena;
    const char *path;
    const char *url; /* on the Hub */
    const HubNode *file;
    HubLink *link;
} Fetch;

/* Without W/ and quotes. NULL if there is none. */
static const char *read_etag(Arena *arena, const HttpReply *reply, const char *header) {
    const char *etag = http_header(reply, header);
    if (!etag)
        return NULL;
    if (text_starts(etag, "W/"))
        etag += strlen("W/");
    etag += strspn(etag, "\"");
    return arena_substring(arena, etag, strcspn(etag, "\""));
}

static bool fail_changed(const Fetch *fetch, Error *error) {
    return fail_as(error, ERROR_CHANGED,
                   "%s: the server has another version of it than the one that was opened; open "
                   "it again",
                   fetch->path);
}

/* The Hub keeps to the commit that it is asked for, but a mirror may have only the newest. */
static bool is_of_commit(const Fetch *fetch, const HttpReply *reply) {
    const char *commit = http_header(reply, "X-Repo-Commit");
    return !commit || text_equal(commit, fetch->hub->commit);
}

static bool is_of_content(Fetch *fetch, const HttpReply *reply) {
    const char *hash = read_etag(&fetch->arena, reply, "X-Linked-Etag");
    return !fetch->file->hash || !hub_is_hash(hash, SHA256_DIGITS) ||
           text_equal(hash, fetch->file->hash);
}

static bool names_the_file(const HttpReply *redirect) {
    return http_header(redirect, "X-Linked-Etag");
}

static bool read_location(Fetch *fetch, const HttpRequest *request, const HttpReply *reply,
                          const char **url, Error *error) {
    const char *location = http_header(reply, "Location");
    bool is_redirect = reply->status / 100 == 3 && location;
    if (!is_redirect && reply->status != 200)
        return hub_refuse(fetch->hub, request, reply, error);
    if (!is_of_commit(fetch, reply) || !is_of_content(fetch, reply))
        return fail_changed(fetch, error);
    *url = hub_follow(fetch->hub, &fetch->arena, reply, is_redirect ? location : "");
    return *url || fail(error, "%s: the Hub sends for it to an address that is not %s", fetch->path,
                        url_is_secure(reply->url) ? "https" : "http or https");
}

static bool resolve(Fetch *fetch, const char **url, Error *error) {
    HttpRequest request = hub_request(fetch->hub, fetch->url, fetch->path);
    request.is_head = true;
    request.stops_at = names_the_file;
    HttpReply reply;
    bool ok =
        http_fetch(&request, &reply, error) && read_location(fetch, &request, &reply, url, error);
    http_reply_free(&reply);
    return ok;
}

/* With the lock held, and the link's turn. */
static bool renew(Fetch *fetch, Error *error) {
    Hub *hub = fetch->hub;
    HubLink *link = fetch->link;
    const char *url = NULL;
    uv_mutex_unlock(&hub->lock);
    bool ok = resolve(fetch, &url, error);
    bool is_signed = ok && !text_equal(url, fetch->url);
    uv_mutex_lock(&hub->lock);
    if (!ok)
        return false;
    link->place = (Place){arena_string(&hub->tree.arena, url), link->place.number + 1, is_signed};
    link->etag = NULL;
    return true;
}

/* Gives a later place than `place`. `is_fresh` tells whether this call has asked for it. */
static bool find_place(Fetch *fetch, Place *place, bool *is_fresh, Error *error) {
    Hub *hub = fetch->hub;
    HubLink *link = fetch->link;
    uv_mutex_lock(&hub->lock);
    *is_fresh = false;
    bool ok = link->place.number != place->number;
    if (!ok && hub_wait_for_turn(hub, &link->turn, error)) {
        *is_fresh = link->place.number == place->number;
        ok = !*is_fresh || renew(fetch, error);
        hub_end_turn(hub, &link->turn, ok ? NULL : error);
    }
    *place = link->place;
    uv_mutex_unlock(&hub->lock);
    return ok;
}

static bool keeps_etag(Fetch *fetch, Place place, const HttpReply *reply) {
    const char *etag = read_etag(&fetch->arena, reply, "ETag");
    HubLink *link = fetch->link;
    uv_mutex_lock(&fetch->hub->lock);
    bool can_tell = etag && place.number == link->place.number;
    if (can_tell && !link->etag)
        link->etag = arena_string(&fetch->hub->tree.arena, etag);
    bool is_same = !can_tell || text_equal(etag, link->etag);
    uv_mutex_unlock(&fetch->hub->lock);
    return is_same;
}

static bool take_range(Fetch *fetch, Place place, const HttpRequest *request,
                       const HttpReply *reply, void *out, Error *error) {
    if (reply->status == 416)
        return fail_changed(fetch, error);
    if (reply->status != 200 && reply->status != 206)
        return hub_refuse(fetch->hub, request, reply, error);
    bool has_size = reply->whole_size == NONE || reply->whole_size == fetch->file->size;
    if (!has_size || (int64_t)reply->body.length != request->size || !is_of_commit(fetch, reply) ||
        !keeps_etag(fetch, place, reply))
        return fail_changed(fetch, error);
    memcpy(out, reply->body.data, reply->body.length);
    return true;
}

/* Servers differ in their status for a signature that is too old. */
static bool may_have_expired(int status) {
    return status == 400 || status == 401 || status == 403 || status == 404 || status == 410;
}

/* `refusal` gets the status with which a signed URL was turned down, or else 0. */
static bool fetch_from(Fetch *fetch, Place place, int64_t offset, int64_t size, void *out,
                       int *refusal, Error *error) {
    HttpRequest request = hub_request(fetch->hub, place.url, fetch->path);
    request.offset = offset;
    request.size = size;
    request.stall_seconds = fetch->hub->settings.fetch_seconds;
    HttpReply reply;
    bool ok = http_fetch(&request, &reply, error);
    *refusal = ok && place.is_signed && may_have_expired(reply.status) ? reply.status : 0;
    ok = ok && !*refusal && take_range(fetch, place, &request, &reply, out, error);
    http_reply_free(&reply);
    return ok;
}

/* A URL that another thread renewed may have aged too. So it gives up only when it has renewed one
 * itself after a refusal, and that is refused as well. */
static bool fetch_resolved(Fetch *fetch, int64_t offset, int64_t size, void *out, Error *error) {
    enum { MOST_TRIES = 8 };
    Place place = {0};
    int refusal = 0;
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        bool is_fresh;
        if (!find_place(fetch, &place, &is_fresh, error))
            return false;
        if (fetch_from(fetch, place, offset, size, out, &refusal, error))
            return true;
        if (!refusal)
            return false;
        if (is_fresh && tries)
            break;
    }
    return fail_as(
        error, ERROR_DENIED,
        "%s: the Hub's file server refuses it (%d), also at a new address; check that no "
        "proxy or firewall blocks that server",
        fetch->path, refusal);
}

bool hub_fetch(Hub *hub, const char *path, const char *inside, HubNode *file, int64_t offset,
               int64_t size, void *out, Error *error) {
    Fetch fetch = {.hub = hub, .path = path, .file = file};
    fetch.url = arena_printf(&fetch.arena, "%s/resolve/%s/%s", hub->page, hub->commit,
                             url_escape(&fetch.arena, inside, "/"));
    uv_mutex_lock(&hub->lock);
    if (!file->link)
        file->link = arena_new(&hub->tree.arena, HubLink);
    fetch.link = file->link;
    uv_mutex_unlock(&hub->lock);
    /* A small file is mostly read once and whole, so it is not worth asking where it is. */
    bool is_direct = !file->is_large && size == file->size;
    bool ok = is_direct ? fetch_from(&fetch, (Place){.url = fetch.url}, offset, size, out,
                                     &(int){0}, error)
                        : fetch_resolved(&fetch, offset, size, out, error);
    arena_free(&fetch.arena);
    return ok;
}
