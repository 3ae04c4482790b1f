/* NumPy's .npy files, and the .npz archives that hold several. */
#pragma once

#include "formats/format.h"

extern const Format format_npy, format_npz;

/* The type for a code such as "f4", or NULL. */
const DType *npy_plain_dtype(const char *code);
/* The type for a description such as "<f4", or one known by name alone. Sets its byte order. */
const DType *npy_dtype(Load *load, const char *description, bool *big_endian);

/* NumPy arrays hold data as often as weights, so only a weight's name makes a parameter. */
bool npy_named_like_a_weight(const char *name);

/* Writes the array's decoded values as a .npy file. */
bool npy_write(FILE *file, const Array *array, Progress *progress, Error *error);
