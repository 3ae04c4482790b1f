#include "ui/job.h"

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

static void work(uv_work_t *request) {
    Job *job = request->data;
    Progress *before = progress_adopt(&job->progress);
    job->ok = progress_check(&job->error) && job->ops->run(job);
    progress_adopt(before);
}

static void after_work(uv_work_t *request, int status) {
    (void)status;
    Job *job = request->data;
    App *app = job->app;
    Job **link = &app->jobs;
    while (*link != job)
        link = &(*link)->next;
    *link = job->next;
    if (job->slot) {
        *job->slot = NULL;
        job->ops->deliver(job);
        app->dirty = true;
    }
    if (job->ops->done)
        job->ops->done(job);
    model_release(job->model);
    free(job);
    if (!app->jobs && !app->quitting)
        uv_timer_stop(&app->ticker); /* an idle explorer never wakes */
}

static void tick(uv_timer_t *timer) {
    App *app = timer->data;
    for (Job *job = app->jobs; job; job = job->next)
        if (job->slot && job->ops->tick)
            job->ops->tick(job);
    app->dirty = true;
}

void job_start(Job *job, Job **slot) {
    App *app = job->app;
    job_cancel(slot);
    *slot = job;
    job->slot = slot;
    job->started = uv_now(&app->loop);
    job->next = app->jobs;
    job->work.data = job;
    app->jobs = job;
    uv_queue_work(&app->loop, &job->work, work, after_work);
    if (!uv_is_active((uv_handle_t *)&app->ticker))
        uv_timer_start(&app->ticker, tick, TICK_MS, TICK_MS);
}

void job_cancel(Job **slot) {
    Job *job = *slot;
    if (!job)
        return;
    job->progress.cancelled = true;
    job->slot = NULL;
    *slot = NULL;
}

void jobs_cancel_all(App *app) {
    for (Job *job = app->jobs; job; job = job->next)
        if (job->slot)
            job_cancel(job->slot);
}

const Job *jobs_slowest(const App *app) {
    const Job *slowest = NULL;
    for (const Job *job = app->jobs; job; job = job->next) {
        bool noticed = uv_now(&app->loop) - job->started >= NOTICED_MS;
        if (job->slot && job->ops->doing && noticed)
            slowest = job;
    }
    return slowest;
}
