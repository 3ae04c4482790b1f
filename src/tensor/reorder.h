/* A view of an array with its rows in another order. */
#pragma once

#include "tensor/array.h"

/* Takes each group of down * across entries of the first axis as a table of that shape, and
 * transposes it. The axis holds whole groups. The view lives in `arena` and reads through `base`.
 */
const Array *reorder_rows(Arena *arena, const Array *base, int64_t down, int64_t across);
