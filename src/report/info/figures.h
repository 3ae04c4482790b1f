/* What the overview's lines and its JSON both say. */
#pragma once

#include "architecture/blueprint/blueprint.h"

extern const char *const stack_modality_names[]; /* by Modality; NULL for an unknown one */
extern const char *const form_names[];           /* likewise by Form */

/* All the stages that the main stack is one of. */
typedef struct {
    int count;
    int64_t layers, narrowest, widest;
} Stages;

Stages overview_stages(const Blueprint *blueprint);

/* In the blueprint's type for a cache. NONE for what is not known. */
int64_t overview_cache_bytes(const Blueprint *blueprint, int64_t elements);
int64_t overview_state_bytes(const Blueprint *blueprint, const CacheSize *cache);
