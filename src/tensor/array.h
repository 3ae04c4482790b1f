/* An array is a type, a shape and a way to read values. Files, live processes, packed weights and
 * views of other arrays all look the same from here. Any thread may read one. */
#pragma once

#include "base/limits.h"
#include "io/needs.h"
#include "tensor/dtype.h"

typedef struct {
    int64_t start, count, step; /* the step may be negative */
} Range;

/* A range on each axis. Its values come in row-major order. */
typedef struct {
    Range axes[LIMIT_RANK];
} Window;

typedef struct Array Array;
typedef struct Permutation Permutation;
struct Stats;

/* Readers embed this as their first member. */
typedef struct {
    const struct ReaderOps *ops;
} Reader;

typedef struct ReaderOps {
    /* Decodes a window, which is inside the array and not empty. */
    bool (*window)(const Array *array, const Window *window, void *out, Error *error);
    /* Optional: decodes a run, where that takes fewer reads than its windows do. */
    bool (*run)(const Array *array, int64_t first, int64_t count, void *out, Error *error);
    /* Optional: the little-endian stored blocks of `count` elements from row-major position
     * `first`, which starts a block. Scans use it to skip decoding. */
    bool (*stored)(const Array *array, int64_t first, int64_t count, void *out, Error *error);
    /* Optional: the statistics of the whole array, where they are cheaper than its values. */
    bool (*stats)(const Array *array, struct Stats *stats, Error *error);
    /* Optional: for an array whose storage has its axes in another order, that order. */
    const Permutation *(*permutation)(const Array *array);
    /* Adds the bytes that `window` would read, and reads none. A reader that needs bytes to know,
     * such as an index, adds all that it might read. NULL where values come from no file. */
    void (*needs)(const Array *array, const Window *window, Needs *needs);
} ReaderOps;

struct Array {
    const DType *dtype;   /* NULL when not known */
    const int64_t *shape; /* row-major, as PyTorch shows it */
    int rank;             /* NONE when the shape is not known */
    int long_run;         /* if not 0, a run of fewer elements takes many short reads */
    int64_t count;        /* elements; 0 when the shape is not known */
    const Reader *reader; /* NULL when there are no values */
    const char *absence;  /* why there are none */
    bool is_left_out;     /* that is no fault: nobody asked for them to be kept */
};

struct Permutation {
    Array stored;         /* the same values, with the axes as the storage has them */
    const int64_t *steps; /* for each of those axes, its stride in the array's row-major order */
};

/* Checks the shape against the limits and copies it into `arena`. */
bool array_set_shape(Array *array, Arena *arena, const int64_t *shape, int64_t rank, Error *error);

/* The same without the copy. */
bool array_borrow_shape(Array *array, const int64_t *shape, int64_t rank, Error *error);

bool array_same_shape(const Array *a, const Array *b);

/* Appends "[2, 3]", or "?". */
void array_add_shape(Text *text, const Array *array);
/* A list, or null. */
cJSON *shape_to_json(const Array *array);

/* Fails, with the reason, unless the array has values that can be decoded. */
bool array_check_readable(const Array *array, Error *error);

/* Each decodes into `out`, which takes values of the dtype's Repr. A run is `count` elements from
 * row-major position `first`. */
bool array_read_window(const Array *array, const Window *window, void *out, Error *error);
bool array_read_run(const Array *array, int64_t first, int64_t count, void *out, Error *error);

/* Decodes a run of any real type to floats. */
bool array_read_floats(const Array *array, int64_t first, int64_t count, float *out, Error *error);
/* As the first two, for a read that stands alone, as for a screen. All that it needs is first
 * fetched together, in few reads (io/batch.h). */
bool array_fetch_window(const Array *array, const Window *window, void *out, Error *error);
bool array_fetch_run(const Array *array, int64_t first, int64_t count, void *out, Error *error);

/* Adds the bytes that reading the window would need. NULL stands for the whole array. */
void array_add_needs(const Array *array, const Window *window, Needs *needs);
void array_add_run_needs(const Array *array, int64_t first, int64_t count, Needs *needs);

/* True when reading it downloads, going by its first value. */
bool array_is_remote(const Array *array);

/* The largest window that starts a run, which is not empty. Returns how many values it has. */
int64_t array_leading_window(const Array *array, int64_t first, int64_t count, Window *window);

/* The index on each axis of a row-major position, and back. */
void array_unravel(const Array *array, int64_t position, int64_t *index);
int64_t array_ravel(const Array *array, const int64_t *index);

int64_t window_count(const Window *window, int rank);

/* Steps `index` to the next position in the window's first `axes` axes, counting from 0 on each.
 * False after the last. */
bool window_advance(const Window *window, int axes, int64_t *index);

/* Copies the row-major values of `part` into `out`, which holds those of `whole`. Only the counts
 * of the windows matter: the part starts at index `corner` of the whole. */
void window_place(const Window *whole, const Window *part, const int64_t *corner, int rank,
                  size_t value_size, const void *values, void *out);
