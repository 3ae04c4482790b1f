/* The libuv loop: input, signals, frames, and the ways out. */
#include "base/platform.h"
#include "ui/app.h"
#include "ui/live/attachment.h"

#include <limits.h>
#include <unistd.h>

enum { GRACE_MS = 150 }; /* for cancelled jobs to notice */
enum { LONGEST_INPUT_MS = 100 };

static const int signal_numbers[] = {SIGWINCH, SIGTSTP, SIGCONT, SIGINT, SIGTERM, SIGHUP, SIGQUIT};

typedef struct {
    App app;
    uv_poll_t input;
    uv_timer_t more_input; /* ncurses may hold keys that the poll no longer sees */
    uv_prepare_t painter;
    uv_idle_t worker; /* runs while the screen in front has a task */
    uv_signal_t signals[COUNT_OF(signal_numbers)];
    int ending_signal;
    bool abandoned;
} Loop;

static void give_up(uv_timer_t *timer) {
    ((Loop *)timer->data)->abandoned = true;
    uv_stop(timer->loop);
}

void app_quit(App *app) {
    Loop *loop = (Loop *)app;
    if (app->quitting)
        return;
    app->quitting = true;
    jobs_cancel_all(app);
    if (app->attachment)
        attachment_close(app);
    uv_close((uv_handle_t *)&loop->input, NULL);
    uv_close((uv_handle_t *)&loop->more_input, NULL);
    uv_close((uv_handle_t *)&loop->painter, NULL);
    uv_close((uv_handle_t *)&loop->worker, NULL);
    terminal_close();
    for (int i = 0; i < COUNT_OF(signal_numbers); i++)
        uv_close((uv_handle_t *)&loop->signals[i], NULL);
    uv_timer_start(&app->ticker, give_up, GRACE_MS, 0);
    uv_unref((uv_handle_t *)&app->ticker);
}

/* Each Esc waits for the rest of a sequence, so one that is held down would never let this end. */
static void read_keys(uv_timer_t *more_input) {
    App *app = more_input->data;
    int64_t deadline = platform_now_ms() + LONGEST_INPUT_MS;
    Input input;
    while (!app->quitting && input_read(&input)) {
        app_input(app, &input);
        if (!app->quitting && text_equal(input.key, "Esc") && platform_now_ms() > deadline) {
            uv_timer_start(more_input, read_keys, 1, 0);
            return;
        }
    }
}

static void on_input(uv_poll_t *poll, int status, int events) {
    Loop *loop = poll->data;
    App *app = &loop->app;
    if (status < 0 || events & UV_DISCONNECT) { /* the terminal has hung up */
        loop->ending_signal = SIGHUP;
        app_quit(app);
    }
    read_keys(&loop->more_input);
}

static void on_signal(uv_signal_t *handle, int number) {
    Loop *loop = handle->data;
    if (number == SIGTSTP) {
        terminal_leave();
        uv_signal_stop(handle);
        raise(SIGTSTP);
        uv_signal_start(handle, on_signal, SIGTSTP);
    }
    if (number == SIGTSTP || number == SIGCONT || number == SIGWINCH) {
        terminal_resize();
        loop->app.dirty = true;
    } else {
        loop->ending_signal = number;
        app_quit(&loop->app);
    }
}

/* A frame that is due comes first. */
static void work(uv_idle_t *handle) {
    App *app = handle->data;
    Screen *screen = app_screen(app);
    if (!screen || !screen->task.ops)
        uv_idle_stop(handle);
    else if (!app->dirty)
        task_continue(screen);
}

/* Keys act on the layout of the frame before them, and a page that one of them opens has no rows
 * until it is drawn. So frames and keys take turns for as long as any key is taken. */
static void take_waiting_keys(App *app) {
    int waiting = INT_MAX;
    while (app->typed_ahead.count && app->typed_ahead.count < waiting && app->dirty &&
           !app->quitting && app_screen(app)) {
        waiting = app->typed_ahead.count;
        app_draw(app);
        app_catch_up(app);
    }
}

/* Runs before each sleep, so that a burst of keys costs one frame. */
static void paint(uv_prepare_t *handle) {
    Loop *loop = handle->data;
    App *app = &loop->app;
    take_waiting_keys(app);
    if (app->quitting)
        return;
    if (app->dirty)
        app_draw(app);
    app->dirty = false;
    const Screen *screen = app_screen(app);
    if (screen && screen->task.ops)
        uv_idle_start(&loop->worker, work);
}

static void start_handles(Loop *loop, int terminal) {
    uv_loop_t *events = &loop->app.loop;
    uv_loop_init(events);
    uv_timer_init(events, &loop->app.ticker);
    uv_poll_init(events, &loop->input, terminal);
    uv_timer_init(events, &loop->more_input);
    uv_prepare_init(events, &loop->painter);
    uv_idle_init(events, &loop->worker);
    loop->app.ticker.data = loop;
    loop->input.data = loop;
    loop->more_input.data = &loop->app;
    loop->painter.data = loop;
    loop->worker.data = &loop->app;
    uv_poll_start(&loop->input, UV_READABLE | UV_DISCONNECT, on_input);
    uv_prepare_start(&loop->painter, paint);
    for (int i = 0; i < COUNT_OF(signal_numbers); i++) {
        uv_signal_init(events, &loop->signals[i]);
        loop->signals[i].data = loop;
        uv_signal_start(&loop->signals[i], on_signal, signal_numbers[i]);
    }
}

static char *copy_or_null(const char *text) {
    return text ? mem_string(text) : NULL;
}

bool ui_run(const UiStart *start, Error *error) {
    signal(SIGPIPE, SIG_IGN);
    setenv("UV_THREADPOOL_SIZE", "8", 1); /* long scans leave workers free for what is on screen */
    int terminal = terminal_open(error);
    if (terminal < 0)
        return false;
    Loop loop = {.app = {.dirty = true,
                         .failure = error,
                         .source = copy_or_null(start->source),
                         .other = copy_or_null(start->other),
                         .options = start->options,
                         .step = start->step,
                         .print = print_presets[PRESET_DEFAULT]}};
    App *app = &loop.app;
    app->downloads.threshold =
        start->max_download == NONE ? LIMIT_UNASKED_READ : start->max_download;
    start_handles(&loop, terminal);
    if (start->browses)
        app_browse(app);
    else if (start->source)
        app_open(app, start->source);
    else
        attachment_pick(app);
    uv_run(&app->loop, UV_RUN_DEFAULT);
    if (loop.ending_signal) {
        signal(loop.ending_signal, SIG_DFL);
        raise(loop.ending_signal);
    }
    if (loop.abandoned && !app->failed)
        _exit(0); /* a worker is stuck in a read, and exit() would wait for it */
    app_done(app);
    uv_close((uv_handle_t *)&app->ticker, NULL);
    uv_run(&app->loop, UV_RUN_DEFAULT);
    uv_loop_close(&app->loop);
    return !app->failed;
}
