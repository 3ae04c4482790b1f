/* Weights whose codes lie in row-major order under a grid of scales:
 * value = (code - zero) * scale. One scale, one for each row and one for each block are grids. */
#pragma once

#include "formats/packed/pairing.h"

typedef enum {
    CODES_FLOAT8,   /* of the stored type, if that is one */
    CODES_FLOAT4,   /* E2M1 */
    CODES_SIGNED,   /* fields of `bits` bits, in two's complement */
    CODES_UNSIGNED, /* likewise, with no sign */
    CODES_CENTRED,  /* less half their range; a row fills whole words */
} Codes;

/* Which codes share a byte. */
typedef enum {
    ORDER_LOW_FIRST,  /* neighbours in a row */
    ORDER_HIGH_FIRST, /* the same, for 4 bits */
    ORDER_ROW_PAIRS,  /* two neighbours in a column, low first */
    ORDER_ROW_BANDS,  /* the rows are cut into bands, and a byte has one code of each */
} Order;

typedef enum {
    FINISH_TIMES_GLOBAL,      /* each scale is multiplied by one more, if there is one */
    FINISH_OVER_GLOBAL,       /* or divided */
    FINISH_CODES_OVER_GLOBAL, /* each code is multiplied by its reciprocal */
    FINISH_GLOBAL_IS_LARGEST, /* it is the largest size that NVFP4 then reaches */
    FINISH_BY_127,            /* the scale is the row's largest size */
    FINISH_OVER_SCALE,        /* value = code / scale */
    FINISH_PLUS_ZERO,         /* value = code * scale + zero */
    FINISH_LESS_ZERO,         /* value = code * scale - zero */
} Finish;

enum { TILE_ROWS = 128, TILE_COLUMNS = 4 };

typedef struct {
    int64_t size, block;
} StackAxis;

typedef struct {
    Packed packed;
    int scales, zeros, g_idx, global; /* all but the first may be NONE */
    Codes codes : 8;
    Order order : 8;
    Finish finish : 8;
    int bits : 8;
    int named_bits : 8; /* if not 0, the codes use only this many of their bits */
    DTypeId byte_codes : 8, byte_scales : 8; /* the 8-bit floats that plain bytes stand for */
    bool tiled;                              /* the scales are in cuBLAS's order, and padded */
    int64_t rows, columns;                   /* the weight as a stack of matrices */
    int64_t block_rows, block_columns;
    /* The stack's axes, from the last, and then a 0. NULL if each matrix has its own scales. */
    const StackAxis *stack;
} Grid;

/* One with these scales, which may be floats, or bytes that are exponents, and no other piece. */
Grid grid_new(Codes codes, int scales);

/* Lays the scales over codes of this shape, one for each block of the sizes `blocks`. False unless
 * all pieces fit. */
bool grid_lay(Grid *grid, Pairing *pairing, const Array *whole, const int64_t *blocks);

/* The type that its weight is shown with. */
const DType *grid_dtype(const Grid *grid);

/* Lays the scales over the weight, and joins it. With no `blocks`, the shape of the scales and the
 * settings tell them. The weight needs no type. */
bool grid_join(Pairing *pairing, Grid *grid, Weight weight, const int64_t *blocks);

/* The same for a scale for each `group` along one axis. */
bool grid_join_groups(Pairing *pairing, Grid *grid, Weight weight, int axis, int64_t group);

/* The same for bytes of two 4-bit codes, which lie along the axis that the groups do. */
bool grid_join_fp4(Pairing *pairing, Grid *grid, int64_t group, Weight weight);

static inline int64_t grid_columns(const Grid *grid) {
    return ceil_div(grid->columns, grid->block_columns);
}
