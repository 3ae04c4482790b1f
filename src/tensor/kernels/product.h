/* The product of a tall matrix and a wide one, as a low-rank adapter has. */
#pragma once

#include <stdint.h>

typedef struct {
    const float *left, *right;     /* [rows, rank] and [rank, columns] */
    int64_t left_step, right_step; /* from one row to the next; the first may be negative */
    int64_t rows, rank, columns;
} Product;

/* Adds it to `out`, which is [rows, columns]. A value does not depend on its place in there. */
void product_add(const Product *product, float *out);
