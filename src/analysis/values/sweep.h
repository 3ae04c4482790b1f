/* Spreads work on many arrays over all cores.
 *
 * Each item is cut into parts by its size alone, and its parts are handed back in order, so results
 * do not depend on how many threads ran or which was first. Sweeps share nothing with each other.
 */
#pragma once

#include "base/progress.h"
#include "tensor/slab.h"

enum { MOST_WORKERS = 32 };

typedef struct {
    int64_t count; /* elements */
    int64_t grain; /* of them in one step; an item without elements takes one step too */
} Extent;

typedef struct {
    int item, worker;
    int64_t first, count;
    void *part;      /* starts as zeros, and sees its steps in order */
    bool opens_part; /* this is the part's first step */
    Slab *slabs;     /* two, the worker's own */
} Step;

typedef struct {
    int count; /* of items */
    size_t part_size;
    Extent (*extent)(void *context, int item);
    /* On many threads at once. A failure ends its own item only. */
    bool (*step)(void *context, const Step *step, Error *error);
    /* Once for each item, on any thread but one at a time. `failure` is NULL if all went well. */
    void (*finish)(void *context, int item, const void *parts, int count, const Error *failure);
    void *context;
} Sweep;

/* Progress counts elements. Fails only when cancelled, and then leaves items unfinished. */
bool sweep_run(const Sweep *sweep, Progress *progress, Error *error);
