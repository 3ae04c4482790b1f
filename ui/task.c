#include "ui/task.h"

#include "ui/app.h"

enum {
    FEW_ROWS = 16384, /* they take too little time to be worth a frame */
    SLICE_ROWS = 512,
    PROGRESS_MS = 100,
};

/* What the user can do at any time. A click has no action, and is about what is on screen now. */
static const Action leaving[] = {
    ACTION_NONE,      ACTION_BACK,          ACTION_QUIT,   ACTION_HELP,   ACTION_TAB,
    ACTION_NEXT_VIEW, ACTION_PREVIOUS_VIEW, ACTION_RELOAD, ACTION_FILTER, ACTION_REPAINT,
};

/* What the user does instead of waiting for a task that gives way. */
static const Action browsing[] = {
    ACTION_UP,  ACTION_DOWN,     ACTION_PAGE_UP,    ACTION_PAGE_DOWN, ACTION_HOME,
    ACTION_END, ACTION_WHEEL_UP, ACTION_WHEEL_DOWN, ACTION_SEARCH,
};

static bool is_among(Action action, const Action *actions, int count) {
    for (int i = 0; i < count; i++)
        if (actions[i] == action)
            return true;
    return false;
}

bool task_delays(const Task *task, Action action) {
    if (!task->ops || is_among(action, leaving, COUNT_OF(leaving)))
        return false;
    return !(task->ops->gives_way && is_among(action, browsing, COUNT_OF(browsing)));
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
