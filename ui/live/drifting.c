#include "ui/live/drifting.h"

#include "report/run/drift.h"
#include "report/run/verdict.h"
#include "source/run/run.h"

typedef struct {
    Job job;
    Drift *drift;
} DriftJob;

static bool run(Job *job) {
    return drift_measure(((DriftJob *)job)->drift, &job->progress, &job->error);
}

static void deliver(Job *job) {
    if (!job->ok)
        app_say(job->app, STYLE_ERROR, "%s", job->error.text);
}

static void done(Job *job) {
    drift_release(((DriftJob *)job)->drift);
}

static int64_t download(const Job *job) {
    return drift_download(job->model);
}

static bool have_same_snapshots(const Model *a, const Model *b) {
    if (a->snapshots.count != b->snapshots.count)
        return false;
    for (int i = 0; i < a->snapshots.count; i++)
        if (!text_equal(a->snapshots.items[i].path, b->snapshots.items[i].path))
            return false;
    return true;
}

static void start(Drifting *drifting, Screen *screen) {
    static const JobOps ops = {"reading the checkpoints", run, deliver, NULL, done, download};
    drifting_done(drifting);
    drifting->load = screen->app->loads;
    drifting->drift = drift_new(screen->app->subject.model);
    DriftJob *job = job_new(screen->app, sizeof *job, &ops, screen);
    job->drift = drift_retain(drifting->drift);
    job_start(&job->job, &drifting->measuring);
}

Outline *drifting_rows(Drifting *drifting, Screen *screen) {
    const Model *model = screen->app->subject.model;
    const Drift *drift = drifting->drift;
    if (!drift || drifting->load != screen->app->loads || !have_same_snapshots(drift->model, model))
        start(drifting, screen);
    return drift_rows_new(&screen->app->subject, drifting->drift);
}

static void draw_jump(Drifting *drifting, Rect *area) {
    const Drift *drift = drifting->drift;
    if (!drifting->jump && drift_count_ready(drift) == drift->model->snapshots.count)
        drifting->jump = verdict_of_drift_new(drift);
    if (!drifting->jump || !drifting->jump->entries.count)
        return;
    Rect row = rect_spare_bottom(area, 4);
    rect_take_left(&row, 1);
    terminal_put(row, 0, &drifting->jump->entries.items[1].line, LOOK_NORMAL);
}

void drifting_draw(Drifting *drifting, List *list, const Chart *chart, Rect area) {
    int shown = chart->model->snapshot;
    if (chart->has_cursor && chart->run->steps.count)
        shown = snapshot_nearest(chart->model, run_step_at(chart->run, chart_cursor(chart)));
    drift_rows_show(list->outline, shown);
    Rect foot = rect_spare_bottom(&area, 4);
    draw_jump(drifting, &area);
    list_draw(&list->screen, area);
    Line line = {0};
    drift_rows_explain(list->outline, &line);
    rect_take_left(&foot, 1);
    screen_draw_line(foot, &line);
}

bool drifting_stop(Drifting *drifting, App *app) {
    if (!drifting->measuring)
        return false;
    job_cancel(&drifting->measuring);
    app_say(app, STYLE_PLAIN, "the checkpoints are not read; r starts again");
    return true;
}

void drifting_done(Drifting *drifting) {
    job_cancel(&drifting->measuring);
    drift_release(drifting->drift);
    drifting->drift = NULL;
    if (drifting->jump)
        outline_free(&drifting->jump->outline);
    drifting->jump = NULL;
}
