/* Reads windows and statistics from a copy, or from a weight where it lies. */
#pragma once

#include "agent/ggml/models.h"

typedef struct {
    int64_t count, nan, inf, zeros;
    int64_t finite;
    double min, max, mean, squares;
    double m2, m3, m4; /* sums of powers of the distance from the mean */
    int64_t min_at, max_at, nan_at, inf_at;
} Moments;

/* Rows that follow one another without gaps. Start one with {.form, .bytes}, or values_of_weight.
 */
typedef struct {
    Form form;
    const char *bytes;
    Model *model; /* of a weight; borrowed */
    int file;     /* of a weight that is not read from memory; or NONE */
    int64_t offset;
    /* If set, it is called now and then in a long read, and stops that by failing. */
    bool (*tick)(void *data, Error *error);
    void *tick_data;
} Values;

typedef struct {
    int64_t start, count, step;
} Range;

/* Under models_lock: why its values cannot be had, or NULL. */
const char *weight_absence(const Weight *weight);

bool values_of_weight(Values *values, Model *model, const char *path, Error *error);
void values_close(Values *values);

/* Elements `first` to `first + count`, which must be whole blocks, as they are stored. */
bool values_fetch(Values *values, int64_t first, int64_t count, void *out, Error *error);

/* `ranges` has all four axes, from the innermost, and lies inside the tensor. */
bool values_window(Values *values, const Range *ranges, Output *out, Error *error);

bool values_measure(Values *values, Moments *moments, Error *error);
void moments_write(Output *out, const char *key, const Moments *moments);

/* How many elements are taken at a time. All block sizes divide it. */
enum { PIECE = 4096 };
