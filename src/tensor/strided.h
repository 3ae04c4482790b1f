/* Views that take any array as a flat storage, and pick values from it by strides. So a view can be
 * a part, a transposition, another order of rows, or all of those at once. It lives in its arena
 * and reads through its base. Its type may be the plain one that the base's decodes to. */
#pragma once

#include "tensor/array.h"

enum { STRIDED_RANK = 4 };

/* In row-major positions of the base. */
typedef struct Strides {
    int64_t first;
    int rank;
    int64_t shape[STRIDED_RANK];
    int64_t strides[STRIDED_RANK]; /* not negative */
} Strides;

/* The base's position of one of the view's. */
int64_t strides_position(const Strides *strides, int64_t position);

/* True when they pick all of `count` values, in their order. */
bool strides_take_all(const Strides *strides, int64_t count);

/* Sorts the axes of `leader` into the order of its storage, and those of `follower` with them. */
void strides_sort(Strides *leader, Strides *follower);

/* A view that reaches beyond its base has no values. */
const Array *strided_view(Arena *arena, const Array *base, const Strides *strides);

/* The values of `base`, in their order, with the shape of `like`, which has as many. */
const Array *strided_reshape(Arena *arena, const Array *base, const Array *like);
