/* Tells the store what loading a distributed checkpoint will read, so that the files of its ranks
 * are not waited for one after another. */
#pragma once

#include "formats/torch/records.h"

/* Sets the `first_tensor` of each file, and hints `size` bytes from there. */
void distributed_expect_starts(Store *store, const char *folder, ChunkTable *table, int64_t size);

/* The entries that are not tensors. Call it before any is selected. */
void distributed_expect_values(Store *store, const char *folder, const Records *records);
