/* The model in view, and the screens on it. */
#include "ui/app.h"

#include "architecture/graph/build.h"
#include "base/number.h"
#include "model/graph_parts.h"
#include "source/run/run.h"
#include "source/training.h"
#include "ui/facts.h"
#include "ui/list/pane.h"
#include "ui/live/attachment.h"
#include "ui/screens/variants.h"
#include "ui/snapshots.h"
#include "ui/tensor/tensor.h"

static Screen *(*const tab_openers[TAB_COUNT])(App *) = {
    tree_screen_open, summary_screen_open, graph_screen_open, plan_screen_open, health_screen_open,
    info_screen_open, diff_screen_open,    live_screen_open,  map_screen_open,
};

typedef struct {
    Job job;
    char *source, *variant;
    SourceOptions options;
    SourceVariants choices;
    Model *opened;
    bool is_move; /* to another step of the model in view */
} OpenJob;

static bool run_open(Job *job) {
    OpenJob *open = (OpenJob *)job;
    if (open->is_move)
        open->opened = source_open_again(job->model, &open->options, &job->progress, &job->error);
    else
        open->opened = source_open(open->source, &open->options, &job->progress, &job->error);
    return open->opened;
}

static VariantChosen open_variant;

static void deliver_open(Job *job) {
    OpenJob *open = (OpenJob *)job;
    App *app = job->app;
    if (job->ok && open->is_move && !open->options.has_step &&
        snapshots_tell_end(app, open->opened))
        return;
    if (job->ok) {
        app->step = open->options.has_step ? open->options.step : NONE;
        if (!open->is_move)
            app->loads++;
        bool newly_recorded = open->options.record && !app->is_recorded;
        app->is_recorded = open->options.record;
        downloads_settle(app);
        if (app->subject.model && !model_is_live(open->opened) && !open->is_move)
            app_say(app, STYLE_GOOD, "reloaded");
        prompt_keep(&app->source, open->source);
        prompt_keep(&app->variant, open->variant);
        app_set_model(app, model_retain(open->opened));
        if (newly_recorded)
            app_show_recording(app);
    } else if (job->error.kind == ERROR_CHOICE && open->choices.count && !open->variant) {
        variants_screen_push(app, open->source, &open->choices, open_variant);
    } else if (app->subject.model || open->variant) {
        app_say(app, STYLE_ERROR, "%s", job->error.text);
    } else if (app->has_start_screen) {
        app->typed_ahead.count = 0; /* they were meant for the model */
        app_say(app, STYLE_ERROR, "%s", job->error.text);
    } else {
        app_fail(app, &job->error);
    }
}

void app_fail(App *app, const Error *error) {
    *app->failure = *error;
    app->failed = true;
    app_quit(app);
}

static void open_done(Job *job) {
    model_release(((OpenJob *)job)->opened);
    free(((OpenJob *)job)->source);
    free(((OpenJob *)job)->variant);
    arena_free(&((OpenJob *)job)->choices.arena);
}

static const JobOps opening = {"opening", run_open, deliver_open, NULL, open_done, NULL};
static const JobOps recording = {
    "recording with Python", run_open, deliver_open, NULL, open_done, NULL};

static OpenJob *new_opening(App *app, const char *source, const char *variant, const JobOps *ops,
                            int64_t step) {
    OpenJob *open = job_new(app, sizeof *open, ops, NULL);
    open->source = mem_string(source);
    open->options = app->options;
    prompt_keep(&open->variant, variant);
    if (variant)
        open->options.variant = open->variant;
    open->options.keeps_constants = true;
    open->options.choices = &open->choices;
    open->options.record = ops == &recording;
    open->options.has_step = step != NONE;
    open->options.step = step;
    return open;
}

static void start_opening(App *app, const char *source, const char *variant, const JobOps *ops) {
    job_start(&new_opening(app, source, variant, ops, app->step)->job, &app->opening);
}

void app_open_step(App *app, int64_t step) {
    const JobOps *ops = app->is_recorded ? &recording : &opening;
    OpenJob *open = new_opening(app, app->source, app->variant, ops, step);
    open->is_move = true;
    job_start(&open->job, &app->opening);
}

bool app_is_opening_step(const App *app, int64_t *step) {
    const Job *job = app->opening;
    if (!job || (job->ops != &opening && job->ops != &recording) || !((OpenJob *)job)->is_move)
        return false;
    *step = ((OpenJob *)job)->options.step;
    return true;
}

static void open_variant(App *app, const char *source, const char *variant) {
    start_opening(app, source, variant, app->is_recorded ? &recording : &opening);
}

void app_open(App *app, const char *source) {
    open_variant(app, source, text_equal(source, app->source) ? app->variant : NULL);
}

static void close_tab(App *app, Tab tab) {
    if (app->tabs[tab])
        app->tabs[tab]->ops->close(app->tabs[tab]);
    app->tabs[tab] = NULL;
}

void app_compare(App *app, const char *other, const char *variant) {
    if (!text_equal(other, app->other)) /* --step was meant for that one */
        app->options.has_step = false;
    prompt_keep(&app->other, other);
    prompt_keep(&app->other_variant, variant);
    app_show_tab(app, app->tab == TAB_MAP ? TAB_MAP : TAB_DIFF);
    close_tab(app, TAB_DIFF);
    close_tab(app, TAB_MAP);
}

SourceOptions app_options_of_other(const App *app, Arena *arena) {
    SourceOptions options = app->options;
    options.is_compared = true;
    options.adapter = NULL;
    options.keeps_constants = true;
    if (app->other_variant)
        options.variant = arena_string(arena, app->other_variant);
    return options;
}

static bool is_recording(const App *app) {
    return app->opening && app->opening->ops == &recording;
}

void app_record(App *app) {
    if (!is_recording(app))
        start_opening(app, app->source, app->variant, &recording);
}

bool app_stop_recording(App *app) {
    if (!is_recording(app))
        return false;
    job_cancel(&app->opening);
    app_say(app, STYLE_PLAIN, "stopped recording");
    return true;
}

bool app_stop_opening(App *app) {
    Job *job = app->opening;
    if (!job || job->ops != &opening || text_starts(((OpenJob *)job)->source, "live:"))
        return false;
    job_cancel(&app->opening);
    if (app_screen(app))
        app_say(app, STYLE_PLAIN, "stopped opening");
    else
        app_quit(app);
    return true;
}

void app_show_recording(App *app) {
    const Graph *graph = app->subject.model->graph;
    if (app->tab != TAB_PLAN && !app->stack.count)
        app_show_tab(app, TAB_GRAPH);
    app_say(app, STYLE_GOOD, "recorded %s",
            number_counted(graph ? graph->ops.count : 0, "op").text);
}

void app_set_model(App *app, Model *model) {
    Model *old = (Model *)app->subject.model;
    app->subject.model = model;
    prompt_abandon(&app->prompt, "the model has changed");
    facts_reset(app);
    pane_reset(app);
    /* A screen on top that cannot follow to another model closes. */
    int kept = 0;
    while (kept < app->stack.count && app->stack.items[kept]->ops->changed)
        kept++;
    while (app->stack.count > kept)
        app_pop(app);
    app_broadcast(app, CHANGE_MODEL);
    model_release(old);
    attachment_follow(app);
    if (!app_has_tab(app, app->tab))
        app->tab = TAB_TREE;
    if (model->problems.count)
        app_say(app, STYLE_ERROR, "%s", model->problems.items[0]);
    else if (model->unfinished)
        app_say(app, STYLE_WARNING, "the last checkpoint is incomplete: %s", model->unfinished);
    if (!old && app->other)
        app_show_tab(app, TAB_DIFF);
    else if (!old && source_has_saved_log(model))
        app_show_tab(app, TAB_LIVE);
}

static void tell(Screen *screen, Change change) {
    if (screen && screen->ops->changed)
        screen->ops->changed(screen, change);
}

void app_broadcast(App *app, Change change) {
    if (change == CHANGE_VALUES)
        facts_forget_stats(app);
    pane_changed(app, change);
    for (int tab = 0; tab < TAB_COUNT; tab++)
        tell(app->tabs[tab], change);
    for (int i = 0; i < app->stack.count; i++)
        tell(app->stack.items[i], change);
    app->dirty = true;
}

static Screen *tab_screen(App *app, Tab tab) {
    if (!app->tabs[tab])
        app->tabs[tab] = tab_openers[tab](app);
    return app->tabs[tab];
}

Screen *app_screen(App *app) {
    if (app->stack.count)
        return *vec_last(&app->stack);
    return app->subject.model ? tab_screen(app, app->tab) : NULL;
}

bool app_has_tab(const App *app, Tab tab) {
    if (!app->subject.model)
        return false;
    if (tab == TAB_DIFF)
        return app->other;
    if (tab == TAB_LIVE)
        return app->attachment || source_has_run(app->subject.model);
    return true;
}

void app_show_tab(App *app, Tab tab) {
    if (!app_has_tab(app, tab))
        return;
    while (app->stack.count)
        app_pop(app);
    app->tab = tab;
    app->came_from.count = 0;
}

void app_push(App *app, Screen *screen) {
    pane_hide(app);
    vec_push(&app->stack, screen);
}

void app_pop(App *app) {
    Screen *screen = app->stack.items[--app->stack.count];
    prompt_abandon(&app->prompt, "its screen has closed");
    screen->ops->close(screen);
}

static void view_built_graph_of(App *app, const ModelPart *part) {
    const Model *model = app->subject.model;
    if (model_is_live(model) || (model->graph && model->graph->origin != ORIGIN_ARCHITECTURE))
        return;
    if (model->graph && model->graph->part == part)
        return;
    if (model->graph)
        app_set_model(app, model_retain(model_whole(model)->view));
    facts_want_graph(app, part);
    app_broadcast(app, CHANGE_SHAPES);
}

/* The screens show the graph of one part at a time. */
static void view_graph_of(App *app, Target target) {
    const Model *model = app->subject.model;
    Text path = {0};
    if (target.kind == TARGET_MODULE)
        model_add_path(&path, model, ROOT_MODULE, target.index);
    else if (target.kind == TARGET_TENSOR)
        tensor_add_path(&path, model_tensor(model, target.index));
    const ModelPart *part = path.length ? graph_part_around(model, text_string(&path)) : NULL;
    if (part && part->view != model)
        app_set_model(app, model_retain(part->view));
    else if (!part && path.length && model->parts.count > 1)
        view_built_graph_of(app, architecture_part_around(model, path.data));
    text_free(&path);
}

bool app_seek(App *app, Tab tab, Target target) {
    if (tab == TAB_GRAPH)
        view_graph_of(app, target);
    Screen *screen = tab_screen(app, tab);
    if (!screen->ops->seek || !screen->ops->seek(screen, target))
        return false;
    while (app->stack.count)
        app_pop(app);
    if (tab != app->tab)
        vec_push(&app->came_from, app->tab);
    app->tab = tab;
    return true;
}

void app_follow(App *app, Target target) {
    const Model *model = app->subject.model;
    if (target.kind == TARGET_VALUE && model->graph->values.items[target.index].tensor != NONE)
        target = TARGET(TENSOR, model->graph->values.items[target.index].tensor);
    if (target.kind == TARGET_TENSOR)
        app_push(app, tensor_screen_open(app, tensor_path(model_tensor(model, target.index)),
                                         target.element - 1));
    else if (target.kind != TARGET_NONE)
        app_seek(app, target.kind == TARGET_MODULE ? TAB_TREE : TAB_GRAPH, target);
}

void app_say(App *app, Style style, const char *format, ...) {
    Text text = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vaddf(&text, format, arguments);
    va_end(arguments);
    line_clear(&app->message);
    line_add(&app->message, style, text_string(&text));
    text_free(&text);
    app->dirty = true;
}

static void close_model(App *app) {
    while (app->stack.count)
        app_pop(app);
    for (int tab = 0; tab < TAB_COUNT; tab++)
        close_tab(app, tab);
    facts_free(app);
    pane_free(app);
    model_release((Model *)app->subject.model);
    app->facts = NULL;
    app->pane = NULL;
    app->subject = (Subject){0};
}

void app_browse(App *app) {
    if (app->subject.model) { /* these were meant for that source */
        app->options.variant = NULL;
        app->options.config = NULL;
        app->options.adapter = NULL;
        app->options.has_step = false;
        app->step = NONE;
    }
    jobs_cancel_all(app);
    if (app->attachment)
        attachment_close(app);
    close_model(app);
    prompt_keep(&app->other, NULL);
    prompt_keep(&app->variant, NULL);
    prompt_keep(&app->other_variant, NULL);
    app->is_recorded = false;
    app->tab = TAB_TREE;
    app->came_from.count = 0;
    app->has_start_screen = true;
    app_push(app, start_screen_open(app));
}

void app_done(App *app) {
    close_model(app);
    prompt_close(&app->prompt);
    extra_prompt_free(&app->extra_prompt);
    line_free(&app->message);
    vec_free(&app->stack);
    vec_free(&app->came_from);
    vec_free(&app->typed_ahead);
    free(app->source);
    free(app->other);
    free(app->variant);
    free(app->other_variant);
    free(app->query);
}
