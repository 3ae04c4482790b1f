/* One value of an array, to the last bit. */
#pragma once

#include "lines/line.h"
#include "tensor/array.h"

/* "[3, 17]  -0.012084961  0xbc46  1 01111000 1000110". Of a block type it gives the block's bytes,
 * and of a value that is computed, no bits. It reads the array; if that fails, the line ends after
 * the index. */
bool element_describe(Line *line, const Array *array, int64_t position, Error *error);
