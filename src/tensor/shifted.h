/* A view of an array with a number added to every value. */
#pragma once

#include "tensor/array.h"

/* Sums are rounded to f16 if that is the base's type, and else to f32, or to f64 for that type. The
 * view lives in `arena` and reads through `base`. Integers stay as they are. */
const Array *shifted_view(Arena *arena, const Array *base, float shift);
