/* The first checkpoint at which weights left their course. */
#include "analysis/drift/drift.h"

#include "base/number.h"

#include <math.h>

static const double SUDDEN = 4;        /* times the change before */
static const double FIRST_CHANGE = 10; /* of the whole model, where there is no change before */

/* How many times as many steps lie before this checkpoint as before the last; at least 1. */
static double longer_by(const Drift *drift, int snapshot) {
    const Snapshot *own = &drift->model->snapshots.items[snapshot];
    double steps = (double)own[0].step - (double)own[-1].step;
    return fmax(steps / ((double)own[-1].step - (double)own[-2].step), 1);
}

/* Weights that start small, as a bias does, move by many times their norm at first. */
static bool has_jumped(const Drift *drift, int snapshot, int module) {
    double norm_before = drift_figure(drift, snapshot - 1, module, DRIFT_NORM);
    if (norm_before == DRIFT_UNKNOWN || !isfinite(norm_before))
        return false;
    if (!isfinite(drift_figure(drift, snapshot, module, DRIFT_NORM)))
        return true;
    double change = drift_figure(drift, snapshot, module, DRIFT_CHANGE);
    if (snapshot == 1)
        return change >= FIRST_CHANGE &&
               drift_figure(drift, snapshot, ROOT_MODULE, DRIFT_CHANGE) >= FIRST_CHANGE;
    double before = drift_figure(drift, snapshot - 1, module, DRIFT_CHANGE);
    return before != DRIFT_UNKNOWN &&
           change >= fmax(1, SUDDEN * before * longer_by(drift, snapshot));
}

/* A module counts if none inside it explains its jump. Those come after it. */
static DriftJump jump_at(const Drift *drift, int snapshot) {
    const Model *model = drift->model;
    bool *is_explained = mem_array(bool, model_module_count(model));
    DriftJump jump = {.snapshot = snapshot};
    for (int i = model_module_count(model) - 1; i >= ROOT_MODULE; i--) {
        bool counts = !is_explained[i] && has_jumped(drift, snapshot, i);
        if (i != ROOT_MODULE && (counts || is_explained[i]))
            is_explained[model_module(model, i)->parent] = true;
        if (!counts)
            continue;
        bool is_finite = isfinite(drift_figure(drift, snapshot, i, DRIFT_NORM));
        double change = is_finite ? drift_figure(drift, snapshot, i, DRIFT_CHANGE) : INFINITY;
        if (change >= jump.change) {
            jump.module = i;
            jump.change = change;
        }
        jump.modules++;
    }
    free(is_explained);
    return jump;
}

DriftJump drift_find_jump(const Drift *drift) {
    DriftJump jump = {0};
    for (int i = 1; !jump.modules && i < drift->model->snapshots.count; i++)
        jump = jump_at(drift, i);
    return jump;
}

DriftJump drift_measure_jump(Drift *drift, int snapshot, Progress *progress) {
    for (int at = snapshot - 1; at <= snapshot; at++)
        if (!drift->columns[at].is_ready &&
            !drift_measure_range(drift, at, at, progress, &(Error){0}))
            return (DriftJump){0};
    return jump_at(drift, snapshot);
}

void drift_describe_jump(Text *text, const Model *model, const DriftJump *jump) {
    if (jump->modules > 1)
        text_addf(text, "in %s; ", number_counted(jump->modules, "module").text);
    if (jump->module == ROOT_MODULE)
        text_add(text, "the model");
    else
        model_add_path(text, model, ROOT_MODULE, jump->module);
    if (isfinite(jump->change))
        text_addf(text, " moved by %s× its norm", number_rounded(jump->change, 3).text);
    else
        text_addf(text, "%s has NaN or Inf", jump->modules > 1 ? ", for one," : "");
}
