/* The keys under a prefix, and the folders that they stand for. */
#pragma once

#include "io/remote/host.h"
#include "io/remote/s3/bucket.h"

typedef struct {
    const char *name;   /* for messages */
    const char *prefix; /* ends with a slash, or is empty */
    bool is_deep;       /* all keys; otherwise those in a subfolder come as one prefix */
    int most_keys;      /* it stops once it has more */
    int most_pages;     /* it stops after these; 0 for no bound but the limits */
} S3Query;

typedef struct {
    HostEntries keys; /* in the order of strcmp; the caller frees the vector */
    bool is_whole;
} S3Keys;

bool s3_list(Bucket *bucket, Arena *arena, S3Query query, S3Keys *keys, Error *error);

/* Not every server does. The rest rely on it. */
void s3_keys_sort(S3Keys *keys);

/* The object with this key, or NULL. */
const HostEntry *s3_keys_find(const S3Keys *keys, const char *key);

bool s3_keys_have_prefix(const S3Keys *keys, const char *prefix);

/* Adds the files and folders that are directly under the prefix, with their strings in `arena`. */
void s3_keys_add_folder(const S3Keys *keys, Arena *arena, const char *prefix, HostEntries *found);
