/* How the weights move over a run: each module's norm in every checkpoint, and its change since the
 * one before. One thread measures, a checkpoint at a time, while others read what is ready. */
#pragma once

#include "base/progress.h"
#include "model/model.h"

typedef enum {
    DRIFT_NORM,   /* the L2 norm of the parameters in the module */
    DRIFT_CHANGE, /* that of their difference from the checkpoint before, over their norm there */
    DRIFT_MEASURES,
} DriftMeasure;

/* A figure is never negative. It is NaN or infinite where the weights are. */
#define DRIFT_UNKNOWN (-1.0)

typedef struct {
    double figures[DRIFT_MEASURES];
} DriftCell;

typedef struct {
    atomic_bool is_ready; /* the rest is set before this, and then stays */
    DriftCell *cells;     /* by module; NULL if the checkpoint could not be read */
    char *failure;        /* why some or all of it could not, or NULL */
} DriftColumn;

typedef struct {
    Model *model;         /* whose modules and snapshots these are */
    DriftColumn *columns; /* by snapshot */
    atomic_int references;
} Drift;

/* Nothing is measured yet. It holds a reference to the model. */
Drift *drift_new(const Model *model);
Drift *drift_retain(Drift *drift);
void drift_release(Drift *drift); /* takes NULL */

/* Measures every checkpoint: the model's own first, then outwards from it. Call it once. It
 * fails when cancelled, or at the limit on downloads. */
bool drift_measure(Drift *drift, Progress *progress, Error *error);

/* About what that would download. */
int64_t drift_download(const Model *model);

int drift_count_ready(const Drift *drift);

/* DRIFT_UNKNOWN until it is ready, and for a module of NONE. */
double drift_figure(const Drift *drift, int snapshot, int module, DriftMeasure measure);

/* Weights that became NaN, or suddenly moved by more than their own norm. */
typedef struct {
    int modules; /* how many did; 0 if there is no jump */
    int snapshot;
    int module;    /* the one that moved furthest */
    double change; /* its DRIFT_CHANGE; infinite if it has NaN or Inf */
} DriftJump;

DriftJump drift_find_jump(const Drift *drift);

/* In place of drift_measure: reads only what tells whether one snapshot, not the first, has a jump.
 * Gives none when cancelled. */
DriftJump drift_measure_jump(Drift *drift, int snapshot, Progress *progress);

/* "in 8 modules; layers.1.mlp moved by 305× its norm" */
void drift_describe_jump(Text *text, const Model *model, const DriftJump *jump);

/* For jump.c: measures the snapshots from `first` to `last`, in either direction. */
bool drift_measure_range(Drift *drift, int first, int last, Progress *progress, Error *error);

/* For each module of `model`, the one of the same path in `other`, or NONE. The caller frees it. */
int *drift_match_modules(const Model *model, const Model *other);

/* True for a tensor that counts towards the norm of its module. */
bool drift_counts(const Model *model, const Tensor *tensor);

/* For drift.c: the cells of `now`, by its own modules. `before` may be NULL. It fails only when
 * cancelled; `failure` gets the first reason why a tensor was not read, if there is one. */
bool drift_compare(const Model *before, const Model *now, DriftCell *cells, Error *failure,
                   Progress *progress, Error *error);
