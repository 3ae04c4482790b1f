/* Shared between long work and whoever waits for it. Work accepts NULL for "nobody is waiting". */
#pragma once

#include "base/error.h"

#include <stdatomic.h>

typedef struct {
    atomic_bool cancelled;
    _Atomic int64_t done, total;
    _Atomic uint64_t work; /* see progress_work */
} Progress;

static inline void progress_start(Progress *progress, int64_t total) {
    if (progress) {
        progress->done = 0;
        progress->total = total;
    }
}

/* Records work done. False, with an error, once the work is no longer wanted. */
static inline bool progress_step(Progress *progress, int64_t amount, Error *error) {
    if (!progress)
        return true;
    progress->done += amount;
    return !progress->cancelled || fail_as(error, ERROR_CANCELLED, "interrupted");
}

/* Says whose work this thread does from now on, so that its reads stop when that is cancelled.
 * Returns the one before, to be put back. */
Progress *progress_adopt(Progress *progress);

/* Whose work this thread does, or NULL: for another thread that does a part of it. */
Progress *progress_adopted(void);

/* False, with an error, once this thread's work is no longer wanted. For code that waits. */
bool progress_check(Error *error);

/* A number that tells this thread's work from all other, even after it has ended. 0 for none. */
uint64_t progress_work(void);

static inline double progress_fraction(const Progress *progress) {
    int64_t done = progress->done, total = progress->total;
    return total > 0 ? (double)MIN(done, total) / (double)total : 0;
}
