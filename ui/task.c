#include "ui/task.h"

#include "ui/app.h"

enum {
    FEW_ROWS = 16384, /* they take too little time to be worth a frame */
    SLICE_ROWS = 512,
    PROGRESS_MS = 100,
};

bool task_delays(const Task *task, Action action) {
    if (!task->ops || action_leaves(action))
        return false;
    return !(task->ops->gives_way && action_browses(action));
}

void task_start(Screen *screen, const TaskOps *ops, const char *doing, int rows) {
    App *app = screen->app;
    screen->task = (Task){ops, doing, uv_now(&app->loop)};
    app->dirty = true;
    while (rows <= FEW_ROWS && screen->task.ops)
        task_continue(screen);
}

void task_cancel(Screen *screen) {
    screen->task = (Task){0};
}

void task_continue(Screen *screen) {
    App *app = screen->app;
    const TaskOps *ops = screen->task.ops;
    uint64_t now = uv_now(&app->loop);
    if (ops->step(screen, SLICE_ROWS)) {
        screen->task = (Task){0};
        ops->deliver(screen);
        app->dirty = true;
    } else if (now - screen->task.drawn >= PROGRESS_MS) {
        screen->task.drawn = now;
        app->dirty = true;
    }
}
