/* Tells spikes and NaN from a run's scalars, for a log that has no events of its own. The rule is
 * the agent's, and docs/runs/history.md has it. */
#pragma once

#include "base/text.h"

enum { SPIKE_WINDOW = 32, JUDGED_SCALARS = 2 };

extern const char *const judged_names[JUDGED_SCALARS];

/* All zeros has seen no step. */
typedef struct {
    struct SpikeWindow {
        double values[SPIKE_WINDOW]; /* the last finite ones, in a ring */
        int64_t seen;
        double noise; /* the greatest rise of late that was no spike */
        double peak;  /* of the values over the bar that came last, in a row */
        bool has_peak;
    } windows[JUDGED_SCALARS];
    bool is_broken;
} Judge;

/* Takes a step's values, by judged_names, with NULL for one that it lacks. Each text becomes that
 * of the step's event of that kind, or empty. */
void judge_step(Judge *judge, const double *const *values, Text *spike, Text *nan);
