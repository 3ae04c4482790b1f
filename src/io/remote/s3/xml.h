/* The two documents that S3 answers with: a page of a listing, and an error. */
#pragma once

#include "io/remote/host.h"

/* Adds the page's objects and common prefixes to `found`, named by their whole keys. `next` becomes
 * the token of the next page, or NULL after the last. */
bool s3_read_page(Arena *arena, const char *xml, size_t size, HostEntries *found, const char **next,
                  Error *error);

/* Each is one word, or NULL. The rest is not kept: it repeats parts of the request, tokens too. */
typedef struct {
    const char *code, *region;
} S3Fault;

S3Fault s3_read_fault(Arena *arena, const char *xml, size_t size);
