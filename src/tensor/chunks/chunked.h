/* The reader of an array whose values lie in boxes, each stored by itself. It cuts a window along
 * the boxes and puts the parts together. A kind of storage says which boxes a window may meet, and
 * reads one. */
#pragma once

#include "tensor/array.h"

typedef struct {
    int64_t index; /* as its kind numbers them */
    const int64_t *corner, *shape;
} Box;

/* Returns false to end the search. */
typedef bool BoxVisitor(void *context, const Box *box);

/* Windows that come with a box count from its corner, and are not empty. */
typedef struct {
    /* Visits at least the boxes that the window meets, each once. */
    void (*search)(const Array *array, const Window *window, BoxVisitor *visit, void *context);
    bool (*read)(const Array *array, const Box *box, const Window *window, void *out, Error *error);
    void (*needs)(const Array *array, const Box *box, const Window *window, Needs *needs);
    /* For boxes that may overlap or leave gaps: makes the error for a gap. Otherwise NULL. */
    void (*tell_gap)(const Array *array, Error *error);
} BoxOps;

/* A kind of storage makes its reader's `window` and `needs` of these two. `value_size` is that of
 * the values that `read` gives. */
bool chunked_read(const BoxOps *ops, const Array *array, const Window *window, size_t value_size,
                  void *out, Error *error);
void chunked_add_needs(const BoxOps *ops, const Array *array, const Window *window, Needs *needs);

/* The part of `range` within [low, low + size), counted from `low`, and the steps before it. */
Range range_clip(Range range, int64_t low, int64_t size, int64_t *skipped);
