/* The chunks of a distributed checkpoint, and the reader that joins a tensor from them. A chunk is
 * a whole torch.save archive or a tensor of a safetensors header, somewhere in some rank's file.
 * There can be millions, so each is a small record, and is opened when it is first read. */
#pragma once

#include "model/model.h"

#include <uv.h>

/* The corner or the shape of a chunk. Chunks share them. */
typedef struct {
    int64_t rank; /* NONE for a value that is no list of integers */
    int64_t axes[];
} Point;

typedef enum {
    CHUNK_UNRECORDED,  /* the table gives it no offset and length */
    CHUNK_TRANSFORMED, /* by a compressing or encrypting extension */
    CHUNK_ARCHIVED,    /* it has not been opened */
    CHUNK_LOCATED,     /* `offset` and `length` are now those of its row-major values */
    CHUNK_VIEWED,      /* its values lie in some other way: `link` is in the table's `views` */
    CHUNK_SAFETENSOR,  /* `link` is its tensor in its file */
} ChunkState;

typedef struct {
    int64_t offset, length;
    int corner, shape;  /* in the table's `points` */
    unsigned file : 28; /* in its `files` */
    ChunkState state : 4;
    int link; /* records.c uses it until a tensor claims the chunk */
} Chunk;

typedef struct {
    const char *name;     /* as .metadata spells it */
    Bytes *bytes;         /* NULL when it is missing */
    int64_t first_tensor; /* the lowest offset of a chunk that has a corner, or INT64_MAX */
    Model *safetensors;   /* its chunks by name, if it was written in that format */
} ChunkFile;

/* What all the tensors of a checkpoint share. */
typedef struct {
    VEC(Chunk) chunks;
    VEC(const Point *) points;
    VEC(ChunkFile) files;
    VEC(Array) views;
    Arena arena;
    uv_mutex_t lock; /* once it is loaded, guards `views`, `arena` and what opening changes */
} ChunkTable;

/* It lives in `arena`. */
ChunkTable *chunk_table_new(Arena *arena);

/* Whether what a file holds has the type and shape that the chunk of `whole` should. */
bool chunk_fits(const ChunkTable *table, const Chunk *chunk, const Array *whole,
                const Array *found);

/* `chunks` are indices in the table, which are copied. They lie inside the array. */
void chunks_attach(Array *array, Arena *arena, ChunkTable *table, const IntVec *chunks);
