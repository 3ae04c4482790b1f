/* Finds the checkpoints of one run in a folder, by their names. Nothing here reads a file. */
#pragma once

#include "source/opening.h"

/* One of `Model.snapshots`, in the walk. */
typedef struct {
    int64_t step;
    Folder *folder;          /* itself, or the one that its file is in */
    const WeightsFile *file; /* NULL if it is a folder */
} Checkpoint;

typedef struct {
    Checkpoint *items; /* by step; they last as long as the opening */
    int count;
} Checkpoints;

/* Call it after walk_seek. It sets the model's snapshots and the log of its run. */
Checkpoints checkpoints_find(const Opening *opening, Folder *top);

/* The same, without a change to any model. */
Checkpoints checkpoints_list(Arena *arena, Folder *top);

/* Call it once the model is open. It says which snapshot that is. */
void checkpoints_settle(const Opening *opening);

/* The one that a file is part of, or NULL. */
const Snapshot *checkpoints_around(const Model *model, const char *path);

/* What is wrong with the last checkpoint, if that is what has been opened and one comes before it;
 * or NULL. `failure` is NULL if the model did open. */
const char *checkpoints_fault_of_last(const Model *model, const Error *failure);

/* How the note on a folder ends that is no checkpoint yet, and that note; or NULL. */
#define INTERRUPTED_SAVE "a checkpoint that is being saved, or was interrupted"
const char *checkpoints_interrupted(const Model *model);

/* For the model that is opened in its place, before anyone else has it. */
void checkpoints_note_unfinished(Model *model, const char *fault);
