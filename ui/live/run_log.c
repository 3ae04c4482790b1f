#include "ui/live/run_log.h"

#include "analysis/download/download.h"

enum { POLL_MS = 500 };

typedef struct {
    Job job;
    RunLog *log;
    Run run; /* what is new, or all of it if the cursor was at the start */
    RunCursor cursor;
    bool is_whole;
} ReadJob;

static bool run_read(Job *job) {
    ReadJob *read = (ReadJob *)job;
    return source_read_run(job->model, &read->run, &read->cursor, &job->progress, &job->error);
}

static int64_t download_of_read(const Job *job) {
    return download_of_run(job->model);
}

/* What was read before a failure stands. */
static void deliver_read(Job *job) {
    ReadJob *read = (ReadJob *)job;
    RunLog *log = read->log;
    log->failure = job->ok ? (Error){0} : job->error;
    log->cursor = read->cursor;
    prompt_keep(&log->path, job->model->run_log);
    if (!read->is_whole) {
        run_append(&log->run, &read->run, NULL);
        return;
    }
    log->load = job->app->loads;
    Run old = log->run;
    log->run = read->run;
    read->run = old;
}

static void read_done(Job *job) {
    run_free(&((ReadJob *)job)->run);
}

static void start_reading(RunLog *log, bool is_whole) {
    static const JobOps reading = {"reading the log", run_read,        deliver_read, NULL,
                                   read_done,         download_of_read};
    static const JobOps polling = {NULL, run_read, deliver_read, NULL, read_done, NULL};
    ReadJob *read =
        job_new(log->owner->app, sizeof *read, is_whole ? &reading : &polling, log->owner);
    read->log = log;
    read->is_whole = is_whole;
    if (!is_whole)
        read->cursor = log->cursor;
    job_start(&read->job, &log->reading);
}

static bool grows(const RunLog *log) {
    const char *path = log->owner->app->subject.model->run_log;
    return path && text_equal(path, log->path);
}

static bool was_replaced(const RunLog *log) {
    return log->failure.kind == ERROR_CHANGED;
}

void run_log_follow(RunLog *log) {
    const App *app = log->owner->app;
    if (app->subject.model->run_log) {
        start_reading(log, !grows(log) || was_replaced(log) || log->load != app->loads);
        return;
    }
    job_cancel(&log->reading);
    run_free(&log->run);
    prompt_keep(&log->path, NULL);
}

static void poll_log(uv_timer_t *timer) {
    RunLog *log = (RunLog *)timer;
    if (!log->reading && !log->owner->app->quitting && grows(log))
        start_reading(log, was_replaced(log));
}

/* Each read ends in a frame, so this goes on for as long as the run is in view. */
void run_log_drawn(RunLog *log) {
    bool is_local = !source_is_remote(log->owner->app->source);
    if (grows(log) && is_local && !log->reading && !uv_is_active((uv_handle_t *)&log->timer))
        uv_timer_start(&log->timer, poll_log, POLL_MS, 0);
}

RunLog *run_log_new(Screen *owner) {
    RunLog *log = mem_new(RunLog);
    log->owner = owner;
    uv_timer_init(&owner->app->loop, &log->timer);
    uv_unref((uv_handle_t *)&log->timer);
    return log;
}

static void free_closed(uv_handle_t *timer) {
    free(timer);
}

void run_log_close(RunLog *log) {
    job_cancel(&log->reading);
    run_free(&log->run);
    free(log->path);
    uv_close((uv_handle_t *)&log->timer, free_closed);
}
