/* Where the chunks of a grid are: what its format says, and then the table of a shard. */
#pragma once

#include "io/inflated.h"
#include "tensor/chunks/grid.h"

Inflations *chunk_cache_inflations(const ChunkCache *cache);

/* `corner` is that of a chunk, in elements. A place that is found lies inside its bytes. */
bool places_find(ChunkCache *cache, const ChunkGrid *grid, int rank, const int64_t *corner,
                 ChunkPlace *place, Error *error);

/* The same without reading, for needs; a shard's table that is not read yet is added to those.
 * The place of a shard's only chunk is then a guess. */
bool places_peek(ChunkCache *cache, const ChunkGrid *grid, int rank, const int64_t *corner,
                 ChunkPlace *place, Needs *needs);

/* How many chunks a shard has. */
int64_t places_in_shard(const ChunkGrid *grid, int rank);
