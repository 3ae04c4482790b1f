/* One request to one URL and what came of it, without redirects or retries. Private to HTTP. */
#pragma once

#include "base/progress.h"
#include "io/remote/http.h"
#include "io/remote/libcurl.h"
#include "io/remote/url.h"

typedef enum {
    ENDED_WHOLE,
    ENDED_TOO_LONG, /* the head is there, and the body is longer than was asked for */
    ENDED_STALLED,
    ENDED_CANCELLED,
    ENDED_FAILED, /* see `code` */
} Ending;

typedef struct {
    const HttpRequest *request;
    Url url;
    const HttpCredentials *credentials; /* NULL unless they are for this origin */
    bool needs_new_connection;
    HttpReply *reply; /* gets the status, the headers and the body */

    Ending ending;
    bool has_connected;
    CURLcode code;
    int system_error;
    int proxy_status;             /* of the reply to CONNECT, or 0 */
    char detail[CURL_ERROR_SIZE]; /* libcurl's words, which may hold a proxy's password */

    /* Private to exchange.c. */
    CURL *easy;
    struct curl_slist *headers;
    int64_t head_bytes;
    int64_t heard_ms; /* when it started, or last got a byte */
} Exchange;

static inline bool request_has_range(const HttpRequest *request) {
    return request->size > 0 && !request->is_head;
}

static inline int request_stall_seconds(const HttpRequest *request) {
    return request->stall_seconds > 0 ? request->stall_seconds : 10;
}

/* The first of these variables that is set and not empty, or NULL. The list ends with NULL. */
const char *exchange_first_variable(const char *const *names);

/* The variable that names the certificates to trust, or NULL. */
const char *exchange_ca_variable(void);

/* Only the thread of transfers.c calls these two. The first makes `easy`, and the second frees it.
 */
bool exchange_begin(Exchange *exchange);
void exchange_end(Exchange *exchange, CURLcode code);
