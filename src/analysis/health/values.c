/* The rules that look at one tensor at a time. */
#include "analysis/health/rules.h"
#include "architecture/purpose.h"
#include "base/number.h"

#include <math.h>

#define F16_OVERFLOW 65520.0 /* the least that rounds to infinity */

/* A lone number, such as a best loss so far or a fill value. */
static bool is_setting(const Tensor *tensor, Purpose purpose) {
    return tensor_form(tensor)->count == 1 && !purpose.learned;
}

/* Infinities and the largest floats are at home in masks, bounds and settings. */
static bool may_be_huge(const Tensor *tensor, Purpose purpose, const Stats *stats) {
    if (is_setting(tensor, purpose) || purpose.unbounded)
        return true;
    bool zero_or_huge = stats->zeros && stats->max == 0 && (stats->min == 0 || stats->min < -1e30);
    bool hides_several = stats->count - stats->zeros > 1;
    return zero_or_huge && hides_several && tensor_form(tensor)->rank >= 2 && !purpose.learned;
}

static void add_non_finite(Health *health, Finding finding, int64_t count, const char *what) {
    int64_t all = tensor_form(model_tensor(health->model, finding.tensor))->count;
    if (count == all && all > 1)
        health_add(health, finding, "all %s values are %s", number_grouped(all).text, what);
    else
        health_add(health, finding, "%s %s in %s", number_grouped(count).text, what,
                   number_counted(all, "value").text);
}

static void judge_matrix(Health *health, int index, Purpose purpose, const Scanned *scanned) {
    const Tensor *tensor = model_tensor(health->model, index);
    const Stats *stats = &scanned->stats;
    int64_t rows = tensor_form(tensor)->shape[0];
    if (stats->zeros == stats->count)
        health_add(health, tensor_finding(SEVERITY_WARNING, RULE_ALL_ZERO, index, NONE),
                   "all %s values are zero", number_grouped(stats->count).text);
    else if (stats->min == stats->max && stats_finite(stats) == stats->count &&
             tensor_form(tensor)->dtype->repr != REPR_C128)
        health_add(health, tensor_finding(SEVERITY_WARNING, RULE_CONSTANT, index, NONE),
                   "all %s values are %s", number_grouped(stats->count).text,
                   number_rounded(stats->min, 6).text);
    else if (scanned->dead_rows > purpose.zero_rows)
        health_add(health,
                   tensor_finding(SEVERITY_WARNING, RULE_DEAD_ROWS, index,
                                  scanned->first_dead_row * (stats->count / rows)),
                   "%s of %s, all zeros", number_counted(scanned->dead_rows, "dead row").text,
                   number_grouped(rows).text);
}

static void judge_range(Health *health, int index, Purpose purpose, const Stats *stats) {
    const Tensor *tensor = model_tensor(health->model, index);
    bool low = -stats->min > stats->max;
    double extreme = low ? stats->min : stats->max;
    bool floating = repr_is_floating(tensor_form(tensor)->dtype->repr);
    bool would_be_cast = tensor->kind == KIND_PARAMETER || purpose.learned || purpose.variance;
    if (fabs(extreme) >= F16_OVERFLOW && floating && would_be_cast)
        health_add(health,
                   tensor_finding(SEVERITY_WARNING, RULE_F16_OVERFLOW, index,
                                  low ? stats->min_at : stats->max_at),
                   "%s would overflow f16", number_rounded(extreme, 6).text);
}

void health_judge_values(Health *health, int index, const Scanned *scanned) {
    const Tensor *tensor = model_tensor(health->model, index);
    const Stats *stats = &scanned->stats;
    Purpose purpose = purpose_of(health->model, tensor);
    bool may_be_unset = is_setting(tensor, purpose) && tensor->kind != KIND_PARAMETER;
    Severity severity = may_be_unset ? SEVERITY_WARNING : SEVERITY_ERROR;
    if (stats->nan)
        add_non_finite(health, tensor_finding(severity, RULE_NAN, index, stats->nan_at), stats->nan,
                       "NaN");
    if (may_be_huge(tensor, purpose, stats))
        return;
    if (stats->inf)
        add_non_finite(health, tensor_finding(SEVERITY_ERROR, RULE_INF, index, stats->inf_at),
                       stats->inf, "Inf");
    judge_range(health, index, purpose, stats);
    if (stats->count && purpose.weight_matrix)
        judge_matrix(health, index, purpose, scanned);
}
