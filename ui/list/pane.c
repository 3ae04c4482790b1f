#include "ui/list/pane.h"

#include "analysis/download/download.h"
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
    int64_t held; /* the bytes that its jobs ask about */
    uint64_t version;
};

typedef struct {
    Job job;
    int tensor, width;
    PrintOptions options;
    Page *preview;
    Histogram *histogram;
    Stats stats;
    bool knows_stats; /* beforehand, which saves a histogram one of its two passes */
} PaneJob;

static const Array *array_of(const PaneJob *job) {
    return tensor_array(model_tensor(job->job.model, job->tensor));
}

static bool run_preview(Job *job) {
    PaneJob *own = (PaneJob *)job;
    own->preview = details_preview(array_of(own), &own->options, own->width, &job->error);
    return own->preview;
}

static int64_t download_of_preview(const Job *job) {
    const PaneJob *own = (const PaneJob *)job;
    PrintOptions options = details_preview_options(array_of(own), &own->options, own->width);
    return download_of_print(array_of(own), &options, true);
}

static int64_t download_of_scan(const Job *job) {
    return download_of_array(array_of((const PaneJob *)job));
}

/* Then the statistics come alone, and the histogram is offered at the next visit. */
static bool would_download_twice(const PaneJob *job) {
    return !job->knows_stats && download_of_histogram(array_of(job)) > download_of_scan(&job->job);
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
    if (!has_histogram(job->model, array_of(own)) || would_download_twice(own))
        return scan_stats(array_of(own), &own->stats, &job->progress, &job->error);
    own->histogram = histogram_scan(array_of(own), own->knows_stats ? &own->stats : NULL,
                                    &job->progress, &job->error);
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
    PaneJob *job = job_new(app, sizeof *job, ops, app->pane);
    job->job.is_unprompted = true;
    job->tensor = app->pane->tensor;
    job->width = app->pane->width;
    job->options = app->print;
    const Stats *known = app->subject.stats[job->tensor];
    job->knows_stats = known && !model_is_live(app->subject.model);
    if (job->knows_stats)
        job->stats = *known;
    job_start(&job->job, slot);
}

static void forget(struct Pane *pane) {
    job_cancel(&pane->previewing);
    job_cancel(&pane->scanning);
    outline_free((Outline *)pane->insight.preview);
    histogram_free((Histogram *)pane->insight.histogram);
    *pane = (struct Pane){.tensor = NONE, .version = pane->version + 1};
}

static void ask_about_held(App *app) {
    struct Pane *pane = app->pane;
    int64_t held = downloads_ask(app, pane) ? jobs_held_bytes(app, pane) : 0;
    if (held != pane->held)
        pane->version++;
    pane->held = held;
}

/* Statistics may be known from a scan of the whole model. */
static void add_question(Text *text, const App *app) {
    const struct Pane *pane = app->pane;
    const char *what = app->subject.stats[pane->tensor] ? "a histogram" : "statistics";
    if (job_is_held(pane->previewing))
        what = "its values";
    downloads_add_question(text, app, what, pane->held);
}

uint64_t pane_prepare(App *app, Target target, int width) {
    static const JobOps preview = {NULL, run_preview, deliver, NULL, done, download_of_preview};
    static const JobOps scan = {"scanning", run_scan, deliver, NULL, done, download_of_scan};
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
    ask_about_held(app);
    return pane->version;
}

Page *pane_page(App *app, Target target, int width, int rows) {
    const Model *model = app->subject.model;
    Insight *insight = &app->pane->insight;
    Text question = {0};
    if (target.kind == TARGET_TENSOR) {
        if (app->pane->held)
            add_question(&question, app);
        const Tensor *tensor = model_tensor(model, target.index);
        insight->scanning =
            app->pane->scanning && !question.length && has_histogram(model, tensor_array(tensor));
        insight->stamp = app->pane->preview_stamp;
        if (!insight->preview)
            insight->stamp = LIVE_STAMP_NONE;
        live_stamp_merge(&insight->stamp, facts_stamp(app, target.index));
    }
    insight->question = question.data;
    Page *page = details_new(&app->subject, target, insight, width, rows);
    insight->question = NULL;
    text_free(&question);
    return page;
}

void pane_draw(App *app, Target target, Rect area) {
    pane_prepare(app, target, area.width - 1);
    screen_draw_page(area, pane_page(app, target, area.width - 1, area.height));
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
