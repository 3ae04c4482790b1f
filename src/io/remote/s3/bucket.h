/* Requests to one bucket: where they go, how they are signed, and what a refusal means. */
#pragma once

#include "io/remote/http.h"
#include "io/remote/s3/settings.h"

#include <pthread.h>

enum { REGION_BYTES = 64 };

typedef struct {
    const char *name;
    AwsSettings settings;

    pthread_mutex_t lock;
    char region[REGION_BYTES]; /* that of the settings, until the server names another */
} Bucket;

void bucket_init(Bucket *bucket, const char *name, const AwsSettings *settings);
void bucket_free(Bucket *bucket);

/* The URL of a bucket in a region, without a slash at its end. */
const char *bucket_url(Arena *arena, const AwsSettings *settings, const char *name,
                       const char *region);

/* As http_fetch, for any thread. The request's URL is what follows the bucket's. It is signed
 * as it is written, so its parameters must be sorted, and escaped by url_escape. */
bool bucket_fetch(Bucket *bucket, const HttpRequest *request, HttpReply *reply, Error *error);

/* Says what a reply that is no success means. */
bool bucket_fail(const Bucket *bucket, const HttpRequest *request, const HttpReply *reply,
                 Error *error);
