#include "report/info/info.h"
#include "ui/list/list.h"

typedef struct {
    List list;
    Job *reading;
    int width; /* that its text was wrapped for */
} InfoScreen;

typedef struct {
    Job job;
    Subject subject;
    int width;
    Outline *outline;
} InfoJob;

static bool run(Job *job) {
    InfoJob *info = (InfoJob *)job;
    info->subject.model = job->model;
    info->outline = info_new(&info->subject, &(InfoOptions){.width = info->width}, &job->error);
    return info->outline;
}

static void deliver(Job *job) {
    InfoJob *info = (InfoJob *)job;
    if (!job->ok) {
        list_set_notice(job->owner, STYLE_ERROR, job->error.text);
        return;
    }
    info->outline->subject = &job->app->subject;
    list_set_outline(job->owner, info->outline);
    info->outline = NULL;
}

static void done(Job *job) {
    outline_free(((InfoJob *)job)->outline);
}

static void draw(Screen *screen, Rect area) {
    static const JobOps ops = {"reading metadata", run, deliver, NULL, done, NULL};
    InfoScreen *info = (InfoScreen *)screen;
    int width = MAX(area.width - 2, 1);
    if (info->width != width) {
        InfoJob *job = job_new(screen->app, sizeof *job, &ops, &info->list);
        job->width = width;
        info->width = width;
        job_start(&job->job, &info->reading);
    }
    list_draw(screen, area);
}

static void changed(Screen *screen, Change change) {
    InfoScreen *info = (InfoScreen *)screen;
    if (change == CHANGE_MODEL) {
        job_cancel(&info->reading);
        list_search_end(&info->list);
        info->width = 0;
    }
}

/* Its rows have no details to offer. */
static void add_footer(Screen *screen, Line *line, int width) {
    (void)screen;
    keys_add_hint(line, "/", "search");
    keys_add_hint(line, "Enter", "expand");
    keys_add_hints(line, 0, width);
}

static void command(Screen *screen, Text *text) {
    app_add_command(screen->app, "info", text);
}

static void close_screen(Screen *screen) {
    job_cancel(&((InfoScreen *)screen)->reading);
    list_close(screen);
}

Screen *info_screen_open(App *app) {
    static const ScreenOps ops = {LIST_OPS,           .draw = draw,          .act = list_act,
                                  .changed = changed, .close = close_screen, .footer = add_footer,
                                  .command = command};
    InfoScreen *info = screen_new(app, sizeof *info, &ops, IN(LIST) | IN(OUTLINE));
    info->list.paneless = true;
    return &info->list.screen;
}
