#include "io/remote/retry.h"

#include "base/limits.h"
#include "base/platform.h"
#include "io/remote/traffic.h"

#include <pthread.h>
#include <stdio.h>
#include <time.h>

enum { LONGEST_BACKOFF_SECONDS = 8, LOOK_MS = 25, KNOWN_ORIGINS = 64 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char *reached[KNOWN_ORIGINS];
static int reached_count;
static int64_t told_until_ms; /* the end of the wait that traffic_delay tells of, or 0 */

/* Whether the origin has ever answered, counting this time. */
static bool was_reached(const char *origin, bool answers_now) {
    pthread_mutex_lock(&lock);
    bool is_known = false;
    for (int i = 0; i < reached_count && !is_known; i++)
        is_known = text_equal(reached[i], origin);
    if (answers_now && !is_known && reached_count < KNOWN_ORIGINS)
        reached[reached_count++] = mem_string(origin);
    pthread_mutex_unlock(&lock);
    return is_known || answers_now;
}

/* The number that the text starts with, or NONE. */
static int64_t leading_number(const char *text) {
    return text && text_is_digit(*text) ? MIN(strtoll(text, NULL, 10), INT32_MAX) : NONE;
}

/* Of a header such as `"resolvers";r=0;t=55`. */
static int64_t parameter(const char *header, const char *prefix) {
    for (const char *at = header; at && (at = strchr(at, ';'));) {
        at += 1 + strspn(at + 1, " ");
        if (text_starts(at, prefix))
            return leading_number(at + strlen(prefix));
    }
    return NONE;
}

int64_t retry_asked_seconds(const HttpReply *reply) {
    const char *rate_limit = http_header(reply, "RateLimit");
    int64_t until_reset = parameter(rate_limit, "t=");
    if (reply->status == 429 && parameter(rate_limit, "r=") == 0 && until_reset != NONE)
        return until_reset + 1; /* it is rounded down */
    return leading_number(http_header(reply, "Retry-After"));
}

static bool is_passing(int status) {
    return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}

static int64_t wait_seconds(const Retries *retries, const Exchange *exchange, Verdict verdict) {
    int64_t backoff = MIN(1 << retries->count, LONGEST_BACKOFF_SECONDS);
    backoff = MIN(backoff, request_stall_seconds(exchange->request));
    /* A server that has never answered is more likely misspelt, or out of reach, than busy. */
    bool is_known = was_reached(exchange->url.origin, verdict == VERDICT_REPLY);
    if (verdict == VERDICT_UNREACHABLE && is_known)
        return backoff;
    /* A stall has been a wait already, and one cut is most often a connection that grew old. */
    if (verdict == VERDICT_BROKEN_OFF)
        return exchange->ending == ENDED_STALLED || retries->count == 0 ? 0 : backoff;
    if (verdict != VERDICT_REPLY || !is_passing(exchange->reply->status))
        return NONE;
    int64_t asked = retry_asked_seconds(exchange->reply);
    return asked == NONE ? backoff : asked;
}

int64_t retry_after(Retries *retries, const Exchange *exchange, Verdict verdict) {
    int64_t seconds = wait_seconds(retries, exchange, verdict);
    bool has_patience = retries->count < LIMIT_HTTP_RETRIES &&
                        retries->waited_seconds + seconds <= LIMIT_HTTP_WAIT_SECONDS;
    if (seconds == NONE || !has_patience)
        return NONE;
    retries->count++;
    retries->waited_seconds += seconds;
    return seconds;
}

static const char *reason(const Exchange *exchange, Verdict verdict) {
    if (verdict != VERDICT_REPLY)
        return "connection lost";
    return exchange->reply->status == 429 ? "rate-limited" : "server busy";
}

/* Of all threads that wait, the one that will wait longest speaks. */
static void tell(const char *why, int64_t until_ms, int64_t left_ms) {
    char text[64];
    snprintf(text, sizeof text, "%s: trying again in %d s", why, (int)ceil_div(left_ms, 1000));
    pthread_mutex_lock(&lock);
    if (until_ms >= told_until_ms) {
        told_until_ms = until_ms;
        traffic_set_delay(text);
    }
    pthread_mutex_unlock(&lock);
}

static void stop_telling(int64_t until_ms) {
    pthread_mutex_lock(&lock);
    if (until_ms == told_until_ms) {
        told_until_ms = 0;
        traffic_set_delay(NULL);
    }
    pthread_mutex_unlock(&lock);
}

bool retry_wait(const Exchange *exchange, Verdict verdict, int64_t seconds, Error *error) {
    int64_t left_ms = seconds * 1000;
    int64_t until_ms = platform_now_ms() + left_ms;
    while (left_ms > 0 && progress_check(error)) {
        tell(reason(exchange, verdict), until_ms, left_ms);
        nanosleep(&(struct timespec){.tv_nsec = MIN(left_ms, LOOK_MS) * 1000000}, NULL);
        left_ms = until_ms - platform_now_ms();
    }
    stop_telling(until_ms);
    return progress_check(error);
}
