#include "live/job.h"

#include "live/live.h"

#include <uv.h>

enum { POLL_MS = 10 };

/* What all ranks say together. */
typedef struct {
    int64_t stop_at; /* the latest, or NONE */
    bool is_moving;  /* some rank is on its way there */
    bool is_held;    /* all have come there */
    bool is_capturing;
} Standing;

bool live_job_open(LiveJob *job, const Model *model, Progress *progress, Error *error) {
    *job = (LiveJob){.progress = progress};
    vec_push(&job->links, {.socket = NONE, .process = *live_process(model), .progress = progress});
    if (!link_reopen(job->links.items, error))
        return false;
    job->was_paused = job->links.items[0].process.status.stop_at != NONE;
    live_connect_peers(&job->links);
    return true;
}

void live_job_close(LiveJob *job) {
    links_free(&job->links);
}

static void add_standing(Standing *standing, const LiveStatus *status, const cJSON *json) {
    bool has_come = live_is_held(status->phase) && status->step >= status->stop_at;
    standing->stop_at = MAX(standing->stop_at, status->stop_at);
    standing->is_held &= has_come;
    standing->is_moving |= !has_come && status->phase != LIVE_IDLE && status->stop_at != NONE;
    standing->is_capturing |= cJSON_IsTrue(json_get(json, "capturing"));
}

/* `at` is NONE for a request that names no step. */
static bool tell_all(LiveJob *job, const char *op, int64_t at, Standing *standing, Error *error) {
    *standing = (Standing){.stop_at = NONE, .is_held = true};
    Arena arena = {0};
    bool ok = true;
    for (Link *link = job->links.items; ok && link < vec_end(&job->links); link++) {
        cJSON *request = frame_request(op);
        if (at != NONE)
            json_add_int(request, "at", at);
        Frame reply;
        ok = link_send(link, request, error) && link_receive(link, &arena, &reply, error);
        if (ok) {
            live_status_read(&link->process.status, json_get(reply.json, "status"));
            add_standing(standing, &link->process.status, json_get(reply.json, "status"));
        }
    }
    arena_free(&arena);
    return ok;
}

static bool look_again(LiveJob *job, Standing *standing, Error *error) {
    uv_sleep(POLL_MS);
    return progress_step(job->progress, 0, error) && tell_all(job, "status", NONE, standing, error);
}

static bool await_rest(LiveJob *job, Standing *standing, Error *error) {
    while (standing->is_moving)
        if (!look_again(job, standing, error))
            return false;
    return true;
}

bool live_job_hold(LiveJob *job, Error *error) {
    Standing standing;
    int64_t others = job->links.items[0].process.status.stop_at;
    return tell_all(job, "pause", MAX(others, 0), &standing, error) &&
           tell_all(job, "pause", standing.stop_at, &standing, error) &&
           await_rest(job, &standing, error);
}

typedef struct {
    const Model *model;
    char *const *globs;
    int count;
    Progress progress;
    Model *found;
    Error error;
    atomic_bool is_done;
} Capturing;

static void capture(void *data) {
    Capturing *work = data;
    work->found =
        live_capture(work->model, work->globs, work->count, &work->progress, &work->error);
    work->is_done = true;
}

static bool step_until_done(LiveJob *job, const Capturing *work, Error *error) {
    Standing standing = {0};
    while (!work->is_done) {
        if (!look_again(job, &standing, error))
            return false;
        if (standing.is_held && standing.is_capturing && !job->was_paused &&
            !tell_all(job, "step", standing.stop_at + 1, &standing, error))
            return false;
    }
    return await_rest(job, &standing, error);
}

Model *live_job_capture(LiveJob *job, const Model *model, char *const *globs, int count,
                        Error *error) {
    Capturing work = {.model = model, .globs = globs, .count = count};
    uv_thread_t thread;
    int code = uv_thread_create(&thread, capture, &work);
    if (code)
        return fail_null(error, "cannot start a thread: %s", uv_strerror(code));
    bool ok = step_until_done(job, &work, error);
    work.progress.cancelled = !ok;
    uv_thread_join(&thread);
    if (!ok) {
        model_release(work.found);
        return NULL;
    }
    if (!work.found)
        *error = work.error;
    return work.found;
}
