#include "model/profile.h"

#include <math.h>

#define MOST_MS 1e12
#define MOST_BYTES 0x1p50

/* A module stands out if it takes this many times as long as the median of its run, and if the
 * difference is this share of the whole model's time, and more than a hiccup of the machine. */
#define SLOW_FACTOR 1.5
#define SLOW_SHARE 0.05
#define SLOW_MS 1.0

const ModuleProfile profile_unknown = {NAN, NAN, NONE};

ModuleProfile profile_of(const Model *model, int module) {
    const ModuleProfile *profile = model_module(model, module)->profile;
    return profile ? *profile : profile_unknown;
}

static double add_known(double a, double b) {
    if (isnan(a))
        return b;
    return isnan(b) ? a : a + b;
}

void profile_add(ModuleProfile *sum, ModuleProfile more) {
    sum->forward_ms = add_known(sum->forward_ms, more.forward_ms);
    sum->backward_ms = add_known(sum->backward_ms, more.backward_ms);
    if (more.saved_bytes != NONE)
        sum->saved_bytes = MIN(MAX(sum->saved_bytes, 0) + more.saved_bytes, INT64_MAX / 2);
}

double profile_ms(ModuleProfile profile) {
    return add_known(add_known(0, profile.forward_ms), profile.backward_ms);
}

static double read_amount(const cJSON *json, const char *key, double most) {
    double amount;
    bool sound = json_to_real(json_get(json, key), &amount) && amount >= 0 && amount <= most;
    return sound ? amount : NAN;
}

const ModuleProfile *profile_read(Arena *arena, const cJSON *json) {
    ModuleProfile profile = {.forward_ms = read_amount(json, "forward_ms", MOST_MS)};
    if (isnan(profile.forward_ms))
        return NULL;
    double bytes = read_amount(json, "saved_bytes", MOST_BYTES);
    profile.backward_ms = read_amount(json, "backward_ms", MOST_MS);
    profile.saved_bytes = isnan(bytes) ? NONE : (int64_t)bytes;
    return arena_copy(arena, &profile, 1, sizeof profile);
}

static cJSON *ms_to_json(double ms) {
    return isnan(ms) ? cJSON_CreateNull() : json_new_real(round(ms * 1e4) / 1e4, false);
}

void profile_to_json(cJSON *json, ModuleProfile profile) {
    json_add(json, "forward_ms", ms_to_json(profile.forward_ms));
    json_add(json, "backward_ms", ms_to_json(profile.backward_ms));
    json_add(json, "saved_bytes",
             profile.saved_bytes == NONE ? cJSON_CreateNull() : json_new_int(profile.saved_bytes));
}

/* Of two, the lower. */
static double median_ms(const Model *model, const int *members, int count) {
    double *times = mem_array(double, count);
    for (int i = 0; i < count; i++)
        times[i] = profile_ms(profile_of(model, members[i]));
    sort_reals(times, count);
    double median = times[(count - 1) / 2];
    free(times);
    return median;
}

static void split_run(Model *model, const int *members, int count) {
    double median = median_ms(model, members, count);
    double margin = fmax(SLOW_SHARE * profile_ms(profile_of(model, ROOT_MODULE)), SLOW_MS);
    double slow = fmax(SLOW_FACTOR * median, median + margin);
    Module *first = NULL; /* of the run that the next member may join */
    for (int i = 0; i < count; i++) {
        Module *module = model_edit_module(model, members[i]);
        bool is_slow = profile_ms(profile_of(model, members[i])) > slow;
        module->run = 0;
        if (!first || is_slow)
            first = module;
        first->run++;
        if (is_slow)
            first = NULL;
    }
}

void profile_split_runs(Model *model, const Module *parent) {
    if (!model_is_profiled(model))
        return;
    for (int at = 0; at < parent->child_count;) {
        int run = model_module(model, parent->children[at])->run;
        if (run > 1)
            split_run(model, parent->children + at, run);
        at += run;
    }
}
