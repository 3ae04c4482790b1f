/* The reader for a tensor of a distributed checkpoint. Each of its chunks is a whole torch.save
 * archive, somewhere in some file, and is opened when it is first read, unless it comes with a
 * reader. */
#pragma once

#include "tensor/array.h"

typedef struct {
    Bytes *archive;
    const int64_t *corner, *shape;
    Array array; /* has a reader once the chunk is open */
} SavedChunk;

/* Whether what a file holds has the type and shape that the chunk of `whole` should. */
bool saved_chunk_fits(const SavedChunk *chunk, const Array *whole, const Array *found);

/* What all the tensors of a checkpoint share. It lives in `arena`. */
typedef struct ChunkStore ChunkStore;
ChunkStore *chunk_store_new(Arena *arena);

/* The chunks lie inside the array, and outlive it. */
void chunks_attach(Array *array, Arena *arena, ChunkStore *store, SavedChunk *chunks, int count);
