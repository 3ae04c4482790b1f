/* Whether and when to try a request again, and the wait for that. Private to HTTP. */
#pragma once

#include "io/remote/verdict.h"

/* Of one request, through all its redirects. Start as {0}. */
typedef struct {
    int count;
    int64_t waited_seconds;
} Retries;

/* The seconds to wait before another try, or NONE if there is to be none. Call it for every
 * exchange, since it learns from them which servers can be reached. */
int64_t retry_after(Retries *retries, const Exchange *exchange, Verdict verdict);

/* Tells traffic_delay meanwhile. It fails when the thread's work is cancelled. */
bool retry_wait(const Exchange *exchange, Verdict verdict, int64_t seconds, Error *error);

/* The seconds that a reply asks its client to wait, or NONE. */
int64_t retry_asked_seconds(const HttpReply *reply);
