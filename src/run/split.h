/* Where the time of some steps went, on average. docs/runs/timing.md says what each phase holds. */
#pragma once

#include "run/run.h"

typedef struct {
    int steps;                  /* that it is the mean of; with none, nothing else is set */
    double seconds;             /* of a step. It is more than the phases if some are unknown */
    double phases[PHASE_COUNT]; /* NaN where unknown */
    bool host_time;             /* a GPU's work shows where the program waits for it */
} PhaseSplit;

/* Of the rows from `first` up to `end` that have the same phases as the last one with any. Thinned
 * rows count only when they are alone, since they are the extremes. */
PhaseSplit split_of_rows(const Run *run, int first, int end);

/* From the "seconds", "phases" and "host_time" of any JSON. */
PhaseSplit split_of_json(const cJSON *json);

/* Adds those two of the keys that hold the phases, if there are any. */
void split_add_to_json(cJSON *json, const PhaseSplit *split);
