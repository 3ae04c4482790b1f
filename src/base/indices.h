/* Arrays of indices that name nothing yet. */
#pragma once

#include "base/arena.h"

static inline int *fill_with_none(int *indices, int count) {
    for (int i = 0; i < count; i++)
        indices[i] = NONE;
    return indices;
}

/* For free(). */
static inline int *mem_nones(int count) {
    return fill_with_none(mem_resize(NULL, MAX(count, 1), sizeof(int)), count);
}

static inline int *arena_nones(Arena *arena, int count) {
    return fill_with_none(arena_array(arena, int, count), count);
}
