#include "formats/writing.h"

#include "tensor/floats.h"

#include <errno.h>
#include <uv.h>

enum { HALVES = 1 << 16 };

bool writing_put(FILE *file, const void *data, size_t size, Error *error) {
    return fwrite(data, 1, size, file) == size || fail(error, "%s", uv_strerror(-errno));
}

/* Every float of 8 bits is told by the upper half of the f32 that it widens to. */
static void narrow_to_f8(const DType *dtype, char *values, int64_t count) {
    uint8_t *codes = mem_array(uint8_t, HALVES);
    for (int code = 0; code <= UINT8_MAX; code++) {
        float number;
        dtype->decode(&(uint8_t){code}, 1, &number);
        codes[float_to_bits(number) >> 16] = code;
    }
    for (int64_t i = 0; i < count; i++)
        values[i] = (char)codes[load_le(values + i * sizeof(float), sizeof(float)) >> 16];
    free(codes);
}

static void narrow_one(const DType *dtype, const char *in, char *out) {
    if (dtype == DTYPE(F16)) {
        uint16_t half = float_to_f16(float_from_bits(load_le(in, sizeof(float))));
        memcpy(out, &half, sizeof half);
    } else if (dtype == DTYPE(BF16)) {
        memmove(out, in + 2, 2);
    } else if (dtype == DTYPE(C64)) {
        double parts[2];
        memcpy(parts, in, sizeof parts);
        memcpy(out, (float[]){(float)parts[0], (float)parts[1]}, 2 * sizeof(float));
    } else {
        memmove(out, in, dtype->block_bytes);
    }
}

void writing_narrow(const DType *dtype, char *values, int64_t count) {
    size_t wide = repr_size(dtype->repr);
    size_t size = dtype->block_bytes;
    if (dtype->repr == REPR_F32 && size == 1)
        narrow_to_f8(dtype, values, count);
    else if (size < wide)
        for (int64_t i = 0; i < count; i++)
            narrow_one(dtype, values + i * wide, values + i * size);
}
