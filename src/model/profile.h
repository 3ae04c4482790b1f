/* What one step of a live process was measured to take, by module. docs/runs/timing.md has the
 * rules. */
#pragma once

#include "model/model.h"

/* With the modules inside. NaN, and NONE for bytes, is unknown. */
typedef struct ModuleProfile {
    double forward_ms, backward_ms;
    int64_t saved_bytes; /* kept for the backward pass */
} ModuleProfile;

extern const ModuleProfile profile_unknown;

static inline bool model_is_profiled(const Model *model) {
    return model_module(model, ROOT_MODULE)->profile;
}

/* All unknown for a module that was not called. */
ModuleProfile profile_of(const Model *model, int module);

/* What is known of either. */
void profile_add(ModuleProfile *sum, ModuleProfile more);

/* Of both passes; 0 if unknown. */
double profile_ms(ModuleProfile profile);

/* From the keys of a module in a model document. NULL if it has none. */
const ModuleProfile *profile_read(Arena *arena, const cJSON *json);

/* Adds those keys, with null for what is unknown. */
void profile_to_json(cJSON *json, ModuleProfile profile);

/* For model_finish: a child that is far slower than its like siblings leaves their run. */
void profile_split_runs(Model *model, const Module *parent);
