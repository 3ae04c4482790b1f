#include "analysis/drift/drift.h"

#include "base/limits.h"
#include "io/remote/traffic.h"
#include "source/run/run.h"

Drift *drift_new(const Model *model) {
    Drift *drift = mem_new(Drift);
    drift->model = model_retain(model);
    drift->columns = mem_array(DriftColumn, model->snapshots.count);
    drift->references = 1;
    return drift;
}

Drift *drift_retain(Drift *drift) {
    drift->references++;
    return drift;
}

void drift_release(Drift *drift) {
    if (!drift || --drift->references)
        return;
    for (int i = 0; i < drift->model->snapshots.count; i++) {
        free(drift->columns[i].cells);
        free(drift->columns[i].failure);
    }
    free(drift->columns);
    model_release(drift->model);
    free(drift);
}

int *drift_match_modules(const Model *model, const Model *other) {
    int *matches = mem_array(int, model_module_count(model));
    matches[ROOT_MODULE] = ROOT_MODULE;
    for (int i = ROOT_MODULE + 1; i < model_module_count(model); i++) {
        const Module *module = model_module(model, i);
        int parent = matches[module->parent];
        matches[i] = parent == NONE
                         ? NONE
                         : model_find_child(other, parent, module->label, module->label_length);
    }
    return matches;
}

/* A checkpoint that is open, or the reason why not. */
typedef struct {
    Model *model;
    Error failure;
} Opened;

/* A damaged one counts as none: with a shard missing, its norms would be too small. */
static Opened open_checkpoint(const Drift *drift, int snapshot, Progress *progress) {
    Opened opened = {0};
    if (snapshot < 0)
        return opened;
    Error error;
    opened.model = snapshot_open_alone(drift->model, snapshot, progress, &error);
    if (!opened.model) {
        opened.failure = error;
    } else if (opened.model->problems.count) {
        error_set(&opened.failure, "%s", opened.model->problems.items[0]);
        model_release(opened.model);
        opened.model = NULL;
    }
    return opened;
}

static DriftCell *arrange_cells(const Model *model, const Model *now, const DriftCell *own) {
    DriftCell *cells = mem_array(DriftCell, model_module_count(model));
    int *matches = drift_match_modules(model, now);
    for (int i = 0; i < model_module_count(model); i++)
        cells[i] =
            matches[i] == NONE ? (DriftCell){{DRIFT_UNKNOWN, DRIFT_UNKNOWN}} : own[matches[i]];
    free(matches);
    return cells;
}

static bool fill_column(Drift *drift, int snapshot, const Opened *before, const Opened *now,
                        Progress *progress, Error *error) {
    DriftColumn *column = &drift->columns[snapshot];
    Error failure = now->failure;
    DriftCell *own = mem_array(DriftCell, now->model ? model_module_count(now->model) : 0);
    bool ok =
        !now->model || drift_compare(before->model, now->model, own, &failure, progress, error);
    ok = ok && progress_step(progress, 0, error);
    if (ok && traffic_is_refusal(failure.text))
        ok = fail(error, "%s", failure.text);
    if (ok) {
        column->cells = now->model ? arrange_cells(drift->model, now->model, own) : NULL;
        column->failure = *failure.text ? mem_string(failure.text) : NULL;
        column->is_ready = true;
    }
    free(own);
    return ok;
}

/* Each checkpoint is opened once, and serves two columns. */
bool drift_measure_range(Drift *drift, int first, int last, Progress *progress, Error *error) {
    bool goes_on = last > first;
    int direction = goes_on ? 1 : -1;
    Opened kept = open_checkpoint(drift, goes_on ? first - 1 : first, progress);
    bool ok = true;
    for (int at = first; ok && at != last + direction; at += direction) {
        Opened next = open_checkpoint(drift, goes_on ? at : at - 1, progress);
        ok = fill_column(drift, at, goes_on ? &kept : &next, goes_on ? &next : &kept, progress,
                         error);
        model_release(kept.model);
        kept = next;
    }
    model_release(kept.model);
    return ok;
}

bool drift_measure(Drift *drift, Progress *progress, Error *error) {
    const Model *model = drift->model;
    int last = model->snapshots.count - 1;
    int own = model->snapshot == NONE ? last : model->snapshot;
    return drift_measure_range(drift, own, 0, progress, error) &&
           (own == last || drift_measure_range(drift, own + 1, last, progress, error));
}

/* Each is read for two columns, and a large one has left the cache by the second. */
int64_t drift_download(const Model *model) {
    if (!model->store->is_remote)
        return 0;
    int64_t each = 0;
    for (int i = 0; i < model_tensor_count(model); i++)
        if (drift_counts(model, model_tensor(model, i)))
            each = capped_add(each, tensor_bytes(model_tensor(model, i)));
    int64_t reads = model->snapshots.count;
    if (each > LIMIT_REMOTE_MEMORY / 4)
        reads = 2 * reads - 1;
    return capped_mul(each, reads);
}

int drift_count_ready(const Drift *drift) {
    int count = 0;
    for (int i = 0; i < drift->model->snapshots.count; i++)
        if (drift->columns[i].is_ready)
            count++;
    return count;
}

double drift_figure(const Drift *drift, int snapshot, int module, DriftMeasure measure) {
    const DriftColumn *column = &drift->columns[snapshot];
    if (module == NONE || !column->is_ready || !column->cells)
        return DRIFT_UNKNOWN;
    return column->cells[module].figures[measure];
}
