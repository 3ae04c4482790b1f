#include "source/run/run.h"

#include "base/number.h"
#include "source/run/saved.h"
#include "source/run/step_metrics.h"
#include "source/run/trainer_log.h"
#include "source/training.h"

bool source_has_saved_log(const Model *model) {
    return model->run_log && !training_is_log(model->run_log) && !step_metrics_are_log(model);
}

bool source_read_run(const Model *model, Run *run, RunCursor *cursor, Progress *progress,
                     Error *error) {
    if (!model->run_log)
        return true;
    Progress *before = progress_adopt(progress);
    bool ok;
    if (source_has_saved_log(model))
        ok = saved_read_steps(model, run, cursor, error);
    else if (step_metrics_are_log(model))
        ok = step_metrics_read(model, run, cursor, error);
    else
        ok = trainer_log_read(model, run, cursor, error);
    progress_adopt(before);
    return ok;
}

static uint64_t distance(int64_t a, int64_t b) {
    return (uint64_t)MAX(a, b) - (uint64_t)MIN(a, b);
}

int snapshot_nearest(const Model *model, int64_t step) {
    const Snapshot *all = model->snapshots.items;
    int nearest = NONE;
    for (int i = 0; i < model->snapshots.count; i++)
        if (nearest == NONE || distance(all[i].step, step) < distance(all[nearest].step, step))
            nearest = i;
    return nearest;
}

int snapshot_find(const Model *model, int64_t step) {
    int nearest = snapshot_nearest(model, step);
    return nearest != NONE && model->snapshots.items[nearest].step == step ? nearest : NONE;
}

bool snapshot_is_at_fault(const Model *model, const Error *failure) {
    return failure->kind == ERROR_DAMAGED ||
           (failure->kind == ERROR_OTHER && !model->store->is_remote);
}

int snapshot_asked_for(const Model *model, const SourceOptions *options, Error *error) {
    enum { MOST_LISTED = 8 };
    int found = snapshot_find(model, options->step);
    if (found != NONE)
        return found;
    const Snapshot *all = model->snapshots.items;
    int count = model->snapshots.count;
    error_set_as(error, ERROR_MISSING, "%s: nothing was saved at step %lld", model->source,
                 (long long)options->step);
    if (count > MOST_LISTED)
        error_append(error, "; its %s steps run from %lld to %lld, and the nearest is %lld",
                     number_grouped(count).text, (long long)all[0].step,
                     (long long)all[count - 1].step,
                     (long long)all[snapshot_nearest(model, options->step)].step);
    for (int i = 0; count <= MOST_LISTED && i < count; i++)
        error_append(error, "%s%lld", i ? ", " : "; --step takes ", (long long)all[i].step);
    return NONE;
}
