#include "run/split.h"

#include "run/axis.h"

#include <math.h>

static bool is_duration(double seconds) {
    return seconds >= 0 && seconds < 1e10;
}

/* NaN if the row has none. */
static double duration_at(const RunSeries *series, int row) {
    int point = series ? series_point_from_row(series, row) : 0;
    if (!series || point == series->points.count || series->points.items[point].row != row)
        return NAN;
    return is_duration(series_value(series, point)) ? series_value(series, point) : NAN;
}

/* A bit for each phase that is known. */
static unsigned known_phases(const PhaseSplit *split) {
    unsigned known = 0;
    for (Phase phase = 0; phase < PHASE_COUNT; phase++)
        known |= isnan(split->phases[phase]) ? 0 : 1U << phase;
    return known;
}

/* With all five phases, their sum is the step. */
static PhaseSplit one_step(PhaseSplit split) {
    unsigned known = known_phases(&split);
    double sum = 0;
    for (Phase phase = 0; phase < PHASE_COUNT; phase++)
        sum += isnan(split.phases[phase]) ? 0 : split.phases[phase];
    if (known == (1U << PHASE_COUNT) - 1)
        split.seconds = sum;
    split.steps = known && split.seconds > 0 && split.seconds >= sum ? 1 : 0;
    return split.steps ? split : (PhaseSplit){0};
}

static PhaseSplit split_of_row(const Run *run, const RunSeries *seconds, int row) {
    PhaseSplit split = {.seconds = duration_at(seconds, row), .host_time = run->host_time};
    for (Phase phase = 0; phase < PHASE_COUNT; phase++)
        split.phases[phase] = duration_at(&run->phases[phase], row);
    return one_step(split);
}

static void add_to_mean(PhaseSplit *mean, const PhaseSplit *step) {
    mean->steps++;
    mean->seconds += (step->seconds - mean->seconds) / mean->steps;
    for (Phase phase = 0; phase < PHASE_COUNT; phase++)
        mean->phases[phase] += (step->phases[phase] - mean->phases[phase]) / mean->steps;
}

PhaseSplit split_of_rows(const Run *run, int first, int end) {
    const RunSeries *seconds = run_find_scalar(run, "seconds");
    PhaseSplit mean = {0};
    for (int row = MIN(end, run->steps.count) - 1; row >= MAX(first, 0); row--) {
        if (mean.steps && run->steps.items[row] < run->thinned_before)
            break;
        PhaseSplit step = split_of_row(run, seconds, row);
        if (!mean.steps)
            mean = step;
        else if (step.steps && known_phases(&step) == known_phases(&mean))
            add_to_mean(&mean, &step);
    }
    return mean;
}

static double duration_of(const cJSON *item) {
    double seconds;
    return json_to_real(item, &seconds) && is_duration(seconds) ? seconds : NAN;
}

PhaseSplit split_of_json(const cJSON *json) {
    PhaseSplit split = {.seconds = duration_of(json_get(json, "seconds")),
                        .host_time = cJSON_IsTrue(json_get(json, "host_time"))};
    for (Phase phase = 0; phase < PHASE_COUNT; phase++)
        split.phases[phase] = duration_of(json_get(json_get(json, "phases"), phase_names[phase]));
    return one_step(split);
}

void split_add_to_json(cJSON *json, const PhaseSplit *split) {
    if (!split->steps)
        return;
    cJSON *phases = json_add(json, "phases", cJSON_CreateObject());
    for (Phase phase = 0; phase < PHASE_COUNT; phase++)
        if (!isnan(split->phases[phase]))
            json_add_real(phases, phase_names[phase], split->phases[phase]);
    if (split->host_time)
        json_add_bool(json, "host_time", true);
}
