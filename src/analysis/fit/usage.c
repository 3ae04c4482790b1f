#include "analysis/fit/usage.h"

#include "base/text.h"

const char *const use_names[USE_COUNT] = {"weights",   "cache",       "gradients",
                                          "optimizer", "activations", "reserve"};

int64_t usage_total(const Usage *usage) {
    int64_t total = 0;
    for (int use = 0; use < USE_COUNT; use++)
        total = capped_add(total, usage->bytes[use]);
    return total;
}

void usage_merge(Usage *usage, const Usage *more) {
    for (Use use = 0; use < USE_COUNT; use++)
        usage_add(usage, use, more->bytes[use]);
    usage->spike = MAX(usage->spike, more->spike);
}

bool device_is_accelerator(const char *name) {
    return !text_equal(name, "cpu") && !text_starts(name, "cpu:");
}
