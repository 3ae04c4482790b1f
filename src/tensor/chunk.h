/* A run of an array's elements, held as stored where the reader allows, and decoded tile by tile.
 */
#pragma once

#include "tensor/array.h"
#include "tensor/kernels.h"

/* All zeros is an empty one. It keeps its memory from one read to the next. */
typedef struct {
    int64_t first, count; /* row-major, in the array */
    const DType *dtype;   /* of `data`: the array's own, or the plain type that it decodes to */
    Kernels kernels;
    uint8_t *data;
    void *memory;
    size_t capacity;
} Chunk;

/* The type that its chunks have. */
const DType *chunk_type(const Array *array);

/* How many elements to read at a time: a multiple of TILE. */
int64_t chunk_grain(const Array *array);

/* The array is readable, and `first` is a multiple of TILE. */
bool chunk_read(Chunk *chunk, const Array *array, int64_t first, int64_t count, Error *error);
void chunk_free(Chunk *chunk);

/* Below, `at` counts from the start of the chunk and starts a block, `count` is at most TILE,
 * and the output has room for TILE values. */

static inline const uint8_t *chunk_stored(const Chunk *chunk, int64_t at) {
    return chunk->data + at / chunk->dtype->block_elements * chunk->dtype->block_bytes;
}

/* Only with `kernels.widen`. Returns `room`, or the chunk's own memory. */
const float *chunk_floats(const Chunk *chunk, int64_t at, int count, float *room);

/* In the Repr of the chunk's type. */
void chunk_decode(const Chunk *chunk, int64_t at, int count, void *out);

/* As repr_real gives them. */
void chunk_reals(const Chunk *chunk, int64_t at, int count, double *out);

/* The number of elements in the tile that starts `at`. */
static inline int chunk_tile(const Chunk *chunk, int64_t at) {
    return (int)MIN(chunk->count - at, TILE);
}
