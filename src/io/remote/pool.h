/* The threads that wait on a host, so that many requests are in flight and whoever wants one can
 * stop waiting. Its lock also guards all else that a remote store shares. Call these with the lock
 * held, but for the first two. */
#pragma once

#include "base/limits.h"
#include "base/progress.h"
#include "base/queue.h"

#include <uv.h>

typedef enum { TASK_IDLE, TASK_QUEUED, TASK_RUNNING, TASK_DONE } TaskState;

typedef struct Task Task;

typedef struct {
    bool (*run)(Task *task, Error *error); /* without the lock */
    void (*finish)(Task *task);            /* once it is done, run or not; it may free the task */
} TaskOps;

/* Embed it as the first member. */
struct Task {
    const TaskOps *ops;
    TaskState state;
    uint64_t work;  /* the progress_work of whoever last wanted it */
    int users;      /* while it has any, it is neither abandoned nor freed */
    Error *failure; /* once it is done; NULL if it succeeded */

    /* Private to pool.c. */
    Progress progress;
    QueueLink link;
};

typedef struct {
    uv_mutex_t lock;

    /* Private to pool.c. */
    uv_cond_t wanted, finished;
    Queue queued, running;
    int unfinished;
    uv_thread_t threads[LIMIT_REMOTE_REQUESTS];
    int thread_count;
    bool closing;
} Pool;

void pool_init(Pool *pool);

/* Cancels what runs, and waits for the threads. No task is finished after this is called. */
void pool_close(Pool *pool);

/* For a task that is idle, or done. */
void pool_start(Pool *pool, Task *task);

/* Waits until some task finishes, or for a moment. False once this thread's work is cancelled. */
bool pool_pause(Pool *pool, Error *error);

/* Puts a started task ahead of the queue, and waits until it is done or this thread's work is
 * cancelled. The caller is one of its users. */
bool pool_wait(Pool *pool, Task *task, Error *error);

/* The same as a user, and false too if the task failed in a way that is not void. What is missing
 * stays so. After any other failure the task is idle again, so that the next to ask tries anew. */
bool pool_await(Pool *pool, Task *task, Error *error);

/* Cancels the tasks of this work that have no users. */
void pool_abandon(Pool *pool, uint64_t work);

/* True for a failure that is no answer to this thread: another's, or a cancelled try. */
bool task_is_void(const Task *task);
