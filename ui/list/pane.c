#include "ui/list/pane.h"

#include "analysis/values/scan.h"
#include "report/details/details.h"
#include "ui/facts.h"

enum {
    SMALL_TENSOR = 1 << 18, /* scanned at once, and fetched whole from a live process */
    SETTLE_MS = 60,         /* before a larger scan, so that passing over a tensor costs nothing */
};

struct Pane {
    int tensor, width; /* that the rest is about */
    int64_t precision;
    bool stale;
    Job *previewing, *scanning;
    Insight insight;
    LiveStamp preview_stamp;
    Error failure;
    uint64_t version;
};

typedef struct {
    Job job;
    int tensor, width;
    PrintOptions options;
    Page *preview;
    Histogram *histogram;
    Stats stats;
} PaneJob;

static const Array *array_of(const PaneJob *job) {
    return tensor_array(model_tensor(job->job.model, job->tensor));
}

static bool run_preview(Job *job) {
    PaneJob *own = (PaneJob *)job;
    own->preview = details_preview(array_of(own), &own->options, own->width, &job->error);
    return own->preview;
}

/* A live process works out the statistics of a large tensor itself. */
static bool has_histogram(const Model *model, const Array *array) {
    return !model_is_live(model) || array->count <= SMALL_TENSOR;
}

static bool run_scan(Job *job) {
    PaneJob *own = (PaneJob *)job;
    bool small = array_of(own)->count <= SMALL_TENSOR;
    for (int waited = 0; !small && waited < SETTLE_MS && !job->progress.cancelled; waited += 5)
        uv_sleep(5);
    if (!has_histogram(job->model, array_of(own)))
        return scan_stats(array_of(own), &own->stats, &job->progress, &job->error);
    own->histogram = histogram_scan(array_of(own), NULL, &job->progress, &job->error);
    if (own->histogram)
        own->stats = *histogram_stats(own->histogram);
    return own->histogram;
}

/* The job leaves with what it replaces. */
static void deliver(Job *job) {
    PaneJob *own = (PaneJob *)job;
    struct Pane *pane = job->app->pane;
    Insight old = pane->insight;
    pane->version++;
    if (!job->ok) {
        error_set(&pane->failure, "%s%s", job->error.text,
                  model_is_live(job->model) ? "" : "; press r to reload");
        pane->insight.failure = pane->failure.text;
    } else if (own->preview) {
        pane->insight.preview = own->preview;
        pane->insight.failure = NULL;
        pane->preview_stamp = live_stamp(model_tensor(job->model, own->tensor));
        own->preview = (Page *)old.preview;
    } else {
        facts_set_stats(job->app, own->tensor, &own->stats);
        pane->insight.histogram = own->histogram;
        own->histogram = (Histogram *)old.histogram;
    }
}

static void done(Job *job) {
    outline_free((Outline *)((PaneJob *)job)->preview);
    histogram_free(((PaneJob *)job)->histogram);
}

static void start(App *app, const JobOps *ops, Job **slot) {
    PaneJob *job = job_new(app, sizeof *job, ops, NULL);
    job->tensor = app->pane->tensor;
    job->width = app->pane->width;
    job->options = app->print;
    job_start(&job->job, slot);
}

static void forget(struct Pane *pane) {
    job_cancel(&pane->previewing);
    job_cancel(&pane->scanning);
    outline_free((Outline *)pane->insight.preview);
    histogram_free((Histogram *)pane->insight.histogram);
    *pane = (struct Pane){.tensor = NONE, .version = pane->version + 1};
}

uint64_t pane_prepare(App *app, Target target, int width) {
    static const JobOps preview = {NULL, run_preview, deliver, NULL, done};
    static const JobOps scan = {"scanning", run_scan, deliver, NULL, done};
    struct Pane *pane = app->pane;
    int tensor = target.kind == TARGET_TENSOR ? target.index : NONE;
    bool moved = tensor != pane->tensor;
    bool refresh = pane->stale && !pane->previewing && !pane->scanning;
    if (moved)
        forget(pane);
    pane->tensor = tensor;
    Error ignored;
    if (tensor == NONE ||
        !array_check_readable(tensor_array(model_tensor(app->subject.model, tensor)), &ignored))
        return pane->version;
    bool reshaped = width != pane->width || app->print.precision != pane->precision;
    if (moved || refresh || reshaped) {
        pane->width = width;
        pane->precision = app->print.precision;
        start(app, &preview, &pane->previewing);
    }
    if (moved || refresh) {
        pane->stale = false;
        start(app, &scan, &pane->scanning);
    }
    return pane->version;
}

Page *pane_page(App *app, Target target, int width, int rows) {
    const Model *model = app->subject.model;
    Insight *insight = &app->pane->insight;
    if (target.kind == TARGET_TENSOR) {
        const Tensor *tensor = model_tensor(model, target.index);
        insight->scanning = app->pane->scanning && has_histogram(model, tensor_array(tensor));
        insight->stamp = app->pane->preview_stamp;
        if (!insight->preview)
            insight->stamp = LIVE_STAMP_NONE;
        live_stamp_merge(&insight->stamp, facts_stamp(app, target.index));
    }
    return details_new(&app->subject, target, insight, width, rows);
}

void pane_draw(App *app, Target target, Rect area) {
    pane_prepare(app, target, area.width - 1);
    Page *page = pane_page(app, target, area.width - 1, area.height);
    for (int row = 0; row < page->entries.count; row++)
        terminal_put(area, row, &page->entries.items[row].line, LOOK_NORMAL);
    outline_free(&page->outline);
}

void pane_changed(App *app, Change change) {
    if (change == CHANGE_VALUES)
        app->pane->stale = true;
    app->pane->version++;
}

void pane_hide(App *app) {
    struct Pane *pane = app->pane;
    if (!pane || (!pane->previewing && !pane->scanning))
        return;
    job_cancel(&pane->previewing);
    job_cancel(&pane->scanning);
    pane->stale = true;
}

void pane_reset(App *app) {
    if (!app->pane)
        app->pane = mem_new(struct Pane);
    forget(app->pane);
}

void pane_free(App *app) {
    if (app->pane)
        forget(app->pane);
    free(app->pane);
}
