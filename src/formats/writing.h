/* What the writers of formats share. */
#pragma once

#include "base/error.h"
#include "tensor/dtype.h"

#include <stdio.h>

bool writing_put(FILE *file, const void *data, size_t size, Error *error);

/* Turns decoded values back into elements of the plain `dtype`, in place. Nothing is lost if they
 * were widened from it. */
void writing_narrow(const DType *dtype, char *values, int64_t count);
