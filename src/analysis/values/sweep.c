#include "analysis/values/sweep.h"

#include "base/platform.h"
#include "tensor/ahead.h"

#include <uv.h>

enum {
    STEPS_IN_PART = 32,   /* at the least, unless they are long */
    LONG_PART = 16 << 20, /* elements */
    MOST_PARTS = 1024,    /* of an item */
};

/* An item that is being worked on. */
typedef struct {
    int item;
    Extent extent;
    int64_t part_elements;
    int64_t first_step; /* among those of all items */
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
    int64_t next_step;
    Task *open;  /* has parts that nobody has taken; or NULL */
    bool failed; /* only without a `finish` */
    Error *error;

    /* For a sweep that downloads. */
    Ahead *ahead;
    int hinted_item;     /* the one that hints have come to */
    int64_t hinted_step; /* its first */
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
    int64_t unit = MAX(extent.band, extent.grain);
    int64_t least = ceil_div(MIN(STEPS_IN_PART * extent.grain, LONG_PART), unit);
    return unit * MAX(least, ceil_div(ceil_div(extent.count, unit), MOST_PARTS));
}

static int64_t count_steps(Extent extent) {
    return MAX(ceil_div(extent.count, extent.grain), 1);
}

static void add_step_needs(void *context, int64_t step, Needs *needs) {
    Board *board = context;
    const Sweep *sweep = board->sweep;
    Extent extent = sweep->extent(sweep->context, board->hinted_item);
    while (step >= board->hinted_step + count_steps(extent)) {
        board->hinted_step += count_steps(extent);
        extent = sweep->extent(sweep->context, ++board->hinted_item);
    }
    int64_t first = (step - board->hinted_step) * extent.grain;
    if (extent.count)
        sweep->needs(sweep->context, board->hinted_item, first,
                     MIN(extent.grain, extent.count - first), needs);
}

static int count_parts(Extent extent) {
    return (int)MAX(ceil_div(extent.count, part_elements(extent)), 1);
}

static Task *open_task(Board *board) {
    const Sweep *sweep = board->sweep;
    Task *task = mem_new(Task);
    task->item = board->next_item++;
    task->extent = sweep->extent(sweep->context, task->item);
    task->first_step = board->next_step;
    board->next_step = capped_add(board->next_step, count_steps(task->extent));
    task->part_elements = part_elements(task->extent);
    task->parts = count_parts(task->extent);
    task->results = mem_zeroed(task->parts, sweep->part_size);
    return task;
}

/* Under the lock. An open task is worked off even when cancelled, so that it gets freed. */
static Task *take_part(Board *board, int *part) {
    bool goes_on = !board->failed && !is_cancelled(board);
    if (!board->open && board->next_item < board->sweep->count && goes_on)
        board->open = open_task(board);
    Task *task = board->open;
    if (task && (*part = task->taken++) == task->parts - 1)
        board->open = NULL;
    return task;
}

/* Under the lock. */
static void close_part(Board *board, Task *task) {
    if (++task->done < task->parts)
        return;
    const Sweep *sweep = board->sweep;
    if (sweep->finish && !is_cancelled(board))
        sweep->finish(sweep->context, task->item, task->results, task->parts,
                      task->failed ? &task->failure : NULL);
    if (!sweep->finish && task->failed && !board->failed) {
        board->failed = true;
        *board->error = task->failure;
    }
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
        if (board->ahead)
            ahead_reach(board->ahead, task->first_step + step.first / task->extent.grain);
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
    int64_t elements = 0, parts = 0, steps = 0;
    bool downloads = false;
    for (int item = 0; item < sweep->count; item++) {
        Extent extent = sweep->extent(sweep->context, item);
        elements = capped_add(elements, extent.count);
        parts += count_parts(extent);
        steps = capped_add(steps, count_steps(extent));
        downloads = downloads || (extent.count && sweep->is_remote(sweep->context, item));
    }
    progress_start(progress, elements);
    Board board = {.sweep = sweep, .progress = progress, .error = error};
    uv_mutex_init(&board.lock);
    if (downloads)
        board.ahead = ahead_new(steps, add_step_needs, &board);
    Worker workers[MOST_WORKERS] = {{.board = &board}};
    int wanted = parts > 1 && !downloads ? (int)MIN(parts, platform_cores()) : 1;
    int started = 1;
    for (; started < MIN(wanted, MOST_WORKERS); started++) {
        workers[started] = (Worker){.board = &board, .index = started};
        if (uv_thread_create(&workers[started].thread, work, &workers[started]) != 0)
            break;
    }
    work(&workers[0]);
    while (--started)
        uv_thread_join(&workers[started].thread);
    ahead_free(board.ahead);
    uv_mutex_destroy(&board.lock);
    return progress_step(progress, 0, error) && !board.failed;
}
