/* A push onto a VEC that may fail, where vec_push would end the process. */
#pragma once

#include "base/memory.h"

/* `items` is the address of the VEC's pointer. */
static inline bool vec_make_room(void *items, int count, int *capacity, size_t size) {
    if (count < *capacity)
        return true;
    void *block;
    memcpy(&block, items, sizeof block);
    int grown = MAX(2 * MIN(count, 1 << 29), 8);
    block = grown > count ? realloc(block, grown * size) : NULL;
    if (!block)
        return false;
    memcpy(items, &block, sizeof block);
    *capacity = grown;
    return true;
}

/* The new item, which is not initialised, or NULL. */
#define vec_try_push(vec)                                                               \
    (vec_make_room(&(vec)->items, (vec)->count, &(vec)->capacity, sizeof *(vec)->items) \
         ? &(vec)->items[(vec)->count++]                                                \
         : NULL)
