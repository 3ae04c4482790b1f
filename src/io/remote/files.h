/* What the stores of one remote source share: each path is asked about once, and so has one
 * version. Call these with the pool's lock held, but for the first two. */
#pragma once

#include "io/remote/cache.h"
#include "io/remote/headers.h"

typedef struct Remote Remote;

typedef struct {
    int64_t offset, size; /* as store_expect takes them */
    uint64_t work;
    bool is_header;
} Hint;

/* A path: a file, a folder, or nothing. */
typedef struct RemoteFile {
    Task lookup;
    Remote *remote;
    CachedFile cached; /* its `found` is set once the file is known */
    bool is_known;
    bool has_copy;      /* a local one, as far as is known */
    uint64_t head_hash; /* of the bytes that came with the answer, or 0 */

    const KeptHeaders *kept; /* or NULL */
    bool was_sought;         /* in the disk's cache */
    bool lacks_headers;      /* something was read as a header that is not kept */

    struct Listing *listing; /* of a folder; private to listing.c */

    /* Private to files.c. */
    VEC(Hint) early; /* that came before it was known */
    HostEntry answer;
    Arena answer_arena;
} RemoteFile;

struct Remote {
    Pool pool;
    Cache cache;
    Host *host;
    atomic_int references;
    const char *headers_folder; /* or NULL */

    /* Private to files.c. */
    Arena arena;
    Store *disk;
    VEC(RemoteFile *) files;
    Map by_path;
};

/* It starts with no reference. */
Remote *remote_new(Host *host);
void remote_free(Remote *remote);

/* It asks nothing of the host. */
RemoteFile *remote_file_at(Remote *remote, const char *path);

/* The first answer for a path stands. */
void remote_learn(RemoteFile *file, const HostEntry *answer);

/* A known file, once the host has answered. */
RemoteFile *remote_find(Remote *remote, const char *path, Error *error);

void remote_hint_path(Remote *remote, const char *path, Hint hint);
void remote_hint(RemoteFile *file, Hint hint);

/* Sets `kept`, if the disk has headers of this known file. */
void remote_seek_headers(RemoteFile *file);

/* Where they would be, and under which key. NULL if they cannot be kept. It needs no lock. */
const char *remote_headers_path(const RemoteFile *file, Arena *arena, Text *key);

/* Folders, in listing.c. */

/* With the names in `arena`. */
bool remote_list(RemoteFile *folder, int most, Arena *arena, FolderEntries *entries, Error *error);

void remote_hint_listing(RemoteFile *folder);

/* True once all of its entries are known. */
bool remote_is_listed(const RemoteFile *folder);

/* Once the pool is closed. It takes NULL. */
void remote_free_listing(struct Listing *listing);
