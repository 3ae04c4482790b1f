/* The choice among live processes, before there is a model. */
#include "report/run/processes.h"
#include "ui/list/list.h"
#include "ui/live/attachment.h"

typedef struct {
    List list;
    LiveOffers offers;
    int model; /* of the process under the cursor */
} Picker;

static const LiveOffer *chosen(const Picker *picker) {
    const List *list = &picker->list;
    return &picker->offers.items[list->outline->nodes.items[list_node(list)].ref];
}

static void open_offer(App *app, const LiveOffer *offer, int model) {
    LiveProcess process = offer->process;
    process.model = model;
    attachment_open(app, &process);
}

static bool act(Screen *screen, Action action) {
    Picker *picker = (Picker *)screen;
    const LiveOffer *offer = chosen(picker);
    if (action == ACTION_OPEN && *offer->trouble.text) {
        app_say(screen->app, STYLE_ERROR, "%s", offer->trouble.text);
    } else if (action == ACTION_OPEN) {
        open_offer(screen->app, offer, picker->model);
    } else if (action == ACTION_NEXT_VIEW) {
        picker->model = (picker->model + 1) % MAX(offer->model_count, 1);
    } else {
        picker->model = 0;
        return list_act(screen, action);
    }
    return true;
}

static void click(Screen *screen, int x, int y) {
    ((Picker *)screen)->model = 0;
    list_click(screen, x, y);
}

static void draw_heading(Screen *screen, Rect title, Rect tabs) {
    Line line = {0};
    (void)screen;
    (void)tabs;
    line_add(&line, STYLE_BOLD, " Attach to which process?");
    screen_draw_line(title, &line);
}

static void add_footer(Screen *screen, Line *line, int width) {
    const Picker *picker = (const Picker *)screen;
    const LiveOffer *offer = chosen(picker);
    (void)width;
    keys_add_hint(line, "Enter", "attach");
    if (offer->model_count > 1) {
        line_addf(line, STYLE_TYPE, " #%d %s", picker->model, offer->models[picker->model].name);
        keys_add_hint(line, "Tab", "another model");
    }
    keys_add_hint(line, "q", "quit");
}

static void close_screen(Screen *screen) {
    LiveOffers offers = ((Picker *)screen)->offers;
    list_close(screen);
    vec_free(&offers);
}

typedef struct {
    Job job;
    LiveOffers offers;
} ListJob;

static bool run_list(Job *job) {
    LiveOffers *offers = &((ListJob *)job)->offers;
    if (!live_list(offers, &job->progress, &job->error))
        return false;
    if (!offers->count)
        return fail(&job->error, LIVE_NONE_ON_OFFER);
    return true;
}

static void deliver_list(Job *job) {
    static const ScreenOps ops = {.draw = list_draw,
                                  .act = act,
                                  .click = click,
                                  .close = close_screen,
                                  .heading = draw_heading,
                                  .footer = add_footer};
    LiveOffers *offers = &((ListJob *)job)->offers;
    int jobs = 0;
    for (int i = 0; i < offers->count; i++)
        if (live_starts_job(offers, i))
            jobs++;
    if (!job->ok) {
        app_fail(job->app, &job->error);
    } else if (jobs == 1) {
        open_offer(job->app, offers->items, 0);
    } else {
        Picker *picker = screen_new(job->app, sizeof *picker, &ops, 0);
        picker->offers = *offers;
        *offers = (LiveOffers){0};
        picker->list.paneless = true;
        list_set_outline(&picker->list, &processes_table_new(&picker->offers)->outline);
        app_push(job->app, &picker->list.screen);
    }
}

static void list_done(Job *job) {
    vec_free(&((ListJob *)job)->offers);
}

void attachment_pick(App *app) {
    static const JobOps ops = {
        "looking for processes", run_list, deliver_list, NULL, list_done, NULL};
    job_start(job_new(app, sizeof(ListJob), &ops, NULL), &app->opening);
}
