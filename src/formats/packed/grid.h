/* Weights whose codes lie in row-major order under a grid of scales:
 * value = (code - zero) * scale. One scale, one for each row and one for each block are grids. */
#pragma once

#include "formats/packed/pairing.h"

typedef enum {
    CODES_FLOAT8,  /* of the stored type */
    CODES_FLOAT4,  /* E2M1, low nibble first */
    CODES_SIGNED,  /* bytes */
    CODES_CENTRED, /* fields of `bits` bits, less half their range; a row fills whole words */
} Codes;

typedef enum {
    FINISH_NONE,
    FINISH_BY_127,       /* the scale is the row's largest size */
    FINISH_OVER_GLOBAL,  /* each scale is divided by one more */
    FINISH_TIMES_GLOBAL, /* or multiplied */
} Finish;

typedef struct {
    Packed packed;
    int scales, zeros, g_idx, global; /* all but the first may be NONE */
    Codes codes : 8;
    Finish finish : 8;
    int bits : 8;
    int64_t rows, columns; /* the weight as a stack of matrices, each with its own grid */
    int64_t block_rows, block_columns;
} Grid;

/* One with these scales, which may be floats, or bytes that are exponents, and no other piece. */
Grid grid_new(Codes codes, int scales);

/* Lays the scales over the weight, which needs its shape, and joins it if all pieces fit. */
bool grid_join(Pairing *pairing, Grid *grid, Weight weight);
