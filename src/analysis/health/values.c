/* The rules that look at one tensor at a time. */
#include "analysis/health/rules.h"
#include "base/number.h"

#include <math.h>

#define F16_OVERFLOW 65520.0 /* the least that rounds to infinity */

static const char *own_name(const Tensor *tensor) {
    return text_after_last(tensor_path(tensor), '.');
}

static bool is_named_weight(const Tensor *tensor) {
    const char *name = own_name(tensor);
    return strstr(name, "weight") || text_ends(name, "kernel");
}

static bool is_named_parameter(const Tensor *tensor) {
    static const char *const endings[] = {"scale", "gamma", "beta", "alpha", "temperature"};
    for (int i = 0; i < COUNT_OF(endings); i++)
        if (text_ends(tensor_path(tensor), endings[i]))
            return true;
    return is_named_weight(tensor) ||
           (text_equal(own_name(tensor), "bias") && tensor_form(tensor)->rank < 2) ||
           tensor->trainable == TRAINABLE_YES;
}

bool health_is_weight_matrix(const Tensor *tensor) {
    static const char *const other_jobs[] = {"mask", "scale", "bias", "constant", "zero"};
    int long_axes = 0;
    for (int axis = 0; axis < tensor_form(tensor)->rank; axis++)
        long_axes += tensor_form(tensor)->shape[axis] > 1;
    const char *name = own_name(tensor);
    for (int i = 0; i < COUNT_OF(other_jobs); i++)
        if (strcasestr(name, other_jobs[i]))
            return false;
    if (long_axes < 2)
        return false;
    return is_named_weight(tensor) ||
           (tensor->kind == KIND_PARAMETER && repr_is_floating(tensor_form(tensor)->dtype->repr));
}

/* A lone number, such as a best loss so far or a fill value. */
static bool is_setting(const Tensor *tensor) {
    return tensor_form(tensor)->count == 1 && !is_named_parameter(tensor);
}

/* Infinities and the largest floats are at home in masks, bounds and settings. */
static bool may_be_huge(const Tensor *tensor, const Stats *stats) {
    static const char *const bounds[] = {"min_val", "max_val", NULL};
    if (is_setting(tensor) || strcasestr(own_name(tensor), "mask") ||
        text_index(own_name(tensor), bounds) != NONE)
        return true;
    bool zero_or_huge = stats->zeros && stats->max == 0 && (stats->min == 0 || stats->min < -1e30);
    return zero_or_huge && stats->count - stats->zeros > 1 && tensor_form(tensor)->rank >= 2 &&
           !is_named_parameter(tensor);
}

static void add_non_finite(Health *health, Finding finding, int64_t count, const char *what) {
    int64_t all = tensor_form(model_tensor(health->model, finding.tensor))->count;
    if (count == all && all > 1)
        health_add(health, finding, "all %s values are %s", number_grouped(all).text, what);
    else
        health_add(health, finding, "%s %s in %s", number_grouped(count).text, what,
                   number_counted(all, "value").text);
}

static bool is_embedding(const Model *model, const Tensor *tensor) {
    const char *type = model_module(model, tensor->module)->type;
    return (type && strstr(type, "Embedding")) || strcasestr(tensor_path(tensor), "emb");
}

/* An embedding has them for padding, and a Fourier basis for the sines of its two end frequencies.
 */
static int64_t rows_zero_by_design(const Model *model, const Tensor *tensor) {
    return is_embedding(model, tensor) || strcasestr(tensor_path(tensor), "stft") ? 2 : 0;
}

static void judge_matrix(Health *health, int index, const Scanned *scanned) {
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
    else if (scanned->dead_rows > rows_zero_by_design(health->model, tensor))
        health_add(health,
                   tensor_finding(SEVERITY_WARNING, RULE_DEAD_ROWS, index,
                                  scanned->first_dead_row * (stats->count / rows)),
                   "%s of %s, all zeros", number_counted(scanned->dead_rows, "dead row").text,
                   number_grouped(rows).text);
}

static void judge_range(Health *health, int index, const Stats *stats) {
    const Tensor *tensor = model_tensor(health->model, index);
    bool low = -stats->min > stats->max;
    double extreme = low ? stats->min : stats->max;
    if (fabs(extreme) >= F16_OVERFLOW && repr_is_floating(tensor_form(tensor)->dtype->repr) &&
        (tensor->kind == KIND_PARAMETER || is_named_parameter(tensor) ||
         text_equal(own_name(tensor), "running_var")))
        health_add(health,
                   tensor_finding(SEVERITY_WARNING, RULE_F16_OVERFLOW, index,
                                  low ? stats->min_at : stats->max_at),
                   "%s would overflow f16", number_rounded(extreme, 6).text);
}

void health_judge_values(Health *health, int index, const Scanned *scanned) {
    const Tensor *tensor = model_tensor(health->model, index);
    const Stats *stats = &scanned->stats;
    Severity severity =
        is_setting(tensor) && tensor->kind != KIND_PARAMETER ? SEVERITY_WARNING : SEVERITY_ERROR;
    if (stats->nan)
        add_non_finite(health, tensor_finding(severity, RULE_NAN, index, stats->nan_at), stats->nan,
                       "NaN");
    if (may_be_huge(tensor, stats))
        return;
    if (stats->inf)
        add_non_finite(health, tensor_finding(SEVERITY_ERROR, RULE_INF, index, stats->inf_at),
                       stats->inf, "Inf");
    judge_range(health, index, stats);
    if (stats->count && health_is_weight_matrix(tensor))
        judge_matrix(health, index, scanned);
}
