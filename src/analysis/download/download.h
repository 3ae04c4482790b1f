/* What a piece of work would download, in bytes, worked out before it starts and without reading
 * a value. Each figure is an estimate: it takes in the gaps that are fetched to save requests, and
 * leaves out what is cached. All are 0 at once in a process that has opened nothing remote. */
#pragma once

#include "analysis/diff/diff.h"
#include "analysis/values/plane.h"
#include "tensor/notation.h"

/* One pass over its values. */
int64_t download_of_array(const Array *array);
int64_t download_in_order(const Array *array); /* row by row, however it is stored */

int64_t download_of_region(const Plane *plane, const Region *region);
int64_t download_of_histogram(const Array *array);

/* printer_prepare, and then every line too if `prints_all`. */
int64_t download_of_print(const Array *array, const PrintOptions *options, bool prints_all);

int64_t download_of_tensors(const Model *model, const int *tensors, int count);

/* document_write. */
int64_t download_of_document(const Model *model, int64_t inline_values);

/* diff_compare, on both sides. */
int64_t download_of_diff(const Diff *diff);

/* health_check, with the files that a trainer saved beside the weights. */
int64_t download_of_check(const Model *model);

/* source_read_run, from the start. */
int64_t download_of_run(const Model *model);
