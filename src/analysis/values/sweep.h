/* Spreads work on many arrays over all cores.
 *
 * Each item is cut into parts by its size alone, and its parts are handed back in order, so results
 * do not depend on how many threads ran or which was first. Sweeps share nothing with each other.
 *
 * A sweep that downloads takes its steps in order on one thread, which keeps up with a network,
 * and hints what they need a bounded way ahead. So the link stays busy, and nothing has to be
 * fetched twice. */
#pragma once

#include "base/progress.h"
#include "tensor/slab.h"

enum { MOST_WORKERS = 32 };

typedef struct {
    int64_t count; /* elements */
    int64_t grain; /* of them in one step; an item without elements takes one step too */
    int64_t band; /* if not 0, each part starts at a multiple of this, and this is one of `grain` */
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
    /* Once for each item, on any thread but one at a time. `failure` is NULL if all went well.
     * Without it, the first failure is that of the sweep. */
    void (*finish)(void *context, int item, const void *parts, int count, const Error *failure);
    /* Adds what the step of these elements would read, in the order that it would. */
    void (*needs)(void *context, int item, int64_t first, int64_t count, Needs *needs);
    /* True when the item is read from another machine. */
    bool (*is_remote)(void *context, int item);
    void *context;
} Sweep;

/* Progress counts elements. When cancelled, it fails and leaves items unfinished. */
bool sweep_run(const Sweep *sweep, Progress *progress, Error *error);

/* The same over one array. `take` gets each slab of it, on many threads at once. */
typedef void SlabTaker(void *context, const Slab *slab, int worker);
bool sweep_array(const Array *array, SlabTaker *take, void *context, Progress *progress,
                 Error *error);
