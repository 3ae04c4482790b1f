#pragma once

#include "formats/format.h"

extern const Format format_safetensors;

/* As a header names the type, or NULL if safetensors has none such. */
const char *safetensors_type_name(const DType *dtype);

/* Writing. A type of single elements stays as it is, and a packed one is written decoded. */

/* Fails, with the reason, for an array that cannot be written. */
bool safetensors_check_writable(const Array *array, Error *error);

/* Writes these tensors in this order, a piece at a time. `metadata` is an object of strings, which
 * is deleted. Progress counts elements. */
bool safetensors_write(FILE *file, const Tensor *const *tensors, int count, cJSON *metadata,
                       Progress *progress, Error *error);
