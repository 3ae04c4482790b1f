/* Arrays of indices: those that name nothing yet, and orders. */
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

/* 0 to `count` - 1, as sort_indices orders them. For free(). */
int *sorted_indices(int count, int (*compare)(int a, int b, void *context), void *context);
/* Puts the item that was at `order[i]` at `i`. */
void move_into_order(void *items, int count, size_t size, const int *order);
/* Both in one. Items that compare equal keep their order. */
void sort_items(void *items, int count, size_t size, int (*compare)(int a, int b, void *context),
                void *context);
