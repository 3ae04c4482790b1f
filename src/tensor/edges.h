/* What a short print of an array shows: the first and last `edge` entries of each axis that has
 * more than twice as many. */
#pragma once

#include "tensor/array.h"

/* The view lives in `arena` and reads through `base`. It is read only in runs. */
const Array *edges_view(Arena *arena, const Array *base, int64_t edge);
