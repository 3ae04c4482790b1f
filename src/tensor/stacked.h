/* Several arrays as one, along a new first axis. */
#pragma once

#include "tensor/array.h"

/* They are readable, of one shape, and decode to one Repr. The list must outlive the view. Where
 * their types differ, it has the plain type that they decode to. */
const Array *stacked_new(Arena *arena, const Array *const *arrays, int count, Error *error);
