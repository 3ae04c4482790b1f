/* The reader of an array that is cut into a regular grid of chunks, as in zarr and HDF5. All chunks
 * have one shape: those at the edges are stored whole. Nothing is kept for a chunk until it is
 * read, and then the format says where it is. */
#pragma once

#include "io/filters.h"
#include "tensor/array.h"

/* What the arrays of one checkpoint or file share: inflated chunks, in bounded memory, and a lock.
 * It lives in `arena`, and costs little until it is used. */
typedef struct ChunkCache ChunkCache;
ChunkCache *chunk_cache_new(Arena *arena);

typedef struct {
    Bytes *bytes; /* lives as long as the array; NULL if the chunk was never written */
    int64_t offset, size;
    uint32_t skipped_filters; /* bit i: filter i was not applied to this chunk */
} ChunkPlace;

/* Finds the chunk whose index on each axis is `cell`. `place` starts as zeros.
 *
 * It runs on any thread, but under the cache's lock, so one call at a time may use an arena or a
 * store that nothing else uses. It is called again for the same chunk, and should keep the part of
 * its index that it has read. Unless `may_read`, it neither reads nor opens anything, and returns
 * false if it would have to; no error is needed then. */
typedef bool ChunkLocator(void *context, const int64_t *cell, bool may_read, ChunkPlace *place,
                          Error *error);

/* Several chunks in one stored piece, with a table of two little-endian u64 for each: its offset in
 * the shard and its size, or all ones if it was never written. */
typedef struct {
    const int64_t *shape; /* in elements, a multiple of a chunk's; NULL if there are no shards */
    bool table_is_first;  /* else it ends the shard */
    bool table_has_crc32c;
} Sharding;

typedef struct {
    const int64_t *shape; /* of a chunk, with the array's rank */
    const int *order;     /* the axes as a chunk stores them, slowest first; NULL for row-major */
    bool big_endian;
    Pipeline pipeline;
    /* One element, little-endian, for chunks that were never written. NULL makes them an error. */
    const void *fill;
    Sharding sharding; /* with shards, `locate` is asked for those, by their own cells */

    ChunkLocator *locate;
    void *context;

    /* For estimates of downloads, while chunks cannot be located without reading. */
    bool is_remote;
    int64_t stored_size; /* of all chunks; 0 if it is not known */

    const char *name; /* of the file, for messages; it must outlive the array */
} ChunkGrid;

/* Gives a reader to an array that has its shape and a dtype of whole bytes for each element. What
 * `grid` points to is copied, except for `context` and `name`. Fails, and leaves the array as it
 * was, if the grid makes no sense or is over a limit. Reads nothing. */
bool grid_attach(Array *array, Arena *arena, ChunkCache *cache, const ChunkGrid *grid,
                 Error *error);
