/* What is wrong with the model. The check starts when the screen is first seen. */
#include "report/health/health.h"
#include "analysis/download/download.h"
#include "base/number.h"
#include "report/doubts.h"
#include "ui/facts.h"
#include "ui/list/list.h"
#include "ui/list/waiting.h"

enum { PANE_FROM_WIDTH = 150 }; /* findings are long, and come first */
enum { DOUBTS_SHOWN = 2 };

typedef struct {
    List list;
    Job *checking;
    Health *health;
    bool wanted, outdated;
} HealthScreen;

typedef struct {
    Job job;
    Health *health;
} HealthJob;

static bool run(Job *job) {
    ((HealthJob *)job)->health = health_check(job->model, &job->progress, &job->error);
    return ((HealthJob *)job)->health;
}

static int64_t download(const Job *job) {
    return download_of_check(job->model);
}

/* The headline has what was not checked, and the first few reasons follow. */
static void say_healthy(HealthScreen *screen) {
    const Health *health = screen->health;
    const Doubts *doubts = &health->doubts;
    Text text = {0};
    Line caveats = {0};
    text_addf(&text, "Nothing wrong found in %s", number_counted(health->checked, "tensor").text);
    health_add_companions(&text, health);
    describe_doubts_of_verdict(&caveats, doubts);
    text_addf(&text, "%s%s.\n\n", caveats.width ? "; " : "", text_string(&caveats.text));
    bool has_doubts = false; /* a run's other checkpoints are none */
    for (DoubtKind kind = 0; kind < DOUBT_KINDS; kind++)
        has_doubts |= doubts_count(doubts, kind) > 0;
    for (int i = 0; has_doubts && i < MIN(doubts->list.count, DOUBTS_SHOWN); i++)
        text_addf(&text, "%s\n\n", doubts->list.items[i].text);
    text_add(&text, "The check looks for NaN and Inf, damaged or missing files, gaps in the layer "
                    "numbers, empty, zero or constant matrices, dead rows, layers and experts out "
                    "of scale, values too large for f16, and what a pickle imports.");
    list_set_notice(&screen->list, has_doubts ? STYLE_WARNING : STYLE_GOOD, text.data);
    line_free(&caveats);
    text_free(&text);
}

static void deliver(Job *job) {
    HealthScreen *screen = job->owner;
    if (!job->ok) {
        list_set_notice(&screen->list, STYLE_ERROR, job->error.text);
        return;
    }
    Health *health = ((HealthJob *)job)->health;
    screen->health = health;
    ((HealthJob *)job)->health = NULL;
    if (health->findings.count || health->course.has_gone_bad)
        list_set_outline(&screen->list, health_outline_new(&job->app->subject, health));
    else
        say_healthy(screen);
    if (screen->outdated)
        return;
    for (int i = 0; i < model_tensor_count(job->model); i++)
        if (health->stats[i])
            facts_set_stats(job->app, i, health->stats[i]);
    app_broadcast(job->app, CHANGE_STATS);
}

static void done(Job *job) {
    health_free(((HealthJob *)job)->health);
}

static void forget(HealthScreen *screen) {
    job_cancel(&screen->checking);
    list_set_notice(&screen->list, STYLE_PLAIN, NULL);
    health_free(screen->health);
    screen->health = NULL;
}

/* A row that is cut short is written out below the list, if there is room. */
static void draw_whole_finding(const List *list) {
    Outline *outline = list->outline;
    Rect room = list->rows;
    Line line = {0};
    outline->width = 0;
    outline->ops->line(outline, list_node(list), &line);
    outline->width = MAX(room.width, 1);
    Page *page = page_new(NULL);
    const char *rest = strstr(line.text.data, "  "); /* after the severity, or another label */
    if (rest && line.width > room.width)
        page_add_wrapped(page, STYLE_DIM, rest + strspn(rest, " "), outline->width);
    rect_take_top(&room, outline->rows.count + 1);
    screen_draw_page(room, page);
    line_free(&line);
}

static void draw(Screen *own, Rect area) {
    static const JobOps ops = {"checking", run, deliver, NULL, done, download};
    HealthScreen *screen = (HealthScreen *)own;
    if (screen->wanted) {
        screen->wanted = false;
        screen->outdated = false;
        job_start(job_new(own->app, sizeof(HealthJob), &ops, screen), &screen->checking);
    }
    if (screen->checking) {
        waiting_draw(screen->checking, area, "Checking every value");
        return;
    }
    if (screen->outdated && screen->health)
        waiting_draw_outdated(&area);
    screen->list.paneless = area.width < PANE_FROM_WIDTH;
    list_draw(own, area);
    if (screen->list.outline)
        draw_whole_finding(&screen->list);
}

static bool act(Screen *own, Action action) {
    HealthScreen *screen = (HealthScreen *)own;
    if (action == ACTION_BACK && job_is_held(screen->checking)) {
        app_show_tab(own->app, TAB_TREE); /* the question stays for the next visit */
    } else if (action == ACTION_BACK && screen->checking) {
        forget(screen);
        list_set_notice(&screen->list, STYLE_WARNING,
                        "The check was stopped.\n\nPress Enter to start it again.");
    } else if (action == ACTION_OPEN && !screen->checking && !screen->health) {
        screen->wanted = true;
    } else {
        return list_act(own, action);
    }
    return true;
}

static void changed(Screen *own, Change change) {
    HealthScreen *screen = (HealthScreen *)own;
    if (change == CHANGE_VALUES)
        screen->outdated = true;
    if (change == CHANGE_MODEL) {
        forget(screen);
        screen->wanted = true;
    }
}

static void command(Screen *screen, Text *text) {
    app_add_command(screen->app, "check", text);
}

static void close_screen(Screen *screen) {
    forget((HealthScreen *)screen);
    list_close(screen);
}

Screen *health_screen_open(App *app) {
    static const ScreenOps ops = {LIST_OPS,           .draw = draw,          .act = act,
                                  .changed = changed, .close = close_screen, .command = command};
    HealthScreen *screen = screen_new(app, sizeof *screen, &ops, IN(LIST) | IN(HEALTH));
    screen->wanted = true;
    return &screen->list.screen;
}
