/* What all requests to the Hub share: the token, taking turns, and the words for a refusal. */
#include "base/progress.h"
#include "io/remote/hub/hub.h"
#include "io/remote/url.h"

#define LOG_IN "run hf auth login, or set HF_TOKEN"

enum { PAUSE_NS = 20000000 }; /* cancelling wakes nobody, so waiters look this often */

bool hub_wait_for_turn(Hub *hub, Turn *turn, Error *error) {
    int failures = turn->failures;
    while (turn->is_taken && turn->failures == failures) {
        if (!progress_check(error))
            return false;
        (void)uv_cond_timedwait(&hub->turn_ended, &hub->lock, PAUSE_NS);
    }
    if (turn->failures != failures) {
        *error = turn->failure;
        return false;
    }
    turn->is_taken = true;
    return true;
}

void hub_end_turn(Hub *hub, Turn *turn, const Error *failure) {
    turn->is_taken = false;
    if (failure && failure->kind != ERROR_CANCELLED) {
        turn->failures++;
        turn->failure = *failure;
    }
    uv_cond_broadcast(&hub->turn_ended);
}

HttpRequest hub_request(const Hub *hub, const char *url, const char *name) {
    return (HttpRequest){.url = url,
                         .name = name,
                         .credentials = hub->settings.token ? &hub->credentials : NULL,
                         .stall_seconds = hub->settings.ask_seconds};
}

/* Of an http or https URL. */
static int length_before_path(const char *url) {
    const char *login = strstr(url, "://") + strlen("://");
    return (int)(login + strcspn(login, "/?#") - url);
}

const char *hub_follow(const Hub *hub, Arena *arena, const HttpReply *reply, const char *location) {
    const char *endpoint = hub->settings.endpoint;
    const char *url = url_resolve(arena, reply->url, location);
    if (!url || (url_is_secure(reply->url) && !url_is_secure(url)))
        return NULL;
    if (!url_same_origin(url, endpoint))
        return url;
    return arena_printf(arena, "%.*s%s", length_before_path(endpoint), endpoint,
                        url + length_before_path(url));
}

static const char *how_to_log_in(const Hub *hub) {
    return hub->settings.token_is_disabled ? "unset HF_HUB_DISABLE_IMPLICIT_TOKEN" : LOG_IN;
}

static bool refuse_gated(const Hub *hub, Error *error) {
    Arena scratch = {0};
    error_set_as(error, ERROR_DENIED, "%s: this repository is gated; ask for access at %s",
                 hub->top, url_without_secrets(&scratch, hub->page));
    arena_free(&scratch);
    if (hub->settings.token)
        error_append(error, ", as the owner of the token in %s", hub->settings.token_source);
    else
        error_append(error, ", then %s", how_to_log_in(hub));
    return false;
}

/* The Hub does not let on which of the two it is. */
static bool refuse_unknown(const Hub *hub, Error *error) {
    error_set_as(error, ERROR_MISSING, "%s: no such repository, or a private one", hub->top);
    if (hub->settings.token)
        error_append(error, " that the token in %s may not see; check the name",
                     hub->settings.token_source);
    else
        error_append(error, "; check the name, or %s", how_to_log_in(hub));
    if (!strchr(hub->address.name, '/'))
        error_append(error, "; most names are written " HUB_SCHEME "ORG/NAME");
    return false;
}

static bool refuse_token(const Hub *hub, Error *error) {
    bool is_variable = getenv(hub->settings.token_source);
    return fail_as(error, ERROR_DENIED, "%s: the token in %s is invalid or has expired; %s",
                   hub->top, hub->settings.token_source,
                   is_variable ? "renew it, or unset it" : "run hf auth login");
}

static bool refuse_rights(const Hub *hub, const char *name, Error *error) {
    if (!hub->settings.token)
        return fail_as(error, ERROR_DENIED, "%s: the Hub forbids reading it; %s", name,
                       how_to_log_in(hub));
    return fail_as(error, ERROR_DENIED,
                   "%s: the token in %s lacks the right to read it; change that in the token's "
                   "settings",
                   name, hub->settings.token_source);
}

/* The server's own words are not repeated, since they might quote the token. */
bool hub_refuse(const Hub *hub, const HttpRequest *request, const HttpReply *reply, Error *error) {
    const char *code = http_header(reply, "X-Error-Code");
    const char *message = http_header(reply, "X-Error-Message");
    bool blames_token =
        message && (strcasestr(message, "credentials") || strstr(message, "expired"));
    if (text_equal(code, "GatedRepo"))
        return refuse_gated(hub, error);
    if (text_equal(code, "RevisionNotFound"))
        return fail_as(error, ERROR_MISSING,
                       "%s: no branch, tag or commit '%s'; leave out the @ for the main branch",
                       hub->top, hub->revision);
    if (text_equal(code, "EgressLimitReached"))
        return fail(error,
                    "%s: the account has used up its downloads from the Hub; try again later",
                    hub->top);
    if (message && strstr(message, "is disabled"))
        return fail_as(error, ERROR_DENIED,
                       "%s: the Hub has disabled this repository; its page says why", hub->top);
    if (reply->status == 401 && blames_token && hub->settings.token)
        return refuse_token(hub, error);
    if (reply->status == 401 || text_equal(code, "RepoNotFound"))
        return refuse_unknown(hub, error);
    if (reply->status == 403)
        return refuse_rights(hub, request->name, error);
    http_fail(request, reply, error);
    if (reply->status == 429 && !hub->settings.token)
        error_append(error, "; a token raises the limit: %s", how_to_log_in(hub));
    return false;
}
