/* Exact statistics, on all cores and in flat memory. Any thread may scan, beside other scans.
 * An array of text has a count, and nothing else. */
#pragma once

#include "base/progress.h"
#include "model/model.h"
#include "tensor/stats.h"

bool scan_stats(const Array *array, Stats *stats, Progress *progress, Error *error);

typedef struct {
    Stats stats;
    int64_t dead_rows, first_dead_row; /* rows of only zeros, if they were asked for */
    const char *failure; /* why it could not be read, or NULL; the rest is then void */
} Scanned;

/* Called as each one is finished: in any order and on any thread, but one call at a time.
 * Be quick, and copy what you keep. */
typedef void ScanCallback(void *context, int index, const Scanned *scanned);

/* These fail only when cancelled: what cannot be read is reported as such, and the rest goes on. */

/* `index` is that in `arrays`. A row is one entry of the first axis. */
bool scan_arrays(const Array *const *arrays, int count, bool find_dead_rows, ScanCallback *callback,
                 void *context, Progress *progress, Error *error);

/* `index` is that in the model's tensors. */
bool scan_tensors(const Model *model, const int *tensors, int count, ScanCallback *callback,
                  void *context, Progress *progress, Error *error);
