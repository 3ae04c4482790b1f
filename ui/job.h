/* Work off the loop. The loop never reads a file or waits for a process: jobs do.
 *
 * A job may outlive the screen that started it, so `run` must touch only what the job owns, and
 * its model, which is kept alive for it.
 *
 * A job that would download more than it may is held before it runs, until the user agrees or it
 * is cancelled. To its owner it is a job that takes long. See downloads.h. */
#pragma once

#include "base/progress.h"
#include "model/model.h"

#include <uv.h>

typedef struct App App;
typedef struct Job Job;

typedef struct {
    const char *doing;     /* shown with its progress if it takes long, as in "reading"; or NULL */
    bool (*run)(Job *job); /* on a worker; it fails with `job->error` */
    void (*deliver)(
        Job *job);          /* on the loop, unless it was cancelled; `job->ok` says how it went */
    void (*tick)(Job *job); /* optional: on the loop, ten times a second while it runs */
    void (*done)(Job *job); /* optional: always last; frees what the job owns */
    /* On a worker, before `run`: what that would download, from analysis/download/download.h.
     * NULL only for a job that reads no more of a file than headers and single values. */
    int64_t (*download)(const Job *job);
} JobOps;

/* Jobs embed this as their first member. */
struct Job {
    const JobOps *ops;
    App *app;
    void *owner;
    Model *model; /* the explorer's when the job was made, or NULL */
    Progress progress;
    Error error;
    bool ok;
    bool is_unprompted; /* for its maker to set, if a move of the cursor is enough to start it */

    int64_t allowance; /* the bytes that it may download */
    int64_t download;  /* once it is held */
    bool is_held, is_agreed;
    uv_work_t work;
    Job **slot, *next;
    uint64_t started;
};

void *job_new(App *app, size_t size, const JobOps *ops, void *owner);

/* `*slot` points to the job until it is delivered or cancelled. A job already there is cancelled.
 */
void job_start(Job *job, Job **slot);

/* Does nothing to an empty slot. Owners must call it for each slot before they go. */
void job_cancel(Job **slot);

void jobs_cancel_all(App *app);

/* The owner's held jobs: any one or NULL, what they would download, and to let them run. */
const Job *jobs_first_held(const App *app, const void *owner);
int64_t jobs_held_bytes(const App *app, const void *owner);
void jobs_release(App *app, const void *owner);

static inline bool job_is_held(const Job *job) {
    return job && job->is_held;
}

/* True while there is one that is not held. */
bool jobs_are_running(const App *app);

/* A job that has kept the user waiting, or NULL. */
const Job *jobs_slowest(const App *app);
