#include "ui/job.h"

#include "io/remote/traffic.h"
#include "ui/app.h"

enum { TICK_MS = 100, NOTICED_MS = 90 };

void *job_new(App *app, size_t size, const JobOps *ops, void *owner) {
    Job *job = mem_zeroed(1, size);
    job->ops = ops;
    job->app = app;
    job->owner = owner;
    job->model = app->subject.model ? model_retain(app->subject.model) : NULL;
    return job;
}

static bool is_too_costly(const Job *job) {
    return !job->is_agreed && job->download > job->allowance;
}

static void work(uv_work_t *request) {
    Job *job = request->data;
    Progress *before = progress_adopt(&job->progress);
    bool is_wanted = progress_check(&job->error);
    if (is_wanted && job->ops->download && !job->is_agreed && traffic_is_possible())
        job->download = job->ops->download(job);
    job->ok = is_wanted && !is_too_costly(job) && job->ops->run(job);
    progress_adopt(before);
}

static void finish(Job *job) {
    App *app = job->app;
    Job **link = &app->jobs;
    while (*link != job)
        link = &(*link)->next;
    *link = job->next;
    if (job->is_agreed)
        downloads_settle(app);
    if (job->slot) {
        *job->slot = NULL;
        job->ops->deliver(job);
        app->dirty = true;
    }
    if (job->ops->done)
        job->ops->done(job);
    model_release(job->model);
    free(job);
}

static void after_work(uv_work_t *request, int status) {
    (void)status;
    Job *job = request->data;
    App *app = job->app;
    if (job->slot && is_too_costly(job)) {
        job->is_held = true;
        app->dirty = true;
    } else {
        finish(job);
    }
    if (!jobs_are_running(app) && !app->quitting)
        uv_timer_stop(&app->ticker); /* an idle explorer never wakes */
}

static void tick(uv_timer_t *timer) {
    App *app = timer->data;
    for (Job *job = app->jobs; job; job = job->next)
        if (job->slot && !job->is_held && job->ops->tick)
            job->ops->tick(job);
    app->dirty = true;
}

static void queue(Job *job) {
    App *app = job->app;
    job->is_held = false;
    job->started = uv_now(&app->loop);
    int64_t allowed = 0;
    for (const Job *each = app->jobs; each; each = each->next)
        if (each->slot && !each->is_held)
            allowed = capped_add(allowed, each->allowance);
    downloads_set_backstop(app, allowed);
    uv_queue_work(&app->loop, &job->work, work, after_work);
    if (!uv_is_active((uv_handle_t *)&app->ticker))
        uv_timer_start(&app->ticker, tick, TICK_MS, TICK_MS);
}

void job_start(Job *job, Job **slot) {
    App *app = job->app;
    job_cancel(slot);
    *slot = job;
    job->slot = slot;
    job->allowance = job->ops->download ? downloads_allowance(app, job->is_unprompted) : 0;
    job->next = app->jobs;
    job->work.data = job;
    app->jobs = job;
    queue(job);
}

void job_cancel(Job **slot) {
    Job *job = *slot;
    if (!job)
        return;
    job->progress.cancelled = true;
    job->slot = NULL;
    *slot = NULL;
    if (job->is_held)
        queue(job); /* to end as every cancelled job does, after its owner has returned */
}

void jobs_cancel_all(App *app) {
    for (Job *job = app->jobs; job; job = job->next)
        if (job->slot)
            job_cancel(job->slot);
}

const Job *jobs_first_held(const App *app, const void *owner) {
    for (const Job *job = app->jobs; job; job = job->next)
        if (job->is_held && job->owner == owner)
            return job;
    return NULL;
}

int64_t jobs_held_bytes(const App *app, const void *owner) {
    int64_t bytes = 0;
    for (const Job *job = app->jobs; job; job = job->next)
        if (job->is_held && job->owner == owner)
            bytes = capped_add(bytes, job->download);
    return bytes;
}

void jobs_release(App *app, const void *owner) {
    for (Job *job = app->jobs; job; job = job->next)
        if (job->is_held && job->owner == owner) {
            job->is_agreed = true;
            job->allowance = job->download;
            queue(job);
        }
}

bool jobs_are_running(const App *app) {
    for (const Job *job = app->jobs; job; job = job->next)
        if (!job->is_held)
            return true;
    return false;
}

const Job *jobs_slowest(const App *app) {
    const Job *slowest = NULL;
    for (const Job *job = app->jobs; job; job = job->next) {
        bool noticed = uv_now(&app->loop) - job->started >= NOTICED_MS;
        if (job->slot && job->ops->doing && !job->is_held && noticed)
            slowest = job;
    }
    return slowest;
}
