/* One entry of an array's first axis, such as an expert in a stack. Unlike a slice, it is scanned
 * as fast as its array. */
#pragma once

#include "tensor/array.h"

/* The base is readable, not empty, and has two axes or more. The view lives in `arena`. */
const Array *entry_view(Arena *arena, const Array *base, int64_t index);
