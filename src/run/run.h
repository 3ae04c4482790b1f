/* A run over time: steps with their scalars, and events. A live process, a saved run and a
 * trainer's folder each fill one; the models at some of its steps are `Model.snapshots`.
 * docs/runs/history.md has the records that it is read from. It belongs to one thread at a time. */
#pragma once

#include "base/error.h"
#include "io/json.h"

typedef enum {
    PHASE_DATA, /* from a step's end to the next call of the model */
    PHASE_FORWARD,
    PHASE_BACKWARD,
    PHASE_OPTIMIZER,
    PHASE_OTHER,
    PHASE_COUNT
} Phase;

extern const char *const phase_names[]; /* ends with NULL */

typedef struct {
    int row;      /* in Run.steps */
    double value; /* a NaN is the run's own */
} RunPoint;

/* Of some points of a series. Each `int` but the count is a point's index, or NONE. */
typedef struct {
    int lowest, highest; /* of the finite ones */
    int not_finite;      /* the first */
    int count;           /* of the finite ones */
    double low, high, sum;
} RunExtremes;

enum { RUN_LEVELS = 4 };

/* A scalar, at the steps that have it. */
typedef struct {
    const char *name;
    VEC(RunPoint) points;                /* by row */
    VEC(RunExtremes) blocks[RUN_LEVELS]; /* for axis.c: of 16 points each, of 256, and so on */
} RunSeries;

typedef struct {
    int64_t step;
    const char *kind; /* "spike", "nan", "skipped", "stall", "resume", or one that is not known */
    const char *text;
} RunEvent;

/* Rows whose steps rise. Another begins where the numbers go back. */
typedef struct {
    int row;      /* its first */
    double shift; /* from a step to its place: see axis.h */
} RunStretch;

/* All zeros is an empty one. Its texts are the source's own. */
typedef struct {
    VEC(int64_t) steps; /* as they were taken: after a resume the numbers may go back */
    VEC(RunStretch) stretches;
    VEC(RunSeries) scalars;
    RunSeries phases[PHASE_COUNT]; /* seconds; they have no names */
    bool host_time;                /* they are the host's, and a GPU runs behind it */
    VEC(RunEvent) events;
    int64_t thinned_before; /* before this step only the extremes are kept; 0 if all are */
    Error left_out;         /* the limit that it has gone past, or "" */
    Arena arena;
} Run;

/* The row for a step's figures: the last one if it is of this step, or else a new one. */
int run_add_step(Run *run, int64_t step);

/* Of the last row. A second value of one name takes the place of the first. */
void run_set_scalar(Run *run, const char *name, double value);
void run_add_event(Run *run, int64_t step, const char *kind, const char *text);

/* True for a spike that is one more high of the spike before it. The index may be past the last. */
bool run_event_continues(const Run *run, int index);

/* The figures of any JSON, as a step's record has them. */
void run_add_figures(Run *run, int64_t step, const cJSON *record);

/* A step's record or an event's. It takes any JSON, and returns false for what is neither. */
bool run_add_record(Run *run, const cJSON *record);

/* The same for each of the "steps" and "events" of a reply or an event of the protocol. */
void run_add_records(Run *run, const cJSON *json);

const RunSeries *run_find_scalar(const Run *run, const char *name); /* or NULL */

/* The scalars and then the phases, by one index. */
static inline int run_series_count(const Run *run) {
    return run->scalars.count + PHASE_COUNT;
}

static inline const RunSeries *run_series(const Run *run, int index) {
    int phase = index - run->scalars.count;
    return phase < 0 ? &run->scalars.items[index] : &run->phases[phase];
}

/* Adds `more`, which goes on from where `run` ends: its events, and the rows that `keep` marks, or
 * all for NULL. */
void run_append(Run *run, const Run *more, const bool *keep);

/* For a run that grows without end. Past the limits it drops older rows, but for those with a
 * scalar's extremes or an event. */
void run_bound(Run *run);

void run_free(Run *run);
