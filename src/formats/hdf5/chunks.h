/* Finding a dataset's chunks, by whichever index it has. */
#pragma once

#include "formats/hdf5/types.h"
#include "tensor/chunks/grid.h"

/* The numbers are the file's, except the first. */
typedef enum {
    INDEX_OLD_TREE,
    INDEX_SINGLE,
    INDEX_IMPLICIT,
    INDEX_FIXED_ARRAY,
    INDEX_EXTENSIBLE_ARRAY,
    INDEX_TREE,
    INDEX_COUNT,
} IndexKind;

/* What the layout message of a chunked dataset says. */
typedef struct {
    IndexKind kind;
    int64_t address; /* of the index, or of the chunks if they need none; NONE before the first */
    int rank;        /* of the dataspace */
    int64_t shape[LIMIT_RANK];
    int64_t plain_size;      /* of a chunk */
    int64_t single_size;     /* as stored, for INDEX_SINGLE */
    uint32_t single_skipped; /* its ChunkPlace.skipped_filters */
    bool has_plain_edges;    /* chunks that reach past the shape skip all filters */
} ChunkLayout;

/* Shared by the datasets of a file, and kept after it is closed. */
typedef struct ChunkFinder ChunkFinder;
ChunkFinder *chunk_finder_new(Arena *arena, Hdf5Units units);

/* Gives the array a reader. `fill` is one little-endian element. */
bool h5_chunks_attach(ChunkFinder *finder, Array *array, const Elements *elements,
                      const ChunkLayout *layout, const Pipeline *pipeline, const void *fill,
                      Error *error);

/* Entry `position` of an index that is an array. It is empty if it was never written. */
bool fixed_array_get(Hdf5Input *input, int64_t address, int64_t position, Fields *entry,
                     Error *error);
bool extensible_array_get(Hdf5Input *input, int64_t address, int64_t position, Fields *entry,
                          Error *error);
