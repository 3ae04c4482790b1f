/* How the values are spread. One scan counts them, and every chart comes from those counts. */
#include "analysis/download/download.h"
#include "report/tensor/chart.h"
#include "ui/list/waiting.h"
#include "ui/tensor/tensor.h"

enum { PAGE_BINS = 10 };

typedef struct {
    Screen screen;
    Viewed *viewed;
    Job *counting;
    Histogram *histogram;
    bool stale, failed;
    Error error;
    ChartOptions options;
    Chart chart; /* without bins until it is next needed */
    int cursor;  /* a bin, or NONE for the tallest */
    Rect area;
} HistogramView;

typedef struct {
    ViewJob base;
    Histogram *histogram;
} CountJob;

static bool run(Job *job) {
    CountJob *count = (CountJob *)job;
    count->histogram = histogram_scan(view_job_array(job), NULL, &job->progress, &job->error);
    return count->histogram || view_job_blame(job);
}

static int64_t download(const Job *job) {
    return download_of_histogram(view_job_array(job));
}

static void deliver(Job *job) {
    HistogramView *view = job->owner;
    Histogram *old = view->histogram;
    view->histogram = ((CountJob *)job)->histogram;
    ((CountJob *)job)->histogram = old;
    view->failed = !job->ok;
    view->error = job->error;
    chart_free(&view->chart);
}

static void done(Job *job) {
    histogram_free(((CountJob *)job)->histogram);
    view_job_done(job);
}

static void prepare_chart(HistogramView *view) {
    Chart *chart = &view->chart;
    if (!chart->bins || chart->width != view->area.width) {
        chart_free(chart);
        *chart = chart_new(view->histogram, view->options, view->area.width);
    }
    for (int i = 0; view->cursor == NONE && i < chart->count; i++)
        if (chart->bins[i].count == chart->tallest)
            view->cursor = i;
    view->cursor = CLAMP(view->cursor, 0, chart->count - 1);
}

static void draw(Screen *screen, Rect area) {
    static const JobOps ops = {"counting", run, deliver, NULL, done, download};
    HistogramView *view = (HistogramView *)screen;
    if (view->stale && !view->counting) {
        view->stale = false;
        job_start(view_job_new(screen, sizeof(CountJob), &ops, view->viewed), &view->counting);
    }
    rect_take_left(&area, 1);
    view->area = area;
    if (view->failed)
        view_draw_error(area, &view->error);
    if (!view->histogram) {
        waiting_draw_question(view->counting, area, "the histogram",
                              "It reads the values twice. A slice (:) takes less.");
        return;
    }
    prepare_chart(view);
    screen_draw_page(area, chart_page(&view->chart, view->cursor, area.height));
}

static bool move(HistogramView *view, Action action) {
    if (!view->histogram)
        return false;
    prepare_chart(view);
    const struct {
        Action action;
        int bins;
    } moves[] = {
        {ACTION_LEFT, -1},
        {ACTION_RIGHT, 1},
        {ACTION_WHEEL_UP, -1},
        {ACTION_WHEEL_DOWN, 1},
        {ACTION_PAGE_LEFT, -PAGE_BINS},
        {ACTION_PAGE_RIGHT, PAGE_BINS},
        {ACTION_PAGE_UP, -PAGE_BINS},
        {ACTION_PAGE_DOWN, PAGE_BINS},
        {ACTION_HOME, -view->chart.count},
        {ACTION_END, view->chart.count},
    };
    for (int i = 0; i < COUNT_OF(moves); i++)
        if (moves[i].action == action) {
            view->cursor = CLAMP(view->cursor + moves[i].bins, 0, view->chart.count - 1);
            return true;
        }
    return false;
}

static bool act(Screen *screen, Action action) {
    HistogramView *view = (HistogramView *)screen;
    ChartOptions *options = &view->options;
    if (action == ACTION_LOG_COUNTS)
        options->log_counts = !options->log_counts;
    else if (action == ACTION_SCALE)
        options->scale = options->scale == SCALE_LOG ? SCALE_LINEAR : SCALE_LOG;
    else if (action == ACTION_ZOOM_IN)
        options->trim = MIN(options->trim + 1, CHART_TRIMS - 1);
    else if (action == ACTION_ZOOM_OUT)
        options->trim = MAX(options->trim - 1, 0);
    else if (action == ACTION_ZOOM_FIT)
        options->trim = 0;
    else
        return move(view, action);
    chart_free(&view->chart);
    if (action != ACTION_LOG_COUNTS)
        view->cursor = NONE;
    return true;
}

static void click(Screen *screen, int x, int y) {
    HistogramView *view = (HistogramView *)screen;
    int column = x - view->area.x - view->chart.left;
    if (view->chart.count && rect_holds(view->area, x, y) && column >= 0)
        view->cursor = column / view->chart.bar_width;
}

static void changed(Screen *screen, Change change) {
    if (change == CHANGE_VALUES)
        ((HistogramView *)screen)->stale = true;
}

static void close_view(Screen *screen) {
    HistogramView *view = (HistogramView *)screen;
    job_cancel(&view->counting);
    chart_free(&view->chart);
    histogram_free(view->histogram);
    free(view);
}

Screen *histogram_view_open(App *app, Viewed *viewed) {
    static const ScreenOps ops = {
        .draw = draw, .act = act, .click = click, .changed = changed, .close = close_view};
    HistogramView *view = screen_new(app, sizeof *view, &ops, IN(HEATMAP) | IN(HISTOGRAM));
    view->viewed = viewed;
    view->stale = true;
    view->cursor = NONE;
    return &view->screen;
}
