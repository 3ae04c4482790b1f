/* ggml's block types: a run of elements stored as small codes beside the scales that they share.
 * Each decodes to the floats that ggml gives, bit for bit, so the order of operations matters. */
#pragma once

#include "io/bytes.h"
#include "tensor/dtype.h"
#include "tensor/floats.h"

/* Each list ends with NULL. Others find a type through dtype_named. */
extern const DType *const simple_blocks[], *const k_blocks[], *const iq_blocks[];

/* `count` numbers of `size` bytes each, from byte `at` of a block. */
typedef struct {
    int at, count, size;
} Words;

/* Defines the DType `id` from decode_`id`, which decodes one block. The Words that follow are
 * what a big-endian file stores the other way round. */
#define BLOCK_TYPE(id, elements, bytes, ...)                                                \
    static void decode_all_##id(const uint8_t *in, size_t blocks, void *out) {              \
        for (size_t block = 0; block < blocks; block++)                                     \
            decode_##id(in + block * (bytes), (float *)out + block * (elements));           \
    }                                                                                       \
    static void swap_##id(uint8_t *block) {                                                 \
        static const Words words[] = {__VA_ARGS__};                                         \
        for (int i = 0; i < COUNT_OF(words); i++)                                           \
            bytes_swap(block + words[i].at, words[i].count * words[i].size, words[i].size); \
    }                                                                                       \
    static const DType id = {#id, elements, bytes, REPR_F32, decode_all_##id, "<f4", swap_##id}

static inline float load_f16(const uint8_t *at) {
    return float_from_f16(load_le(at, 2));
}

/* Field `index` of fields that are `width` bits wide, lowest bits first. */
static inline int load_field(const uint8_t *fields, int index, int width) {
    return fields[index * width / 8] >> index * width % 8 & ((1 << width) - 1);
}
