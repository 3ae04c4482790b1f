/* Finds NaN and infinities, on all cores. */
#pragma once

#include "base/progress.h"
#include "tensor/array.h"

/* The first one after row-major position `after`, going round the end and back to it; or NONE. */
bool nonfinite_next(const Array *array, int64_t after, int64_t *found, Progress *progress,
                    Error *error);
