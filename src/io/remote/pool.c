#include "io/remote/pool.h"

#include "base/platform.h"

enum {
    PAUSE_NS = 20000000, /* cancelling wakes nobody, so waiters look this often */
    STACK_BYTES = 1 << 20,
};

void pool_init(Pool *pool) {
    platform_share_heaps();
    *pool = (Pool){0};
    uv_mutex_init(&pool->lock);
    uv_cond_init(&pool->wanted);
    uv_cond_init(&pool->finished);
}

void pool_close(Pool *pool) {
    uv_mutex_lock(&pool->lock);
    pool->closing = true;
    for (Task *task = queue_first(&pool->running); task; task = queue_next(&task->link))
        task->progress.cancelled = true;
    uv_cond_broadcast(&pool->wanted);
    uv_mutex_unlock(&pool->lock);
    for (int i = 0; i < pool->thread_count; i++)
        uv_thread_join(&pool->threads[i]);
    uv_cond_destroy(&pool->finished);
    uv_cond_destroy(&pool->wanted);
    uv_mutex_destroy(&pool->lock);
}

static void finish(Pool *pool, Task *task, const Error *failure) {
    if (failure) {
        task->failure = mem_new(Error);
        *task->failure = *failure;
    }
    task->state = TASK_DONE;
    pool->unfinished--;
    task->ops->finish(task);
    uv_cond_broadcast(&pool->finished);
}

static void run_first(Pool *pool) {
    Task *task = queue_first(&pool->queued);
    queue_remove(&pool->queued, &task->link);
    queue_append(&pool->running, &task->link, task);
    task->state = TASK_RUNNING;
    uv_mutex_unlock(&pool->lock);
    Error error = {.kind = ERROR_OTHER};
    progress_adopt(&task->progress);
    bool ok = task->ops->run(task, &error);
    progress_adopt(NULL);
    uv_mutex_lock(&pool->lock);
    queue_remove(&pool->running, &task->link);
    if (task->progress.cancelled)
        error.kind = ERROR_CANCELLED; /* whatever the host made of it */
    if (!pool->closing)
        finish(pool, task, ok ? NULL : &error);
}

static void serve(void *data) {
    Pool *pool = data;
    uv_mutex_lock(&pool->lock);
    while (!pool->closing) {
        if (!queue_first(&pool->queued))
            uv_cond_wait(&pool->wanted, &pool->lock);
        else
            run_first(pool);
    }
    uv_mutex_unlock(&pool->lock);
}

/* With fewer threads than it wants it is only slower. pool_pause tells if there is none. */
static void add_thread(Pool *pool) {
    uv_thread_options_t options = {UV_THREAD_HAS_STACK_SIZE, STACK_BYTES};
    if (uv_thread_create_ex(&pool->threads[pool->thread_count], &options, serve, pool) == 0)
        pool->thread_count++;
}

void pool_start(Pool *pool, Task *task) {
    free(task->failure);
    task->failure = NULL;
    task->progress.cancelled = false;
    task->state = TASK_QUEUED;
    queue_append(&pool->queued, &task->link, task);
    pool->unfinished++;
    if (pool->thread_count < MIN(pool->unfinished, LIMIT_REMOTE_REQUESTS))
        add_thread(pool);
    uv_cond_signal(&pool->wanted);
}

bool pool_pause(Pool *pool, Error *error) {
    if (!pool->thread_count)
        return fail(error, "no thread can be started to download with; see ulimit -u");
    if (progress_check(error))
        uv_cond_timedwait(&pool->finished, &pool->lock, PAUSE_NS);
    return progress_check(error);
}

bool pool_wait(Pool *pool, Task *task, Error *error) {
    if (task->state == TASK_QUEUED) {
        queue_remove(&pool->queued, &task->link);
        queue_prepend(&pool->queued, &task->link, task);
    }
    if (task->state == TASK_DONE)
        return true;
    while (task->state != TASK_DONE) {
        task->work = progress_work();
        if (!pool_pause(pool, error))
            return false;
    }
    task->work = progress_work(); /* so that a failure is told to each who has waited for it */
    return true;
}

bool pool_await(Pool *pool, Task *task, Error *error) {
    task->users++;
    bool is_done = pool_wait(pool, task, error);
    task->users--;
    if (!is_done || !task->failure || task_is_void(task))
        return is_done;
    *error = *task->failure;
    if (error->kind != ERROR_MISSING && !task->users)
        task->state = TASK_IDLE;
    return false;
}

void pool_abandon(Pool *pool, uint64_t work) {
    static const Error cancelled = {"interrupted", ERROR_CANCELLED};
    for (Task *task = queue_first(&pool->running); task; task = queue_next(&task->link))
        if (task->work == work && !task->users)
            task->progress.cancelled = true;
    for (Task *task = queue_first(&pool->queued), *next; task; task = next) {
        next = queue_next(&task->link);
        if (task->work == work && !task->users) {
            queue_remove(&pool->queued, &task->link);
            finish(pool, task, &cancelled);
        }
    }
}

bool task_is_void(const Task *task) {
    return task->failure &&
           (task->failure->kind == ERROR_CANCELLED || task->work != progress_work());
}
