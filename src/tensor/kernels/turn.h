/* Transposes a matrix in memory. */
#pragma once

#include <stdint.h>

typedef struct {
    int64_t rows, columns;       /* of the matrix that is read */
    int64_t in_pitch, out_pitch; /* bytes from one row to the next, on each side */
} Turn;

/* A value takes `size` bytes. The two sides do not overlap. */
void turn_matrix(Turn turn, int64_t size, const char *in, char *out);
