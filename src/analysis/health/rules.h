/* What the files of the health check share. */
#pragma once

#include "analysis/health/health.h"
#include "analysis/values/scan.h"

#include <math.h>

/* What the scan found in a tensor. */
typedef struct {
    Scanned whole;
    Scanned *experts; /* one for each entry of the first axis, if it is a stack of them; or NULL */
    double scale;     /* the root mean square; of a stack, that of its median expert */
} Measured;

/* The check of one model: the weights, or a file beside them. */
typedef struct {
    Health *health;
    const Model *model;
    const char *file;    /* NULL for the weights */
    IntVec tensors;      /* those that are read, in the model's order */
    Measured *measured;  /* by tensor */
    const Stats **stats; /* likewise, NULL where not read */
} Check;

static inline Finding tensor_finding(Severity severity, Rule rule, int tensor, int64_t element) {
    return (Finding){severity, rule, NULL, tensor, NONE, element, .parameter = NONE};
}

static inline Finding source_finding(Severity severity, Rule rule) {
    return tensor_finding(severity, rule, NONE, NONE);
}

/* Sets the finding's text, its model and, unless it has one, its file, and adds it. */
PRINTF_LIKE(3) void health_add(const Check *check, Finding finding, const char *format, ...);

/* A file's name in the source's folder. It lasts as long as the health. */
const char *health_name_file(Health *health, const char *path);

/* health_check without the other checkpoints of a run. Its findings are not sorted. */
Health *health_check_alone(const Model *model, Progress *progress, Error *error);

/* checkpoints.c: fills in the course. Fails only when cancelled. */
bool health_trace_course(Health *health, Progress *progress, Error *error);

/* measure.c: fills in `measured` for the check's tensors. Fails only when cancelled. */
bool health_measure(Check *check, Progress *progress, Error *error);

/* values.c */
void health_judge_values(const Check *check, int tensor);
void health_find_empty(const Check *check);

/* experts.c. The first appends ", in expert 3" or the like, for NaN or for infinities. */
void health_add_spoiled_experts(Text *text, const Check *check, int tensor, Rule rule);
void health_judge_experts(const Check *check, int tensor);

/* siblings.c. `who` starts the text: "" or "expert 3: ". */
void health_judge_scale(const Check *check, int tensor, int64_t element, const char *who,
                        double scale, double median);
void health_find_odd_scales(const Check *check);
void health_find_gaps(const Check *check);

static inline double health_scale_of(const Stats *stats) {
    return stats->l2 > 0 ? stats->l2 / sqrt((double)stats_finite(stats)) : 0;
}

/* groups.c. These group the findings from `first` on, which are the check's own. */
void health_group_nan(const Check *check, int first);
void health_group_empty(const Check *check, int first);

/* numbers.c: losses and settings that were saved as plain numbers. */
void health_judge_numbers(const Check *check, const Meta *metadata);

/* imports.c */
void health_find_imports(const Check *check);
