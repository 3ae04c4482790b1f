/* Asks the Hub for the commit and its files. One request mostly tells both. Large repositories,
 * and mirrors that leave out sizes, are listed page by page, as far as they are looked at. */
#include "base/limits.h"
#include "base/number.h"
#include "io/local.h"
#include "io/remote/hub/hub.h"
#include "io/remote/url.h"

typedef struct {
    Arena arena;
    HttpReply reply;
    const cJSON *json; /* NULL for a 404 that names no cause but the path */
} Answer;

static void answer_free(Answer *answer) {
    http_reply_free(&answer->reply);
    arena_free(&answer->arena);
}

static bool ask(const Hub *hub, const char *url, Answer *answer, Error *error) {
    HttpRequest request = hub_request(hub, url, hub->top);
    request.most_bytes = LIMIT_HUB_REPLY_BYTES;
    const HttpReply *reply = &answer->reply;
    if (!http_fetch(&request, &answer->reply, error))
        return false;
    const char *code = http_header(reply, "X-Error-Code");
    if (reply->status == 404 && (!code || text_equal(code, "EntryNotFound")))
        return true;
    if (reply->status != 200)
        return hub_refuse(hub, &request, reply, error);
    answer->json = json_parse(&answer->arena, text_string(&reply->body), reply->body.length, error);
    return answer->json ||
           fail(error, "%s: %s does not answer as the Hub does; check HF_ENDPOINT and any proxy",
                hub->top, hub->host.server);
}

static bool take_description(Hub *hub, const cJSON *json, Error *error) {
    if (!json)
        return fail_as(error, ERROR_MISSING, "%s: %s has no such repository%s; check the name",
                       hub->top, hub->host.server, hub->address.revision ? " or revision" : "");
    const char *commit = json_string(json, "sha");
    if (!hub_is_hash(commit, GIT_HASH_DIGITS))
        return fail(error, "%s: %s names no commit for it; check HF_ENDPOINT", hub->top,
                    hub->host.server);
    uv_mutex_lock(&hub->lock);
    bool ok = hub_tree_add_siblings(&hub->tree, json_get(json, "siblings"), error);
    if (ok) {
        memcpy(hub->commit, commit, sizeof hub->commit);
    } else { /* another try may meet another commit */
        hub_tree_free(&hub->tree);
        hub_tree_init(&hub->tree);
    }
    uv_mutex_unlock(&hub->lock);
    return ok || fail_in(error, "%s", hub->top);
}

/* The Hub's client turns to the cache by itself, and may then show an old version unannounced. */
static void offer_cache(const Hub *hub, Error *error) {
    Arena scratch = {0};
    if (error->kind == ERROR_OTHER && hub_cached_snapshot(hub, local_store_new(&scratch)))
        error_append(error, "; set HF_HUB_OFFLINE=1 to open what the Hugging Face cache has of it");
    arena_free(&scratch);
}

/* Data sets are often too large for their description to be of use as a listing. */
static bool pin(Hub *hub, Error *error) {
    Answer answer = {0};
    const char *url = arena_printf(
        &answer.arena, "%s/revision/%s?%s", hub->api, url_escape(&answer.arena, hub->revision, ""),
        text_equal(hub->address.kind, "models") ? "blobs=true" : "expand=sha");
    bool ok = ask(hub, url, &answer, error) && take_description(hub, answer.json, error);
    answer_free(&answer);
    if (!ok)
        offer_cache(hub, error);
    return ok;
}

/* From a header such as `<URL>; rel="prev", <URL>; rel="next"`. "" after the last page. */
static const char *next_page(const Hub *hub, Arena *arena, const HttpReply *reply) {
    const char *links = http_header(reply, "Link");
    for (const char *at = links ? strchr(links, '<') : NULL; at; at = strchr(at, '<')) {
        const char *target = arena_substring(arena, at + 1, strcspn(at + 1, ">"));
        at += 1 + strlen(target);
        const char *about = arena_substring(arena, at, strcspn(at, "<"));
        if (strstr(about, "rel=\"next\"") || strstr(about, "rel=next"))
            return hub_follow(hub, arena, reply, target);
    }
    return "";
}

/* `url` becomes that of the next page, or NULL if there is no such folder. */
static bool read_page(Hub *hub, Arena *arena, const char **url, Error *error) {
    Answer answer = {0};
    bool ok = ask(hub, *url, &answer, error);
    *url = NULL;
    if (ok && answer.json) {
        uv_mutex_lock(&hub->lock);
        ok = hub_tree_add_page(&hub->tree, answer.json, error) || fail_in(error, "%s", hub->top);
        uv_mutex_unlock(&hub->lock);
        *url = next_page(hub, arena, &answer.reply);
        if (ok && !*url)
            ok = fail_damaged(
                error, "%s: its list of files goes on at what is no URL, or no safe one", hub->top);
    }
    answer_free(&answer);
    return ok;
}

static bool read_pages(Hub *hub, Arena *arena, const char *folder, bool is_deep, Error *error) {
    const char *url =
        arena_printf(arena, "%s/tree/%s%s%s?recursive=%s&expand=false", hub->api, hub->commit,
                     *folder ? "/" : "", url_escape(arena, folder, ""), is_deep ? "true" : "false");
    for (int page = 0; *url; page++) {
        if (page == LIMIT_HUB_PAGES)
            return fail(error, "%s: its list of files is over the limit of %s pages", hub->top,
                        number_grouped(LIMIT_HUB_PAGES).text);
        if (!read_page(hub, arena, &url, error))
            return false;
        if (!url && (page || is_deep || !*folder))
            return fail(error, "%s: %s does not give the whole list of its files; try again",
                        hub->top, hub->host.server);
        if (!url)
            return true;
    }
    uv_mutex_lock(&hub->lock);
    bool ok = hub_tree_set_listed(&hub->tree, folder, is_deep, error);
    uv_mutex_unlock(&hub->lock);
    return ok || fail_in(error, "%s", hub->top);
}

/* With the lock held. False if the Hub must be asked first. */
static bool is_known(const Hub *hub, const char *inside, bool with_entries, HubNode **node) {
    bool is_exact;
    HubNode *last = hub_tree_find(&hub->tree, inside, &is_exact);
    *node = is_exact ? last : NULL;
    bool is_settled = !last->is_folder || last->is_listed;
    return *hub->commit && (is_settled || (is_exact && !with_entries));
}

/* A folder is listed with all that is inside it, since it is walked next. */
static bool find_out(Hub *hub, const char *inside, bool with_entries, Error *error) {
    HubNode *node;
    if (!*hub->commit && !pin(hub, error))
        return false;
    uv_mutex_lock(&hub->lock);
    bool is_done = is_known(hub, inside, with_entries, &node);
    uv_mutex_unlock(&hub->lock);
    if (is_done)
        return true;
    Arena arena = {0};
    const char *above = strchr(inside, '/') ? path_folder(&arena, inside) : "";
    bool ok = read_pages(hub, &arena, with_entries ? inside : above, with_entries, error);
    arena_free(&arena);
    return ok;
}

static bool look_up(Hub *hub, const char *inside, bool with_entries, HubNode **node, Error *error) {
    uv_mutex_lock(&hub->lock);
    bool ok = is_known(hub, inside, with_entries, node);
    if (!ok && hub_wait_for_turn(hub, &hub->listing, error)) {
        uv_mutex_unlock(&hub->lock);
        ok = find_out(hub, inside, with_entries, error);
        uv_mutex_lock(&hub->lock);
        hub_end_turn(hub, &hub->listing, ok ? NULL : error);
        is_known(hub, inside, with_entries, node);
    }
    uv_mutex_unlock(&hub->lock);
    return ok;
}

bool hub_find(Hub *hub, const char *inside, HubNode **node, Error *error) {
    return look_up(hub, inside, false, node, error);
}

bool hub_list(Hub *hub, const char *inside, HubNode **node, Error *error) {
    if (!hub_find(hub, inside, node, error))
        return false;
    return !*node || look_up(hub, inside, true, node, error);
}
