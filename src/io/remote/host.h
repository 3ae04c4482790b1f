/* A kind of server: how its files are listed and fetched. `remote.h` makes a store of one.
 *
 * Paths are written as the user would, such as "hf://ORG/NAME/config.json", are not escaped, and
 * hold no secret. Any thread may call a host, and many do at once. Its calls wait on the network.
 */
#pragma once

#include "io/store.h"

/* Its strings are in the arena of the call that made it. */
typedef struct {
    FolderEntry entry;
    const char *version;    /* an ETag or a hash that names this content; NULL if there is none */
    const char *local_copy; /* a file of this machine with the same content, or NULL */
    const char *head;       /* its first bytes, if they came with the answer */
    int64_t head_size;
} HostEntry;

typedef VEC(HostEntry) HostEntries;

typedef struct Host Host;

typedef struct {
    bool (*stat)(Host *host, Arena *arena, const char *path, HostEntry *found, Error *error);
    /* It may stop once it has added more than `most`. */
    bool (*list)(Host *host, Arena *arena, const char *folder, int most, HostEntries *found,
                 Error *error);
    /* All of a range that is inside `file`, which is what stat or list gave for the path. It fails
     * with ERROR_CHANGED rather than give bytes of another version. */
    bool (*fetch)(Host *host, const char *path, const HostEntry *file, int64_t offset, int64_t size,
                  void *out, Error *error);
    void (*free)(Host *host);
    /* Optional: a source that names for good the version which has been read; or NULL. */
    const char *(*pinned)(Host *host, Arena *arena);
} HostOps;

/* Hosts embed this as their first member. */
struct Host {
    const HostOps *ops;
    const char *root;     /* the path that the source names */
    const char *server;   /* tells hosts apart in the header cache, as their endpoint does */
    bool lists_only_some; /* so a file that is not in a listing may be there all the same */
};

/* Each takes a source as it was written, and asks nothing of the network yet. */
Host *hub_host_new(const char *source, Error *error);
Host *s3_host_new(const char *source, Error *error);
Host *web_host_new(const char *source, Error *error);
