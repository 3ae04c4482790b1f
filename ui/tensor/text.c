/* A tensor as PyTorch prints it. A job makes the lines around the ones in view; one runs at a
 * time, and hands the printer back, so that scrolling never repeats the pass over the values. */
#include "analysis/download/download.h"
#include "base/number.h"
#include "report/tensor/values.h"
#include "ui/list/waiting.h"
#include "ui/tensor/print_options.h"
#include "ui/tensor/tensor.h"

enum { SPARE_PAGES = 2, SIDEWAYS_COLUMNS = 8 };

/* Some lines of the print, of `total`. */
typedef struct {
    PrintOptions options;
    int64_t first, total;
    VEC(Line) lines;
    int widest;
} Excerpt;

typedef struct {
    Screen screen;
    Viewed *viewed;
    Printer *printer; /* NULL while a job has it */
    Job *printing;
    Excerpt excerpt;
    bool stale, failed;
    Error error;
    int64_t top;
    int shift;
    Rect area;
} TextView;

typedef struct {
    ViewJob base;
    Printer *printer;
    Excerpt excerpt;
    int64_t top;
    int rows;
    bool is_surveyed; /* the printer has seen the values that it will show */
} PrintJob;

static void excerpt_free(Excerpt *excerpt) {
    for (int i = 0; i < excerpt->lines.count; i++)
        line_free(&excerpt->lines.items[i]);
    vec_free(&excerpt->lines);
}

static bool run(Job *job) {
    PrintJob *print = (PrintJob *)job;
    Excerpt *excerpt = &print->excerpt;
    const Selection *selection = &print->base.viewed->selection;
    bool ok = printer_prepare(print->printer, &excerpt->options, &job->progress, &job->error);
    excerpt->total = ok ? printer_line_count(print->printer) + 1 : 0;
    int64_t top = CLAMP(print->top, 0, excerpt->total - print->rows);
    int64_t end = MIN(top + (SPARE_PAGES + 1) * print->rows, excerpt->total);
    excerpt->first = MAX(top - SPARE_PAGES * print->rows, 0);
    Text text = {0};
    for (int64_t number = excerpt->first; ok && number < end; number++) {
        Line line = {0};
        text_clear(&text);
        if (number == excerpt->total - 1)
            values_footer(&line, selection);
        else
            ok = printer_line(print->printer, number, &text, &job->error);
        values_style(&line, text_string(&text));
        excerpt->widest = MAX(excerpt->widest, line.width);
        vec_push(&excerpt->lines, line);
    }
    text_free(&text);
    return ok || view_job_blame(job);
}

static int64_t download(const Job *job) {
    const PrintJob *print = (const PrintJob *)job;
    if (print->is_surveyed)
        return 0;
    return download_of_print(view_job_array(job), &print->excerpt.options, false);
}

static void deliver(Job *job) {
    PrintJob *print = (PrintJob *)job;
    TextView *view = job->owner;
    Excerpt old = view->excerpt;
    view->excerpt = print->excerpt;
    print->excerpt = old;
    view->printer = print->printer;
    print->printer = NULL;
    view->failed = !job->ok;
    view->error = job->error;
}

static void done(Job *job) {
    PrintJob *print = (PrintJob *)job;
    excerpt_free(&print->excerpt);
    printer_free(print->printer);
    view_job_done(job);
}

static bool covers_view(const TextView *view) {
    const Excerpt *excerpt = &view->excerpt;
    if (view->failed)
        return true;
    int64_t end = MIN(view->top + view->area.height, excerpt->total);
    return view->top >= excerpt->first && end <= excerpt->first + excerpt->lines.count;
}

static bool shows_the_same(const Array *array, const PrintOptions *a, const PrintOptions *b) {
    bool is_cut = array->count > a->threshold;
    if (is_cut != (array->count > b->threshold))
        return false;
    return !is_cut || a->edge_items == b->edge_items;
}

static void request_lines(TextView *view) {
    static const JobOps ops = {"reading", run, deliver, NULL, done, download};
    App *app = view->screen.app;
    const Array *array = view->viewed->selection.array;
    if (view->printing) {
        /* A pass over every value is dropped as soon as it is no longer needed. */
        const PrintOptions *options = &((PrintJob *)view->printing)->excerpt.options;
        bool needless = array->count <= options->threshold && array->count > app->print.threshold;
        bool outdated = job_is_held(view->printing) && !print_options_equal(options, &app->print);
        if (!needless && !outdated)
            return;
    } else if (!view->stale && print_options_equal(&view->excerpt.options, &app->print) &&
               covers_view(view)) {
        return;
    }
    bool is_new = view->stale || !view->printer;
    if (is_new) {
        printer_free(view->printer);
        view->printer = printer_new(array);
    }
    PrintJob *job = view_job_new(&view->screen, sizeof *job, &ops, view->viewed);
    job->printer = view->printer;
    job->excerpt.options = app->print;
    job->top = view->top;
    job->is_surveyed =
        !is_new && !view->failed && shows_the_same(array, &view->excerpt.options, &app->print);
    job->rows = MAX(view->area.height, 1);
    view->printer = NULL;
    view->stale = false;
    job_start(&job->base.job, &view->printing);
}

static void keep_in_range(TextView *view) {
    view->top = CLAMP(view->top, 0, view->excerpt.total - view->area.height);
    view->shift = CLAMP(view->shift, 0, view->excerpt.widest - view->area.width);
}

static void draw_position(const TextView *view, Rect row) {
    Line line = {0};
    if (view->excerpt.total > view->area.height)
        line_addf(&line, STYLE_DIM, "line %s of %s ", number_grouped(view->top + 1).text,
                  number_grouped(view->excerpt.total).text);
    screen_draw_line(rect_take_right(&row, line.width), &line);
}

static void draw(Screen *screen, Rect area) {
    TextView *view = (TextView *)screen;
    const Excerpt *excerpt = &view->excerpt;
    Rect above = rect_spare_top(&area, 4);
    rect_take_left(&area, 1);
    view->area = area;
    keep_in_range(view);
    request_lines(view);
    if (waiting_draw_question(view->printing, area, "printing these values",
                              "A lower threshold (t) or a slice (:) takes less."))
        return;
    if (view->failed) {
        view_draw_error(area, &view->error);
        return;
    }
    /* Until new lines come, the nearest that we have stay in view. */
    int64_t start = CLAMP(view->top - excerpt->first, 0, excerpt->lines.count - area.height);
    for (int row = 0; row < area.height && start + row < excerpt->lines.count; row++)
        terminal_put_from(area, row, &excerpt->lines.items[start + row], view->shift, LOOK_NORMAL);
    if (covers_view(view))
        draw_position(view, above);
}

static bool act(Screen *screen, Action action) {
    TextView *view = (TextView *)screen;
    int page = MAX(view->area.height - 1, 1);
    int across = MAX(view->area.width / 2, 1);
    const struct {
        Action action;
        int64_t rows, columns;
    } moves[] = {
        {ACTION_UP, -1, 0},
        {ACTION_DOWN, 1, 0},
        {ACTION_PAGE_UP, -page, 0},
        {ACTION_PAGE_DOWN, page, 0},
        {ACTION_WHEEL_UP, -WHEEL_ROWS, 0},
        {ACTION_WHEEL_DOWN, WHEEL_ROWS, 0},
        {ACTION_HOME, -view->top, -view->shift},
        {ACTION_END, view->excerpt.total, 0},
        {ACTION_LEFT, 0, -SIDEWAYS_COLUMNS},
        {ACTION_RIGHT, 0, SIDEWAYS_COLUMNS},
        {ACTION_PAGE_LEFT, 0, -across},
        {ACTION_PAGE_RIGHT, 0, across},
    };
    for (int i = 0; i < COUNT_OF(moves); i++)
        if (moves[i].action == action) {
            view->top += moves[i].rows;
            view->shift += (int)moves[i].columns;
            keep_in_range(view);
            return true;
        }
    return false;
}

static void changed(Screen *screen, Change change) {
    if (change == CHANGE_VALUES)
        ((TextView *)screen)->stale = true;
}

static void add_footer(Screen *screen, Line *line, int width) {
    print_options_add_footer(&screen->app->print, line, width);
}

static void close_view(Screen *screen) {
    TextView *view = (TextView *)screen;
    job_cancel(&view->printing);
    excerpt_free(&view->excerpt);
    printer_free(view->printer);
    free(view);
}

Screen *text_view_open(App *app, Viewed *viewed) {
    static const ScreenOps ops = {
        .draw = draw, .act = act, .changed = changed, .close = close_view, .footer = add_footer};
    TextView *view = screen_new(app, sizeof *view, &ops, IN(PRINTED) | IN(TEXT));
    view->viewed = viewed;
    view->stale = true;
    return &view->screen;
}
