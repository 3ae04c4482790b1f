#include "tensor/slab.h"

enum {
    STORED_BYTES = 512 << 10, /* fits the second cache of a recent processor */
    DECODED_BYTES = 1 << 20,
    REMOTE_RUN_BYTES = 256 << 20,
    CACHE_LINE = 64,
};

static bool reads_stored(const Array *array) {
    const DType *dtype = array->dtype;
    return array->reader && array->reader->ops->stored && dtype->decode && dtype->block_bytes &&
           TILE % dtype->block_elements == 0;
}

const DType *slab_type(const Array *array) {
    static const DType *const decoded[] = {
        [REPR_F32] = DTYPE(F32),  [REPR_F64] = DTYPE(F64),  [REPR_I64] = DTYPE(I64),
        [REPR_U64] = DTYPE(U64),  [REPR_BOOL] = DTYPE(I64), [REPR_C128] = DTYPE(C128),
        [REPR_TEXT] = DTYPE(U64),
    };
    return reads_stored(array) ? array->dtype : decoded[array->dtype->repr];
}

int64_t slab_cached_grain(const Array *array) {
    int bytes = reads_stored(array) ? STORED_BYTES : DECODED_BYTES;
    return MAX(bytes / dtype_bytes(slab_type(array), TILE), 1) * TILE;
}

int64_t slab_grain(const Array *array) {
    return MAX(slab_cached_grain(array), (int64_t)array->long_run / TILE * TILE);
}

int64_t slab_long_run(const Array *array, size_t size) {
    if (!array->long_run || !array_is_remote(array))
        return array->long_run;
    return MAX(array->long_run, MIN(array->count, REMOTE_RUN_BYTES / (int64_t)size));
}

bool slab_read_into(const Array *array, int64_t first, int64_t count, void *out, Error *error) {
    return reads_stored(array) ? array->reader->ops->stored(array, first, count, out, error)
                               : array_read_run(array, first, count, out, error);
}

bool slab_read(Slab *slab, const Array *array, int64_t first, int64_t count, Error *error) {
    const DType *dtype = slab_type(array);
    if (dtype != slab->dtype)
        slab->kernels = kernels_up_to(KERNELS_BEST, dtype);
    slab->dtype = dtype;
    slab->first = first;
    slab->count = count;
    size_t size = dtype_bytes(dtype, count);
    if (size > slab->capacity) {
        slab->memory = mem_resize(slab->memory, (slab->capacity = size) + CACHE_LINE, 1);
        slab->data = (uint8_t *)slab->memory + (-(uintptr_t)slab->memory & (CACHE_LINE - 1));
    }
    return slab_read_into(array, first, count, slab->data, error);
}

Slab slab_part(const Slab *slab, int64_t first, int64_t count) {
    uint8_t *data = slab->data + dtype_bytes(slab->dtype, first - slab->first);
    return (Slab){first, count, slab->dtype, slab->kernels, .data = data};
}

void slab_free(Slab *slab) {
    free(slab->memory);
    *slab = (Slab){0};
}

const float *slab_floats(const Slab *slab, int64_t at, int count, float *room) {
    if (slab->dtype == DTYPE(F32))
        return (const float *)slab->data + at;
    slab->kernels.widen(slab_stored(slab, at), ceil_div(count, slab->dtype->block_elements), room);
    return room;
}

void slab_decode(const Slab *slab, int64_t at, int count, void *out) {
    slab->dtype->decode(slab_stored(slab, at), ceil_div(count, slab->dtype->block_elements), out);
}

void slab_reals(const Slab *slab, int64_t at, int count, double *out) {
    if (slab->kernels.widen) {
        float room[TILE];
        const float *floats = slab_floats(slab, at, count, room);
        for (int i = 0; i < count; i++)
            out[i] = floats[i];
    } else if (slab->dtype->repr == REPR_F64) {
        slab_decode(slab, at, count, out);
    } else {
        _Alignas(double) char values[TILE * REPR_LARGEST];
        slab_decode(slab, at, count, values);
        Repr repr = slab->dtype->repr;
        bool integers = repr == REPR_I64 || repr == REPR_BOOL;
        for (int i = 0; i < count; i++)
            out[i] =
                integers ? (double)(int64_t)load_le(values + 8 * i, 8) : repr_real(repr, values, i);
    }
}
