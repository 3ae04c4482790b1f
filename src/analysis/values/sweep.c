#include "analysis/values/sweep.h"

#include "base/platform.h"

#include <uv.h>

enum {
    STEPS_IN_PART = 32, /* at the least */
    MOST_PARTS = 1024,  /* of an item */
};

/* An item that is being worked on. */
typedef struct {
    int item;
    Extent extent;
    int64_t part_elements;
    int parts, taken, done;
    char *results;
    atomic_bool failed;
    Error failure;
} Task;

typedef struct {
    const Sweep *sweep;
    Progress *progress;
    uv_mutex_t lock;
    int next_item;
    Task *open; /* has parts that nobody has taken; or NULL */
} Board;

typedef struct {
    Board *board;
    int index;
    uv_thread_t thread;
} Worker;

static bool is_cancelled(const Board *board) {
    return board->progress && board->progress->cancelled;
}

static int64_t part_elements(Extent extent) {
    return extent.grain *
           MAX(STEPS_IN_PART, ceil_div(ceil_div(extent.count, extent.grain), MOST_PARTS));
}

static int count_parts(Extent extent) {
    return (int)MAX(ceil_div(extent.count, part_elements(extent)), 1);
}

static Task *open_task(const Sweep *sweep, int item) {
    Task *task = mem_new(Task);
    task->item = item;
    task->extent = sweep->extent(sweep->context, item);
    task->part_elements = part_elements(task->extent);
    task->parts = count_parts(task->extent);
    task->results = mem_zeroed(task->parts, sweep->part_size);
    return task;
}

/* Under the lock. An open task is worked off even when cancelled, so that it gets freed. */
static Task *take_part(Board *board, int *part) {
    if (!board->open && board->next_item < board->sweep->count && !is_cancelled(board))
        board->open = open_task(board->sweep, board->next_item++);
    Task *task = board->open;
    if (task && (*part = task->taken++) == task->parts - 1)
        board->open = NULL;
    return task;
}

/* Under the lock. */
static void close_part(Board *board, Task *task) {
    if (++task->done < task->parts)
        return;
    if (!is_cancelled(board))
        board->sweep->finish(board->sweep->context, task->item, task->results, task->parts,
                             task->failed ? &task->failure : NULL);
    free(task->results);
    free(task);
}

static void run_part(const Worker *worker, Task *task, int part, Slab *slabs) {
    const Board *board = worker->board;
    Step step = {.item = task->item,
                 .worker = worker->index,
                 .first = part * task->part_elements,
                 .part = task->results + part * board->sweep->part_size,
                 .opens_part = true,
                 .slabs = slabs};
    int64_t end = MIN(step.first + task->part_elements, task->extent.count);
    Error error;
    while ((step.first < end || step.opens_part) && !task->failed && !is_cancelled(board)) {
        step.count = MIN(task->extent.grain, end - step.first);
        if (!board->sweep->step(board->sweep->context, &step, &error) &&
            !atomic_exchange(&task->failed, true))
            task->failure = error;
        progress_step(board->progress, step.count, &error);
        step.first += step.count;
        step.opens_part = false;
    }
    if (task->failed)
        progress_step(board->progress, end - step.first, &error);
}

static void work(void *data) {
    Worker *worker = data;
    Board *board = worker->board;
    Slab slabs[2] = {0};
    int part = 0;
    Progress *before = progress_adopt(board->progress);
    uv_mutex_lock(&board->lock);
    for (Task *task; (task = take_part(board, &part));) {
        uv_mutex_unlock(&board->lock);
        run_part(worker, task, part, slabs);
        uv_mutex_lock(&board->lock);
        close_part(board, task);
    }
    uv_mutex_unlock(&board->lock);
    progress_adopt(before);
    slab_free(&slabs[0]);
    slab_free(&slabs[1]);
}

bool sweep_run(const Sweep *sweep, Progress *progress, Error *error) {
    int64_t elements = 0, parts = 0;
    for (int item = 0; item < sweep->count; item++) {
        Extent extent = sweep->extent(sweep->context, item);
        elements = capped_add(elements, extent.count);
        parts += count_parts(extent);
    }
    progress_start(progress, elements);
    Board board = {.sweep = sweep, .progress = progress};
    uv_mutex_init(&board.lock);
    Worker workers[MOST_WORKERS] = {{.board = &board}};
    int wanted = parts > 1 ? (int)MIN(parts, platform_cores()) : 1, started = 1;
    for (; started < MIN(wanted, MOST_WORKERS); started++) {
        workers[started] = (Worker){.board = &board, .index = started};
        if (uv_thread_create(&workers[started].thread, work, &workers[started]) != 0)
            break;
    }
    work(&workers[0]);
    while (--started)
        uv_thread_join(&workers[started].thread);
    uv_mutex_destroy(&board.lock);
    return progress_step(progress, 0, error);
}
