/* The run of a source that is made of files: a trainer's folder, or a saved run. */
#pragma once

#include "run/run.h"
#include "source/source.h"

/* How far a run has been read. All zeros is its start, and it owns nothing. */
typedef struct {
    int64_t offset; /* in the bytes of a log that grows at its end, or the entries of another */
    int64_t size;   /* of a log that is written whole, when it was last read */
    uint64_t hash;  /* of what lies before the offset, which tells another log from a longer one */
} RunCursor;

static inline bool source_has_run(const Model *model) {
    return model->run_log || model->snapshots.count;
}

/* True for a trainer's folder, whose snapshots are whole models. */
static inline bool source_has_checkpoints(const Model *model) {
    return model->snapshots.count && model->snapshot_kind != SNAPSHOTS_SAVED;
}

/* True when the agent wrote the log, and no trainer. */
bool source_has_saved_log(const Model *model);

/* Adds the steps and events of `model->run_log`, if there is one. Called again with the same run
 * and cursor, it adds what is new, or fails with ERROR_CHANGED if another log has taken its place.
 * It blocks, and any thread may call it. */
bool source_read_run(const Model *model, Run *run, RunCursor *cursor, Progress *progress,
                     Error *error);

/* The index in `model->snapshots` of the one at this step, or NONE. */
int snapshot_find(const Model *model, int64_t step);

/* The same for the nearest one. NONE only if there are none. */
int snapshot_nearest(const Model *model, int64_t step);

/* Opens one as a model of its own, which knows nothing of the run and may outlive `model`. */
static inline Model *snapshot_open_alone(const Model *model, int snapshot, Progress *progress,
                                         Error *error) {
    SpareFile spare = {model->snapshots.items[snapshot].path, SPARE_ALTERNATIVE};
    return source_open_spare(model, &spare, progress, error);
}

/* Whether one that did not open is itself to blame. It is not for what keeps us from it, nor when
 * the trainer has removed it. */
bool snapshot_is_at_fault(const Model *model, const Error *failure);

/* For a loader that has listed the snapshots: the one that `options->step` names. If there is none,
 * it is NONE, and the error says which steps there are. */
int snapshot_asked_for(const Model *model, const SourceOptions *options, Error *error);
