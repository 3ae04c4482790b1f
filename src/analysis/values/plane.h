/* An array as rows and columns: two of its axes, with one index on each of the others. */
#pragma once

#include "tensor/array.h"

enum { DOWN, ACROSS };

/* With NONE for DOWN, the one axis is folded into rows, as text is. A scalar has NONE for both. */
typedef struct {
    int of[2];
} Axes;

typedef struct {
    const Array *array;
    Axes axes;
    int64_t sizes[2], strides[2];
    int64_t origin; /* the row-major position of its first value */
    int64_t length; /* how many it has: the last row of a folded axis may be short */
} Plane;

/* A row and a column. */
typedef struct {
    int64_t at[2];
} Spot;

typedef struct {
    int64_t start[2], count[2];
} Region;

/* The neighbouring axes that hold the most values, passing over those of size one. */
Axes axes_choose(const Array *array);

/* Reads "0, 2", or one axis to fold. Negative ones count from the end. */
bool axes_parse(const Array *array, const char *text, Axes *axes, Error *error);

/* Reads an index on each axis, as in "[3, -1]", and gives its row-major position. */
bool position_parse(const Array *array, const char *text, int64_t *position, Error *error);

/* The plane that holds `position`, in an array that is not empty. A folded axis gets rows of
 * `fold` values. */
Plane plane_through(const Array *array, Axes axes, int64_t position, int64_t fold);
bool plane_equal(const Plane *a, const Plane *b);

static inline bool plane_is_folded(const Plane *plane) {
    return plane->axes.of[DOWN] == NONE;
}

/* True when the array's own order runs down the columns. */
static inline bool plane_is_turned(const Plane *plane) {
    return plane->axes.of[DOWN] > plane->axes.of[ACROSS];
}

/* NONE past the end. */
int64_t plane_position(const Plane *plane, Spot spot);
Spot plane_spot(const Plane *plane, int64_t position);

/* The index that labels a row or column. That of a folded row is its first value's. */
int64_t plane_label(const Plane *plane, int direction, int64_t at);

/* Decodes a region that is inside the plane and not empty. plane_offset finds a value in `out`. */
bool plane_read(const Plane *plane, const Region *region, void *out, Error *error);
int64_t plane_offset(const Plane *plane, const Region *region, Spot spot);

/* Adds the bytes that plane_read would need. */
void plane_add_needs(const Plane *plane, const Region *region, Needs *needs);

bool region_holds(const Region *region, Spot spot);
bool region_covers(const Region *region, const Region *part);
