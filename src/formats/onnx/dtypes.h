/* ONNX's numbers for element types. Graphs keep them in attributes, such as the `to` of a Cast. */
#pragma once

#include "tensor/dtype.h"

/* NULL for UNDEFINED, and for a number that is not known. */
const DType *dtype_of_onnx_code(int64_t code);
