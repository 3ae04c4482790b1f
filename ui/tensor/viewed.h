/* The values that the views of a tensor share with each other and with their jobs. */
#pragma once

#include "analysis/values/plane.h"
#include "analysis/values/profile.h"
#include "model/select.h"
#include "ui/app.h"

/* A selection that jobs can share. Count references on the loop only. */
typedef struct Viewed {
    int references;
    Model *model;
    Arena arena; /* holds the selection; its cleanups may free what else the array needs */
    Selection selection;
    struct Viewed *base;  /* that this is a slice of, or NULL */
    struct Viewed *newer; /* a later capture from a live process, whose values it reads */
    int64_t cursor;       /* the row-major position that the grid and heatmap share */
    bool has_axes;        /* false until one of them has chosen */
    Axes axes;
    int stepped; /* the other axis that keys step along, or the nearest before it */
    struct {
        int from_last; /* its axis, counted back from the last */
        Gauge gauge;
    } profile;
} Viewed;

Viewed *viewed_new(const Model *model);
Viewed *viewed_retain(Viewed *viewed);
void viewed_release(Viewed *viewed);

/* What it is a slice of, or else itself. */
static inline Viewed *viewed_whole(Viewed *viewed) {
    return viewed->base ? viewed->base : viewed;
}

/* A view's jobs embed this first. Its owner is the view. */
typedef struct {
    Job job;
    Viewed *viewed;
} ViewJob;

void *view_job_new(Screen *view, size_t size, const JobOps *ops, Viewed *viewed);
const Array *view_job_array(const Job *job);
bool view_job_blame(Job *job); /* as select_blame */
void view_job_done(Job *job);

/* An error from reading values, with what to do about it. */
void view_draw_error(Rect area, const Error *error);

/* The `run` and `download` of a view's job that reads the tokenizer. */
bool view_job_read_labels(Job *job);
int64_t view_job_download_of_labels(const Job *job);
