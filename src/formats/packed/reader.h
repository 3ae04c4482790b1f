/* Reading a packed weight. A scheme decodes short runs of elements; any window is made of those. */
#pragma once

#include "model/model.h"

enum { LONGEST_RUN = 8192 };

/* Schemes embed this as their first member. They name their pieces by index in the model. */
typedef struct {
    Reader reader; /* its ops are a PackedOps */
    const Model *model;
    int codes;
} Packed;

typedef struct {
    ReaderOps ops; /* {.window = packed_read_window} */
    /* Decodes up to LONGEST_RUN elements from row-major position `first`. */
    bool (*run)(const Packed *packed, int64_t first, int count, float *out, Error *error);
} PackedOps;

bool packed_read_window(const Array *array, const Window *window, void *out, Error *error);

/* Has room for LONGEST_RUN bytes, wherever they start, and for fields to be loaded past them. */
typedef struct {
    uint8_t room[LONGEST_RUN + 64];
} RunBytes;

/* A piece's stored bytes from `at`, whatever its type. They lie in `buffer`; NULL on failure. */
const uint8_t *packed_bytes(const Packed *packed, int piece, int64_t at, int size, RunBytes *buffer,
                            Error *error);

/* A piece's values from row-major position `first`. */
bool packed_floats(const Packed *packed, int piece, int64_t first, int count, float *out,
                   Error *error);

/* The group of each of `count` inputs from `first`: as `piece` lists them, or if that is NONE,
 * in runs of `size`. Fails if one is not among the `groups`. */
bool packed_groups(const Packed *packed, int piece, int64_t size, int64_t groups, int64_t first,
                   int count, int *out, Error *error);

/* The field of 1 to 8 bits that starts at bit `at`, counting from the lowest. */
static inline int packed_field(const uint8_t *bytes, int64_t at, int bits) {
    return (int)(load_le(bytes + (at >> 3), 2) >> (at & 7)) & ((1 << bits) - 1);
}
