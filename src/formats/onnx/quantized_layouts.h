/* Lays the scales of a quantized weight over its codes, as each family of ops defines it. */
#pragma once

#include "formats/onnx/quantized.h"

/* Each takes a weight that has its op, its operands and the form of its codes, and completes it.
 * `axis` is that of the op's table, for those whose attributes do not name one. */
typedef Verdict Fitter(Arena *arena, Quantized *weight, int axis);

Fitter fit_whole;           /* one scale */
Fitter fit_axis;            /* or one for each index of `axis` */
Fitter fit_columns;         /* or one for each column of each matrix */
Fitter fit_gemm;            /* or one for each output, whether the matrix is transposed or not */
Fitter fit_recurrent;       /* one for each direction, or for each of their columns */
Fitter fit_dequantize;      /* DequantizeLinear */
Fitter fit_n_bits;          /* MatMulNBits */
Fitter fit_gathered_blocks; /* GatherBlockQuantized */
Fitter fit_bitsandbytes;    /* MatMulBnb4 */

/* An attribute that is one integer, or else `otherwise`. */
int64_t op_integer(const Op *op, const char *name, int64_t otherwise);
