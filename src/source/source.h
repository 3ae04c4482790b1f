/* A SOURCE argument, which is a file, a folder, a URL or live:..., becomes a finished Model. */
#pragma once

#include "base/progress.h"
#include "io/store.h"
#include "model/model.h"

typedef struct {
    const char *name; /* as --variant takes it, such as "Q4_K_M" */
    int64_t size;     /* of its files */
    int files;
} SourceVariant;

/* Start as all zeros, and free its arena. */
typedef struct {
    Arena arena;
    SourceVariant *items; /* the smallest first */
    int count;
} SourceVariants;

typedef struct {
    const char *variant; /* of a folder's weights, such as "fp16" or "Q4_K_M"; or NULL */
    const char *config;  /* a file to read in place of the folder's config.json, or NULL */
    const char *adapter; /* a SOURCE to apply to it, or NULL */
    bool has_step;       /* open the snapshot of a run that was saved at `step` */
    int64_t step;
    bool is_compared;     /* with another source, for which `variant` or `step` may be meant */
    bool alone;           /* open just the shard that is named, not the rest of its model */
    bool stored;          /* list packed weights as they are stored */
    bool keeps_constants; /* of a remote graph: see constants.h */
    bool record;          /* record a checkpoint's graph with the user's Python; it takes seconds */
    char *const *sizes;   /* of that recording's inputs, as in "batch=8" */
    int size_count;
    Store *store;            /* in place of the local one, or NULL; it must outlive the model */
    SourceVariants *choices; /* if not NULL, gets what an ERROR_CHOICE is between */
} SourceOptions;

#define SOURCE_SAMPLE "sample:digits.onnx" /* it is inside the program */

#define STEP_NEEDS_A_RUN "--step takes a folder of checkpoints, or a saved run"

/* True when opening it would use the network: it is written as a URL, and is no local path. */
bool source_is_remote(const char *source);

/* Reads headers only. Damage that leaves something to show is in the model's problems. */
Model *source_open(const char *source, const SourceOptions *options, Progress *progress,
                   Error *error);

/* The same for a command that names tensors, by paths or globs. Where a folder's model lacks one
 * that a left-out sibling has under its own name, as in "checkpoint-500.lm_head.weight", the
 * siblings are opened side by side. */
Model *source_open_for(const char *source, const SourceOptions *options, char *const *wanted,
                       int count, Error *error);

/* Opens one of `model->spares`, the files that a folder has besides the model, as a model of its
 * own, which may outlive `model`. Those of SPARE_TRAINING_STATE are what a trainer would load
 * with the weights to resume: optimizer.pt, scheduler.pt, rng_state.pth, training_args.bin and the
 * like. Some hold no tensor, and trainer_state.json is for training.h to read. Any thread may call
 * it. */
Model *source_open_spare(const Model *model, const SpareFile *spare, Progress *progress,
                         Error *error);

/* Opens the source of `model` again with other options, such as another step. It sees the same
 * version of a remote source, and what has been fetched of it. Any thread may call it. */
Model *source_open_again(const Model *model, const SourceOptions *options, Progress *progress,
                         Error *error);
