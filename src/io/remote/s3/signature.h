/* Signs a request to S3, by AWS's Signature Version 4. libcurl can do that only since 7.87, which
 * is newer than that of most clusters. */
#pragma once

#include "io/remote/url.h"

typedef struct {
    const char *region;
    const char *keys;  /* "ID:SECRET" */
    const char *token; /* or NULL */
} Signer;

/* The headers to send, ending with NULL. The URL's query must be in the order of its names, and
 * libcrypto_load must have succeeded. */
const char *const *signature_headers(Arena *arena, const Signer *signer, const char *method,
                                     const Url *url);
