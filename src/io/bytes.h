/* Anything that can be read at an offset: a file, a part of one, a zip member, memory.
 * A source lives as long as its arena, and any thread may read it. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

/* Compressed bytes, which can be read only from their start. */
typedef struct {
    int64_t size, stored_size;
    _Atomic int64_t inflated; /* so much of `size` is at hand */
} Compressed;

typedef struct Bytes Bytes;
struct Bytes {
    const char *name; /* for messages */
    int64_t size;
    /* Called only with ranges inside `size`. */
    bool (*read)(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error);

    /* These may be NULL. See bytes_confirm and bytes_expect. */
    bool (*confirm)(Bytes *bytes, Error *error);
    void (*expect)(Bytes *bytes, int64_t offset, int64_t size);

    bool is_remote; /* reading it downloads */

    /* For estimates: the compressed bytes that it lies in, or NULL, and about where. */
    const Compressed *within;
    int64_t within_at;
};

bool bytes_holds(const Bytes *bytes, int64_t offset, int64_t size);

/* Reads all of the range or fails. */
bool bytes_read(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error);

/* For many small reads in a row. What they gave may be used only once bytes_confirm has found,
 * after the last of them, that the source is still what was opened. */
bool bytes_read_unconfirmed(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error);
bool bytes_confirm(Bytes *bytes, Error *error);

/* Says that this range will be read soon, so that a slow source can fetch it in one piece. */
void bytes_expect(Bytes *bytes, int64_t offset, int64_t size);

/* The range, followed by a NUL, for the caller to free. */
char *bytes_load(Bytes *bytes, int64_t offset, int64_t size, Error *error);

Bytes *bytes_in_memory(Arena *arena, const char *name, const void *data, int64_t size);

/* The range must lie inside `whole`. */
Bytes *bytes_part(Arena *arena, Bytes *whole, int64_t offset, int64_t size);

/* Reverses each group of `unit` bytes. */
void bytes_swap(void *data, size_t size, size_t unit);
