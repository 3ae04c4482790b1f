/* HTTP requests. Any thread may make one, and waits for it. One thread does all transfers of the
 * process, over connections that it reuses. libcurl is loaded with the first request. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "io/remote/s3/signature.h"

/* Sent only to `origin`, whichever URL a request starts at or is redirected to. */
typedef struct {
    const char *origin;         /* a URL, of which the scheme, host and port count */
    const char *const *headers; /* such as "Authorization: Bearer ..."; NULL, or ends with NULL */
    const Signer *signer;       /* for S3, or NULL */
} HttpCredentials;

typedef struct {
    int status;
    char *url; /* that gave it, after redirects. It may hold a signature: keep it from messages */
    Text headers; /* see http_header */
    Text body;
    int64_t whole_size; /* of the file, in a reply to a range; else NONE */
} HttpReply;

typedef struct {
    const char *url;  /* sent byte for byte */
    const char *name; /* what messages call it */
    bool is_head;
    int64_t offset, size;       /* a range, which may reach past the end; no range if `size` is 0 */
    int64_t most_bytes;         /* of a body without a range */
    const char *const *headers; /* for every origin; NULL, or ends with NULL */
    const HttpCredentials *credentials; /* or NULL */
    const char *ca_file;                /* in place of the usual certificates, or NULL */
    int stall_seconds;                  /* without a byte, before a try is given up; 0 for 10 */

    /* Optional: true for a redirect that is the answer, and is not to be followed. */
    bool (*stops_at)(const HttpReply *redirect);
} HttpRequest;

/* Follows redirects, and tries again after a cut, a stall, 408, 429 or a passing 5xx. Any other
 * status is a reply, and so is the last of those. A 206 is exactly the range, as far as the file
 * reaches. A 200 to a range is a reply only if the whole file lies inside that range; otherwise the
 * server has no ranges, and that is an error. It stops at once when the thread's work is cancelled,
 * and asks nothing once the process is past its traffic_limit. Free the reply in either case. */
bool http_fetch(const HttpRequest *request, HttpReply *reply, Error *error);

void http_reply_free(HttpReply *reply);

/* The value, which lasts as long as the reply; or NULL. */
const char *http_header(const HttpReply *reply, const char *name);

/* For a status that the caller has no words of its own for. Its kind follows the status. */
bool http_fail(const HttpRequest *request, const HttpReply *reply, Error *error);
