/* The readers for values that lie in a byte source, or in memory. */
#pragma once

#include "tensor/array.h"

typedef struct {
    Bytes *bytes;
    int64_t offset;         /* in bytes, of the storage */
    int64_t first;          /* in elements, of the array within its storage */
    const int64_t *strides; /* in elements, not negative; NULL for row-major. Copied. */
    bool big_endian;
    /* For bytes that are made from others: adds those. May be NULL. */
    void (*add_needs)(Needs *needs, Bytes *bytes, int64_t offset, int64_t size);
} Storage;

/* Gives an array that has its dtype and shape a reader. When the values do not all lie inside the
 * source it gives it `absence` instead, which must outlive it, and returns false. */
bool stored_attach(Array *array, Arena *arena, Storage storage, const char *absence);

/* For readers of many small storages, which give none a reader of its own. `form` has the type and
 * shape of one. With `is_raw` the values, which are a block each, are not decoded. */
bool stored_read_window(const Array *form, const Storage *storage, const Window *window,
                        bool is_raw, void *out, Error *error);
void stored_add_needs(const Array *form, const Storage *storage, const Window *window,
                      Needs *needs);

/* The storage of an array that got its reader from stored_attach, or NULL. */
const Storage *stored_find(const Array *array);

/* True for such an array whose blocks lie end to end, in its own order. */
bool stored_is_row_major(const Array *array);

/* Like stored_attach, for row-major values that are decoded already, and outlive the array. */
void stored_attach_decoded(Array *array, Arena *arena, const void *values);
