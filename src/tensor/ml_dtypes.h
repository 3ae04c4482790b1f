/* Types by the names that NumPy, ml_dtypes and JAX give them, such as "bfloat16". */
#pragma once

#include "tensor/dtype.h"

/* As NumPy holds them: types of under 8 bits take a byte an element. NULL for another name. */
const DType *ml_dtype_named(const char *name);
