/* A view that has a few runs of one axis of its base, one after the other. */
#pragma once

#include "tensor/array.h"

/* The runs have steps of 1, and are copied. */
const Array *joined_new(Arena *arena, const Array *base, int axis, const Range *runs, int count);

/* The base's index on that axis, for one of the view's. */
int64_t joined_source(const Array *view, int64_t index);
