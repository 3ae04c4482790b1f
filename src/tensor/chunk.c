#include "tensor/chunk.h"

enum {
    STORED_BYTES = 256 << 10, /* fits the second cache */
    DECODED_BYTES = 1 << 20,
    CACHE_LINE = 64,
};

static bool reads_stored(const Array *array) {
    const DType *dtype = array->dtype;
    return array->reader && array->reader->ops->stored && dtype->decode && dtype->block_bytes &&
           TILE % dtype->block_elements == 0;
}

const DType *chunk_type(const Array *array) {
    static const DType *const decoded[] = {
        [REPR_F32] = DTYPE(F32),  [REPR_F64] = DTYPE(F64),  [REPR_I64] = DTYPE(I64),
        [REPR_U64] = DTYPE(U64),  [REPR_BOOL] = DTYPE(I64), [REPR_C128] = DTYPE(C128),
        [REPR_TEXT] = DTYPE(U64),
    };
    return reads_stored(array) ? array->dtype : decoded[array->dtype->repr];
}

int64_t chunk_grain(const Array *array) {
    int bytes = reads_stored(array) ? STORED_BYTES : DECODED_BYTES;
    int64_t tiles = MAX(bytes / dtype_bytes(chunk_type(array), TILE), 1);
    return MAX(tiles, array->long_run / TILE) * TILE;
}

bool chunk_read(Chunk *chunk, const Array *array, int64_t first, int64_t count, Error *error) {
    const DType *dtype = chunk_type(array);
    if (dtype != chunk->dtype)
        chunk->kernels = kernels_best(dtype);
    chunk->dtype = dtype;
    chunk->first = first;
    chunk->count = count;
    size_t size = dtype_bytes(dtype, count);
    if (size > chunk->capacity) {
        chunk->memory = mem_resize(chunk->memory, (chunk->capacity = size) + CACHE_LINE, 1);
        chunk->data = (uint8_t *)chunk->memory + (-(uintptr_t)chunk->memory & (CACHE_LINE - 1));
    }
    return reads_stored(array) ? array->reader->ops->stored(array, first, count, chunk->data, error)
                               : array_read_run(array, first, count, chunk->data, error);
}

void chunk_free(Chunk *chunk) {
    free(chunk->memory);
    *chunk = (Chunk){0};
}

const float *chunk_floats(const Chunk *chunk, int64_t at, int count, float *room) {
    if (chunk->dtype == DTYPE(F32))
        return (const float *)chunk->data + at;
    chunk->kernels.widen(chunk_stored(chunk, at), ceil_div(count, chunk->dtype->block_elements),
                         room);
    return room;
}

void chunk_decode(const Chunk *chunk, int64_t at, int count, void *out) {
    chunk->dtype->decode(chunk_stored(chunk, at), ceil_div(count, chunk->dtype->block_elements),
                         out);
}

void chunk_reals(const Chunk *chunk, int64_t at, int count, double *out) {
    if (chunk->kernels.widen) {
        float room[TILE];
        const float *floats = chunk_floats(chunk, at, count, room);
        for (int i = 0; i < count; i++)
            out[i] = floats[i];
    } else if (chunk->dtype->repr == REPR_F64) {
        chunk_decode(chunk, at, count, out);
    } else {
        _Alignas(double) char values[TILE * REPR_LARGEST];
        chunk_decode(chunk, at, count, values);
        Repr repr = chunk->dtype->repr;
        bool integers = repr == REPR_I64 || repr == REPR_BOOL;
        for (int i = 0; i < count; i++)
            out[i] =
                integers ? (double)(int64_t)load_le(values + 8 * i, 8) : repr_real(repr, values, i);
    }
}
