/* Views of part of an array. A view lives in its arena and reads through its base, which must
 * outlive it. */
#pragma once

#include "tensor/meaning.h"

/* The view that NumPy gives for base[TEXT]: indices, start:stop:step, ... and None. The brackets
 * may be left out. Each item of named.h takes its own axis, and the other items go to the remaining
 * axes in order. `meanings` may be NULL. It points to a whole tensor's or to NULL, and then to the
 * view's. */
const Array *slice_parse(Arena *arena, const Array *base, const char *text,
                         const Meanings **meanings, Error *error);

/* The length of NAME in "NAME[SLICE]", or of all the text if it has no bracket. */
size_t slice_start(const char *text);

/* For a view from slice_parse that is not its base: the base's position of one of its own. */
int64_t slice_position_in_base(const Array *view, int64_t position);
