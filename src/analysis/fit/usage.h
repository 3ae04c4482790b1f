/* What a device's memory goes to. */
#pragma once

#include "base/memory.h"

typedef enum {
    USE_WEIGHTS,
    USE_CACHE,
    USE_GRADIENTS,
    USE_OPTIMIZER,
    USE_ACTIVATIONS,
    USE_RESERVE,
    USE_COUNT
} Use;

extern const char *const use_names[USE_COUNT]; /* in JSON and in text */

typedef struct {
    int64_t bytes[USE_COUNT];
    int64_t spike; /* what the backward pass needs beyond those, for a moment; in no total */
} Usage;

static inline void usage_add(Usage *usage, Use use, int64_t bytes) {
    usage->bytes[use] = capped_add(usage->bytes[use], bytes);
}

int64_t usage_total(const Usage *usage);

/* Uses add up. Of the spikes the larger stays, since they come one after the other. */
void usage_merge(Usage *usage, const Usage *more);

bool device_is_accelerator(const char *name);
