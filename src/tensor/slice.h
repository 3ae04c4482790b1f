/* Views of part of an array. A view lives in its arena and reads through its base, which must
 * outlive it. */
#pragma once

#include "tensor/array.h"

/* The view that NumPy gives for base[TEXT]: indices, start:stop:step, ... and None.
 * The brackets may be left out. */
const Array *slice_parse(Arena *arena, const Array *base, const char *text, Error *error);

/* For a view from slice_parse that is not its base: the base's position of one of its own. */
int64_t slice_position_in_base(const Array *view, int64_t position);

/* The first and last `edge` entries of each axis that has more than twice as many. */
const Array *slice_edges(Arena *arena, const Array *base, int64_t edge);
