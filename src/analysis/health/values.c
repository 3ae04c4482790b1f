/* The rules that look at one tensor at a time. */
#include "analysis/health/rules.h"
#include "architecture/optimizer.h"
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

static void add_non_finite(const Check *check, Finding finding, int64_t count, const char *what) {
    int64_t all = tensor_form(model_tensor(check->model, finding.tensor))->count;
    if (count == all && all > 1) {
        health_add(check, finding, "all %s values are %s", number_grouped(all).text, what);
        return;
    }
    Text experts = {0};
    health_add_spoiled_experts(&experts, check, finding.tensor, finding.rule);
    health_add(check, finding, "%s %s in %s%s", number_grouped(count).text, what,
               number_counted(all, "value").text, text_string(&experts));
    text_free(&experts);
}

static void judge_matrix(const Check *check, int index, Purpose purpose, const Scanned *scanned) {
    const Tensor *tensor = model_tensor(check->model, index);
    const Stats *stats = &scanned->stats;
    int64_t rows = tensor_form(tensor)->shape[0];
    if (stats->zeros == stats->count)
        health_add(check, tensor_finding(SEVERITY_WARNING, RULE_ALL_ZERO, index, NONE),
                   "all %s values are zero", number_grouped(stats->count).text);
    else if (stats->min == stats->max && stats_finite(stats) == stats->count &&
             tensor_form(tensor)->dtype->repr != REPR_C128)
        health_add(check, tensor_finding(SEVERITY_WARNING, RULE_CONSTANT, index, NONE),
                   "all %s values are %s", number_grouped(stats->count).text,
                   number_rounded(stats->min, 6).text);
    else if (check->measured[index].experts)
        health_judge_experts(check, index);
    else if (scanned->dead_rows > purpose.zero_rows)
        health_add(check,
                   tensor_finding(SEVERITY_WARNING, RULE_DEAD_ROWS, index,
                                  scanned->first_dead_row * (stats->count / rows)),
                   "%s of %s, all zeros", number_counted(scanned->dead_rows, "dead row").text,
                   number_grouped(rows).text);
}

static void judge_range(const Check *check, int index, Purpose purpose, const Stats *stats) {
    const Tensor *tensor = model_tensor(check->model, index);
    bool low = -stats->min > stats->max;
    double extreme = low ? stats->min : stats->max;
    bool floating = repr_is_floating(tensor_form(tensor)->dtype->repr);
    bool would_be_cast = tensor->kind == KIND_PARAMETER || purpose.learned || purpose.variance;
    if (fabs(extreme) >= F16_OVERFLOW && floating && would_be_cast)
        health_add(check,
                   tensor_finding(SEVERITY_WARNING, RULE_F16_OVERFLOW, index,
                                  low ? stats->min_at : stats->max_at),
                   "%s would overflow f16", number_rounded(extreme, 6).text);
}

/* Moments may be zero, or of any scale. But the next step puts a NaN or an infinity in them into
 * the weights, and takes the root of the squares. */
static void judge_state(const Check *check, int index, Purpose purpose, const Stats *stats) {
    if (stats->nan)
        add_non_finite(check, tensor_finding(SEVERITY_ERROR, RULE_NAN, index, stats->nan_at),
                       stats->nan, "NaN");
    if (stats->inf)
        add_non_finite(check, tensor_finding(SEVERITY_ERROR, RULE_INF, index, stats->inf_at),
                       stats->inf, "Inf");
    bool floating = repr_is_floating(tensor_form(model_tensor(check->model, index))->dtype->repr);
    if (purpose.squares && floating && stats->min < 0)
        health_add(check, tensor_finding(SEVERITY_ERROR, RULE_NEGATIVE, index, stats->min_at),
                   "%s in an average of squares", number_rounded(stats->min, 6).text);
}

static void judge_infinite_setting(const Check *check, int index) {
    if (purpose_of_number(tensor_path(model_tensor(check->model, index))) == NUMBER_LOSS)
        health_add(check, tensor_finding(SEVERITY_WARNING, RULE_LOSS, index, NONE),
                   "the saved loss is Inf");
}

void health_judge_values(const Check *check, int index) {
    const Tensor *tensor = model_tensor(check->model, index);
    const Scanned *scanned = &check->measured[index].whole;
    const Stats *stats = &scanned->stats;
    Purpose purpose = purpose_of(check->model, tensor);
    if (purpose.moment || optimizer_is_state(check->model, tensor)) {
        judge_state(check, index, purpose, stats);
        return;
    }
    bool may_be_unset = is_setting(tensor, purpose) && tensor->kind != KIND_PARAMETER;
    Severity severity = may_be_unset ? SEVERITY_WARNING : SEVERITY_ERROR;
    if (stats->nan)
        add_non_finite(check, tensor_finding(severity, RULE_NAN, index, stats->nan_at), stats->nan,
                       "NaN");
    if (stats->inf && is_setting(tensor, purpose))
        judge_infinite_setting(check, index);
    if (may_be_huge(tensor, purpose, stats))
        return;
    if (stats->inf)
        add_non_finite(check, tensor_finding(SEVERITY_ERROR, RULE_INF, index, stats->inf_at),
                       stats->inf, "Inf");
    if (check->file) /* the rest is for weights */
        return;
    judge_range(check, index, purpose, stats);
    if (stats->count && purpose.weight_matrix)
        judge_matrix(check, index, purpose, scanned);
}

static bool is_empty(const Tensor *tensor) {
    const Array *form = tensor_form(tensor);
    return !form->count && form->rank > 0 && tensor->piece_of == NONE;
}

/* A sharded trainer leaves the shape [0] in place of what another rank holds. Any other empty shape
 * is of a layer that has no features, as pruning can leave it. */
static bool is_stand_in(const Tensor *tensor) {
    return is_empty(tensor) && tensor_form(tensor)->rank == 1;
}

static bool has_lost_weights(const Model *model) {
    for (int i = 0; i < model_tensor_count(model); i++) {
        const Tensor *tensor = model_tensor(model, i);
        if (is_stand_in(tensor) && purpose_of_emptiness(tensor) == EMPTY_LOST)
            return true;
    }
    return false;
}

void health_find_empty(const Check *check) {
    const Model *model = check->model;
    bool ungathered = has_lost_weights(model);
    for (int at = 0; at < model_tensor_count(model); at++) {
        int index = model->order[at];
        const Tensor *tensor = model_tensor(model, index);
        if (!is_empty(tensor))
            continue;
        Emptiness emptiness = purpose_of_emptiness(tensor);
        if (ungathered && is_stand_in(tensor) && emptiness != EMPTY_BY_DESIGN)
            health_add(check, tensor_finding(SEVERITY_ERROR, RULE_EMPTY, index, NONE),
                       "empty, as when ZeRO-3 or FSDP weights are saved without gathering");
        else if (emptiness == EMPTY_LOST)
            health_add(check, tensor_finding(SEVERITY_WARNING, RULE_EMPTY, index, NONE),
                       "empty: it has no values");
    }
}
