/* Views of part of an array. A view lives in its arena and reads through its base, which must
 * outlive it. */
#pragma once

#include "tensor/array.h"

/* The view that NumPy gives for base[TEXT]: indices, start:stop:step, ... and None.
 * The brackets may be left out. */
const Array *slice_parse(Arena *arena, const Array *base, const char *text, Error *error);

/* The first and last `edge` entries of each axis that has more than twice as many. */
const Array *slice_edges(Arena *arena, const Array *base, int64_t edge);
