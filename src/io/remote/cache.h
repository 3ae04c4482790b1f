/* The bytes of remote files that are in memory, on their way, or hinted. A *piece* is one request's
 * worth. Call these with the pool's lock held.
 *
 * A hint starts nothing. Hints are sent when their work next reads or waits, so that those which
 * came together are merged first, and only a bounded way ahead of what it reads. So a scan streams,
 * and what was hinted by work that reads no more is never fetched. */
#pragma once

#include "io/remote/host.h"
#include "io/remote/pool.h"

typedef struct Piece Piece;

typedef struct {
    Pool *pool;
    Host *host;
    Queue hinted; /* not sent yet, in the order of their places */
    Queue held;   /* all others, the least recently used first */
    int hinted_count;
    int64_t held_bytes;
    int64_t unread_bytes; /* of those, the pieces that nobody has begun to read */
    int64_t coming_bytes; /* and those that have not arrived */
    int64_t head_bytes;   /* that were ever taken by cached_offer_head */

    /* A *place* is how many bytes were hinted before. */
    int64_t next_place;
    int64_t read_place; /* of the piece that was last begun */
    bool has_new_hints;
} Cache;

/* Set the first three members. They never change, and the rest start as zeros. */
typedef struct {
    Cache *cache;
    const char *path;
    HostEntry found;
    VEC(Piece *) pieces;         /* by offset; none overlap */
    int64_t miss_end, miss_size; /* of what was last fetched without a hint */
} CachedFile;

void cache_init(Cache *cache, Pool *pool, Host *host);

/* The range lies inside the file. */
void cached_hint(CachedFile *file, int64_t offset, int64_t size, uint64_t work);
bool cached_read(CachedFile *file, int64_t offset, int64_t size, char *out, Error *error);

/* The first bytes of a file that has no pieces yet. Only so many of them are taken. */
void cached_offer_head(CachedFile *file, const char *head, int64_t size);

/* Sends the work's new hints, as far as there is room. */
void cache_send(Cache *cache, uint64_t work);

/* Forgets the hints of cancelled work, and stops its requests. */
void cache_abandon(Cache *cache, uint64_t work);

/* Once the pool is closed. */
void cached_free(CachedFile *file);
