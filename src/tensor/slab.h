/* A run of an array's elements, held as stored where the reader allows, and decoded tile by tile.
 */
#pragma once

#include "tensor/array.h"
#include "tensor/kernels/kernels.h"

/* All zeros is an empty one. It keeps its memory from one read to the next. */
typedef struct {
    int64_t first, count; /* row-major, in the array */
    const DType *dtype;   /* of `data`: the array's own, or the plain type that it decodes to */
    Kernels kernels;
    uint8_t *data;
    void *memory;
    size_t capacity;
} Slab;

/* The type that its slabs have. */
const DType *slab_type(const Array *array);

/* How many elements stay in the processor's cache, and how many to read at a time, which may be
 * more. Both are multiples of TILE. */
int64_t slab_cached_grain(const Array *array);
int64_t slab_grain(const Array *array);

/* How many elements of `size` bytes to read at a time from an array that has a `long_run`. Of a
 * remote one that is far more, since the gaps between short reads are downloaded too. */
int64_t slab_long_run(const Array *array, size_t size);

/* The array is readable, and `first` is a multiple of TILE. */
bool slab_read(Slab *slab, const Array *array, int64_t first, int64_t count, Error *error);
void slab_free(Slab *slab);

/* What a slab would hold, from any position that starts a block of its type. */
bool slab_read_into(const Array *array, int64_t first, int64_t count, void *out, Error *error);

/* Some of its elements, from position `first` of the array, in the same memory. */
Slab slab_part(const Slab *slab, int64_t first, int64_t count);

/* Below, `at` counts from the start of the slab and starts a block, `count` is at most TILE,
 * and the output has room for TILE values. */

static inline const uint8_t *slab_stored(const Slab *slab, int64_t at) {
    return slab->data + at / slab->dtype->block_elements * slab->dtype->block_bytes;
}

/* Only with `kernels.widen`. Returns `room`, or the slab's own memory. */
const float *slab_floats(const Slab *slab, int64_t at, int count, float *room);

/* In the Repr of the slab's type. */
void slab_decode(const Slab *slab, int64_t at, int count, void *out);

/* As repr_real gives them. */
void slab_reals(const Slab *slab, int64_t at, int count, double *out);

/* The number of elements in the tile that starts `at`. */
static inline int slab_tile(const Slab *slab, int64_t at) {
    return (int)MIN(slab->count - at, TILE);
}
