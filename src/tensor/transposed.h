/* A view of a matrix with its two axes swapped. */
#pragma once

#include "tensor/array.h"

/* The view lives in `arena` and reads through `base`, which has two axes. */
const Array *transposed_view(Arena *arena, const Array *base);
