/* Reading a packed weight. A scheme decodes short runs of elements; any window is made of those. */
#pragma once

#include "model/model.h"

enum { LONGEST_RUN = 8192, BYTES_SLACK = 64 };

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

/* A piece's stored bytes from `at`, whatever its type; NULL on failure. They lie in `buffer`, which
 * takes BYTES_SLACK more, so that they can start inside an element. A NUL follows them. */
const uint8_t *packed_bytes(const Packed *packed, int piece, int64_t at, int size, uint8_t *buffer,
                            Error *error);

/* Values from row-major position `first`, of an array of integers or of narrow floats. */
bool packed_read_floats(const Array *array, int64_t first, int count, float *out, Error *error);

/* The same of a piece. */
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
