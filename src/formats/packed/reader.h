/* Reading a packed weight. A scheme says which parts of its pieces a patch of the weight takes,
 * and decodes short runs of elements from those. Any window, and its needs, is made of the two. */
#pragma once

#include "formats/packed/fetch.h"

enum { LONGEST_RUN = MOST_GROUPS };

/* Schemes embed this as their first member. They name their pieces by index in the model. */
typedef struct {
    Reader reader; /* its ops are a PackedOps */
    const Model *model;
    FetchPool *pool;
    int64_t width; /* of the rows that its patches are counted in */
    int codes;
} Packed;

typedef struct {
    ReaderOps ops; /* PACKED_READER_OPS */
    /* Fills in those of the PIECE_COUNT that it has. The codes are there already. */
    void (*pieces)(const Packed *packed, Piece *pieces);
    void (*want)(const Packed *packed, Patch patch, Fetch *fetch);
    /* Decodes up to LONGEST_RUN elements from row-major position `first`. */
    void (*decode)(const Packed *packed, const Fetch *fetch, int64_t first, int count, float *out);
    /* All groups are loaded before `want` is called, except when it is only asked for needs. */
    bool wants_by_groups;
} PackedOps;

#define PACKED_READER_OPS \
    { .window = packed_read_window, .run = packed_read_run, .needs = packed_add_needs }

bool packed_read_window(const Array *array, const Window *window, void *out, Error *error);
bool packed_read_run(const Array *array, int64_t first, int64_t count, void *out, Error *error);
void packed_add_needs(const Array *array, const Window *window, Needs *needs);

/* For NONE, a piece that is lacking. */
Piece packed_piece(const Packed *packed, int tensor);

/* Multiplies each of the values. */
static inline void packed_multiply(const Fetch *fetch, float factor, int count, float *values) {
    fetch->kernels.scale(&(Scaling){.scales = &factor, .block = count}, count, values);
}

/* The blocks of `size` that elements [first, first + count) lie in. */
static inline int64_t blocks_spanned(int64_t first, int64_t count, int64_t size) {
    return (first + count - 1) / size - first / size + 1;
}
