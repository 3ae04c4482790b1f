#include "io/remote/http.h"

#include "base/limits.h"
#include "io/remote/retry.h"
#include "io/remote/traffic.h"
#include "io/remote/transfers.h"

#include <inttypes.h>
#include <strings.h>

/* A request on its way through redirects and retries. */
typedef struct {
    const HttpRequest *request;
    HttpReply *reply;
    Arena arena;
    Url first, url;
    Retries retries;
} Fetch;

void http_reply_free(HttpReply *reply) {
    free(reply->url);
    text_free(&reply->headers);
    text_free(&reply->body);
    *reply = (HttpReply){.whole_size = NONE};
}

const char *http_header(const HttpReply *reply, const char *name) {
    for (size_t at = 0; at < reply->headers.length;) {
        const char *key = reply->headers.data + at;
        const char *value = key + strlen(key) + 1;
        if (strcasecmp(key, name) == 0)
            return value;
        at += strlen(key) + strlen(value) + 2;
    }
    return NULL;
}

static bool has_line_break(const char *const *headers) {
    for (; headers && *headers; headers++)
        if (strpbrk(*headers, "\r\n"))
            return true;
    return false;
}

static Exchange exchange_for(const Fetch *fetch) {
    Exchange exchange = {.request = fetch->request, .url = fetch->url, .reply = fetch->reply};
    const HttpCredentials *credentials = fetch->request->credentials;
    if (credentials && url_same_origin(credentials->origin, fetch->url.origin))
        exchange.credentials = credentials;
    if (!fetch->url.user && text_equal(fetch->url.origin, fetch->first.origin)) {
        exchange.url.user = fetch->first.user;
        exchange.url.password = fetch->first.password;
    }
    return exchange;
}

/* Asks one URL, as often as it takes. */
static bool ask(Fetch *fetch, const char *url, Error *error) {
    HttpReply *reply = fetch->reply;
    bool needs_new_connection = false;
    for (;;) {
        http_reply_free(reply);
        reply->url = mem_string(url);
        Exchange exchange = exchange_for(fetch);
        exchange.needs_new_connection = needs_new_connection;
        if (!progress_check(error) || !traffic_allows(0, error) || !transfers_run(&exchange, error))
            return false;
        Error failure;
        Verdict verdict = verdict_on(&exchange, &failure);
        int64_t seconds = retry_after(&fetch->retries, &exchange, verdict);
        if (seconds == NONE) {
            if (verdict != VERDICT_REPLY)
                *error = failure;
            return verdict == VERDICT_REPLY;
        }
        if (!retry_wait(&exchange, verdict, seconds, error))
            return false;
        needs_new_connection = verdict != VERDICT_REPLY;
    }
}

/* Where the reply leads, or NULL if it is the answer. */
static const char *location_to_follow(const Fetch *fetch) {
    int status = fetch->reply->status;
    bool is_redirect = (status >= 301 && status <= 303) || status == 307 || status == 308;
    if (!is_redirect || (fetch->request->stops_at && fetch->request->stops_at(fetch->reply)))
        return NULL;
    return http_header(fetch->reply, "Location");
}

static bool follow(Fetch *fetch, Error *error) {
    const char *url = fetch->request->url;
    for (int redirects = 0; redirects <= LIMIT_HTTP_REDIRECTS; redirects++) {
        if (!ask(fetch, url, error))
            return false;
        const char *location = location_to_follow(fetch);
        if (!location)
            return true;
        Url from = fetch->url;
        url = url_resolve(&fetch->arena, url, location);
        if (!url || !url_parse(&fetch->arena, url, &fetch->url))
            return fail(error, "%s redirects to something that is no http or https URL", from.host);
        if (from.is_secure && !fetch->url.is_secure)
            return fail(error, "%s redirects from https to http, which is not safe to follow",
                        from.host);
    }
    return fail(error, "more than %d redirects; check that the URL works without a browser's login",
                LIMIT_HTTP_REDIRECTS);
}

static bool prepare(Fetch *fetch, Error *error) {
    const HttpRequest *request = fetch->request;
    if (!url_parse(&fetch->arena, request->url, &fetch->first))
        return fail(error, "%s is no valid http or https URL",
                    url_without_secrets(&fetch->arena, request->url));
    fetch->url = fetch->first;
    const HttpCredentials *credentials = request->credentials;
    const Signer *signer = credentials ? credentials->signer : NULL;
    bool keys_break = signer && has_line_break((const char *[]){signer->keys, signer->token, NULL});
    if (keys_break || has_line_break(credentials ? credentials->headers : NULL))
        return fail(error, "the token or key has a line break in it; set it again");
    return !has_line_break(request->headers) || fail(error, "a header has a line break in it");
}

bool http_fetch(const HttpRequest *request, HttpReply *reply, Error *error) {
    *reply = (HttpReply){.whole_size = NONE};
    Fetch fetch = {.request = request, .reply = reply};
    bool fetched = prepare(&fetch, error) && follow(&fetch, error);
    arena_free(&fetch.arena);
    if (!fetched && error->kind != ERROR_CANCELLED)
        error_prefix(error, "%s", request->name);
    return fetched;
}

static const struct {
    int first, last;
    ErrorKind kind;
    const char *cause, *next_step;
} statuses[] = {
    {401, 401, ERROR_DENIED, "the server wants a login", "check the credentials"},
    {403, 403, ERROR_DENIED, "access is denied",
     "check the credentials, or whether a link has expired"},
    {404, 404, ERROR_MISSING, "no such file", "check the address"},
    {410, 410, ERROR_MISSING, "no such file any more", "check the address"},
    {412, 412, ERROR_CHANGED, "it has changed since it was opened", "open it again"},
    {416, 416, ERROR_CHANGED, "it is shorter than when it was opened", "open it again"},
    {429, 429, ERROR_OTHER, "rate-limited", "try again"},
    {408, 408, ERROR_OTHER, "the server timed out", "try again"},
    {500, 599, ERROR_OTHER, "the server has a fault", "try again"},
    {0, 999, ERROR_OTHER, "the server did not send it", "check the address"},
};

bool http_fail(const HttpRequest *request, const HttpReply *reply, Error *error) {
    int row = 0;
    while (row < COUNT_OF(statuses) - 1 &&
           (reply->status < statuses[row].first || reply->status > statuses[row].last))
        row++;
    error_set_as(error, statuses[row].kind, "%s: %s (HTTP %d); %s", request->name,
                 statuses[row].cause, reply->status, statuses[row].next_step);
    if (!text_equal(statuses[row].next_step, "try again"))
        return false;
    int64_t seconds = retry_asked_seconds(reply);
    if (seconds > 120)
        error_append(error, " in %" PRId64 " minutes", ceil_div(seconds, 60));
    else if (seconds > 0)
        error_append(error, " in %" PRId64 " s", seconds);
    else
        error_append(error, " later");
    return false;
}
