/* What opens a saved run. Private to src/source. */
#pragma once

#include "source/opening.h"
#include "source/run/saved.h"

/* A file such as step-97.safetensors, or step-97.2.safetensors. */
typedef struct {
    int64_t step, serial;
    const char *path;
} SnapshotFile;

typedef struct Saved {
    int64_t step; /* of the values, or NONE */
    Model *kept;  /* every tensor of the snapshot, in the order of their making; never finished */
    bool has_gradients;
} Saved;

/* The walk's top, if it is to be opened as a saved run; that of its lowest rank, if rank 0 wrote
 * elsewhere; or NULL. A folder of checkpoints stays what it is, unless --step names a snapshot.
 * Other weights yield to snapshots, and the model gets a doubt for each. */
const char *saved_find_run(const Opening *opening, Walk walk);

/* The step of a snapshot that lies in a saved run, or NONE for any other file. */
int64_t saved_step_of_file(const Opening *opening, const char *path);

/* `step` is NONE for the one that the options name, or else the latest. */
bool saved_open(const Opening *opening, const char *folder, int64_t step, Error *error);

/* For a folder that was opened in another way: the log of a saved run in it becomes the model's. */
void saved_offer_log(const Opening *opening, const char *folder);

/* Gives an unfinished model the values of one step's files, which may be none. */
bool saved_attach_values(const Opening *opening, const SnapshotFile *files, int count,
                         Error *error);

/* True when a snapshot's file was written of this process, as a mark describes it. */
bool saved_is_of_process(const Opening *opening, const char *path, const cJSON *process);

/* A TensorFinder. */
const Tensor *saved_find(const Model *model, const char *path, Arena *arena, Error *error);
