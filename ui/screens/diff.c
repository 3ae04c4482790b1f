/* The model against another. The names are paired first, from the headers, and that is shown while
 * other jobs compare the values and the graphs. */
#include "analysis/download/download.h"
#include "ui/list/waiting.h"
#include "ui/screens/diff_screen.h"
#include "ui/screens/variants.h"
#include "ui/tensor/tensor.h"

#include <math.h>

typedef struct {
    Job job;
    Comparison *comparison;
    Comparison *paired; /* by names alone, before this job; or NULL */
    char *source; /* to open, for its names; NULL to compare values with the model that is open */
    SourceOptions options;
    SourceVariants choices;
} DiffJob;

typedef struct {
    Job job;
    Model *second;
    DiffGraphs *graphs;
} GraphsJob;

static void comparison_release(void *object) {
    Comparison *comparison = object;
    if (!comparison || --comparison->references)
        return;
    diff_free(comparison->diff);
    pass_free(&comparison->pass);
    arena_free(&comparison->arena);
    model_release(comparison->first);
    model_release(comparison->second);
    free(comparison);
}

/* A step's values are taken once, with the names, and the job that compares them gets a copy. */
static Diff *pair(Comparison *comparison, Job *job) {
    const Model *first = comparison->first;
    const Model *second = comparison->second;
    DiffOptions *options = &comparison->options;
    Pass *pass = &comparison->pass;
    pass_choose_default(first, second, options);
    if (!pass_is_named(first, second, options))
        return diff_new(first, second, options, &job->error);
    if (!pass->models[0] && !pass_take(pass, first, second, options, &job->progress, &job->error))
        return NULL;
    return pass_diff(pass, options, &job->error);
}

static bool run(Job *job) {
    DiffJob *own = (DiffJob *)job;
    Comparison *comparison = own->comparison;
    if (own->source)
        comparison->second = source_open(own->source, &own->options, &job->progress, &job->error);
    if (!comparison->second)
        return false;
    comparison->diff = pair(comparison, job);
    if (!comparison->diff)
        return false;
    bool names_only = own->source;
    return names_only || diff_compare(comparison->diff, &job->progress, &job->error);
}

/* The pairs are those that the screen has, which the job keeps alive. */
static int64_t download(const Job *job) {
    return download_of_diff(((const DiffJob *)job)->paired->diff);
}

static void go_to_divergence(DiffScreen *screen) {
    const Diff *diff = screen->comparison->diff;
    const Outline *outline = screen->list.outline;
    for (int node = 0; diff->divergence != NONE && outline && node < outline->nodes.count; node++)
        if (diff_outline_entry(outline, node) == &diff->entries.items[diff->divergence])
            list_move_to(&screen->list, node);
}

static void rebuild(DiffScreen *screen) {
    if (screen->view != VIEW_TENSORS)
        return;
    Diff *diff = screen->comparison->diff;
    diff_set_tolerance(diff, screen->tolerance);
    Outline *outline = diff_outline_new(&screen->list.screen.app->subject, diff, screen->layout);
    list_set_notice(&screen->list, STYLE_PLAIN, NULL);
    if (outline->rows.count) {
        diff_open_to_fit(outline, list_room(screen->list.screen.app) - 2);
        list_set_outline(&screen->list, outline);
        if (screen->layout.order == DIFF_BY_PATH)
            go_to_divergence(screen);
        return;
    }
    Text text = {0};
    diff_describe_agreement(&text, diff);
    for (int i = 0; diff->compared && i < diff->doubts.list.count; i++)
        text_addf(&text, "\n\n%s%s.", i ? "And " : "But ", diff->doubts.list.items[i].text);
    list_set_notice(&screen->list, diff->doubts.list.count ? STYLE_WARNING : STYLE_GOOD, text.data);
    text_free(&text);
    outline_free(outline);
}

static bool run_graphs(Job *job) {
    GraphsJob *own = (GraphsJob *)job;
    own->graphs = diff_graphs_new(job->model, own->second, &job->progress, &job->error);
    return own->graphs;
}

static void show_graphs(DiffScreen *screen, DiffView view) {
    screen->view = view;
    diff_graphs_show(screen->graphs, &screen->list, view == VIEW_EDITS);
}

/* Where no values have changed, the graphs are what there is to see. */
static void show_what_differs(DiffScreen *screen) {
    const Diff *diff = screen->comparison->diff;
    if (!screen->view_is_chosen && screen->view == VIEW_TENSORS && graphs_differ(screen) &&
        diff->compared && !diff->counts[DIFF_CHANGED])
        show_graphs(screen, VIEW_LANES);
}

static void deliver_graphs(Job *job) {
    DiffScreen *screen = job->owner;
    if (!job->ok) {
        screen->view = VIEW_TENSORS;
        rebuild(screen);
        app_say(job->app, STYLE_WARNING, "%s", job->error.text);
        return;
    }
    screen->graphs = ((GraphsJob *)job)->graphs;
    ((GraphsJob *)job)->graphs = NULL;
    if (screen->view == VIEW_TENSORS)
        show_what_differs(screen);
    else
        show_graphs(screen, screen->view);
}

static void graphs_done(Job *job) {
    diff_graphs_free(((GraphsJob *)job)->graphs);
    model_release(((GraphsJob *)job)->second);
}

static void start_graphs(DiffScreen *screen) {
    static const JobOps ops = {"comparing graphs", run_graphs, deliver_graphs, NULL,
                               graphs_done,        NULL};
    GraphsJob *job = job_new(screen->list.screen.app, sizeof *job, &ops, screen);
    job->second = model_retain(screen->comparison->second);
    job_start(&job->job, &screen->pairing);
}

static void forget_graphs(DiffScreen *screen) {
    job_cancel(&screen->pairing);
    if (screen->view != VIEW_TENSORS)
        list_set_notice(&screen->list, STYLE_PLAIN, NULL);
    diff_graphs_free(screen->graphs);
    screen->graphs = NULL;
    screen->view = VIEW_TENSORS;
}

static void next_view(DiffScreen *screen) {
    DiffView view = (screen->view + 1) % VIEWS;
    screen->view_is_chosen = true;
    screen->list.cursor = 0;
    if (view == VIEW_TENSORS || (view == VIEW_EDITS && !graphs_differ(screen))) {
        screen->view = VIEW_TENSORS;
        rebuild(screen);
    } else if (screen->graphs) {
        show_graphs(screen, view);
    } else {
        screen->view = view;
        list_set_notice(&screen->list, STYLE_PLAIN, NULL);
        if (!screen->pairing)
            start_graphs(screen);
    }
}

static void start(DiffScreen *screen, const Model *second);

/* The job leaves with the comparison that it replaces. */
static void deliver(Job *job) {
    DiffJob *own = (DiffJob *)job;
    DiffScreen *screen = job->owner;
    if (!job->ok) {
        Text text = {0};
        text_addf(&text, "%s\n\nPress D to compare with another source, or r to try again.",
                  job->error.text);
        list_set_notice(&screen->list, STYLE_ERROR, text.data);
        text_free(&text);
        bool is_in_front = app_screen(job->app) == &screen->list.screen && !job->app->prompt.ops;
        if (job->error.kind == ERROR_CHOICE && own->choices.count && is_in_front)
            variants_screen_push(job->app, own->source, &own->choices, app_compare);
        return;
    }
    Comparison *fresh = own->comparison;
    bool was_of_pass = screen->comparison && screen->comparison->diff->pass;
    if (was_of_pass != (fresh->diff->pass != NULL))
        screen->layout = (DiffLayout){.order = was_of_pass ? DIFF_BY_ERROR : DIFF_BY_PATH};
    own->comparison = screen->comparison;
    screen->comparison = fresh;
    if (own->source)
        forget_graphs(screen);
    rebuild(screen);
    show_what_differs(screen);
    if (own->source)
        start(screen, fresh->second);
    if (own->source && fresh->first->graph && fresh->second->graph)
        start_graphs(screen);
    if (own->source && fresh->second->problems.count)
        app_say(job->app, STYLE_ERROR, "%s", fresh->second->problems.items[0]);
}

static void done(Job *job) {
    comparison_release(((DiffJob *)job)->comparison);
    comparison_release(((DiffJob *)job)->paired);
    free(((DiffJob *)job)->source);
    arena_free(&((DiffJob *)job)->choices.arena);
}

static void start(DiffScreen *screen, const Model *second) {
    static const JobOps opening = {"opening", run, deliver, NULL, done, NULL};
    static const JobOps comparing = {"comparing", run, deliver, NULL, done, download};
    App *app = screen->list.screen.app;
    DiffJob *job = job_new(app, sizeof *job, second ? &comparing : &opening, screen);
    Comparison *comparison = mem_new(Comparison);
    job->comparison = comparison;
    *comparison = (Comparison){.references = 1,
                               .first = model_retain(app->subject.model),
                               .second = second ? model_retain(second) : NULL};
    comparison->options.renames =
        prompt_words(&comparison->arena, screen->renames, &comparison->options.rename_count);
    comparison->options.globs =
        prompt_words(&comparison->arena, screen->globs, &comparison->options.glob_count);
    job->source = second ? NULL : mem_string(app->other);
    job->options = app_options_of_other(app, &comparison->arena);
    job->options.choices = &job->choices;
    if (second) {
        job->paired = screen->comparison;
        job->paired->references++;
        comparison->pass = pass_copy(&job->paired->pass);
    }
    screen->wanted = false;
    screen->outdated = false;
    job_start(&job->job, &screen->comparing);
}

static void draw(Screen *own, Rect area) {
    DiffScreen *screen = (DiffScreen *)own;
    if (screen->wanted)
        start(screen, NULL);
    diff_draw_sources(screen, rect_spare_top(&area, 3));
    if (screen->outdated && screen->comparison)
        waiting_draw_outdated(&area);
    if (screen->view != VIEW_TENSORS && screen->pairing)
        waiting_draw(screen->pairing, area, "Comparing the graphs");
    else if (screen->view == VIEW_TENSORS && job_is_held(screen->comparing) &&
             !screen->list.outline)
        waiting_draw_question(screen->comparing, area, "the names and shapes match. The values",
                              "");
    else if (screen->view == VIEW_TENSORS && screen->comparing && !screen->list.outline)
        waiting_draw(screen->comparing, area,
                     screen->comparison ? "Comparing every value" : "Opening");
    else
        list_draw(own, area);
}

/* The difference, at its largest; or the tensor itself, if only the second model has it. */
static bool open_entry(DiffScreen *screen, const DiffEntry *entry) {
    Comparison *comparison = screen->comparison;
    bool added = entry->first == NONE;
    Viewed *viewed = viewed_new(added ? comparison->diff->second : comparison->diff->first);
    comparison->references++;
    arena_defer(&viewed->arena, comparison_release, comparison);
    int index = added ? entry->second : entry->first;
    const char *note = added ? "only in the second" : "second minus first";
    if (!added && entry->parts[0])
        note = arena_printf(&viewed->arena, "%s: %s", entry->parts[0], note);
    const Tensor *tensor =
        tensor_with_note(model_tensor(viewed->model, index), note, &viewed->arena);
    const Array *array =
        added ? tensor_array(tensor) : diff_difference(comparison->diff, entry, &viewed->arena);
    viewed->selection = (Selection){tensor, array, "", NULL};
    viewed->cursor = entry->change.changed ? entry->change.widest_at : 0;
    if (array)
        app_push(screen->list.screen.app,
                 tensor_screen_open_viewed(screen->list.screen.app, viewed));
    else
        viewed_release(viewed);
    return array;
}

static void sort(DiffScreen *screen, DiffOrder order, bool reversed) {
    screen->layout.order = order;
    screen->layout.reversed = reversed;
    screen->list.cursor = 0;
    rebuild(screen);
}

static bool accept_renames(Screen *own, const char *text, Error *error) {
    DiffScreen *screen = (DiffScreen *)own;
    if (*text && !strchr(text, '='))
        return fail(error, "write OLD=NEW");
    prompt_keep(&screen->renames, text);
    screen->wanted = true;
    return true;
}

static bool accept_globs(Screen *own, const char *text, Error *error) {
    DiffScreen *screen = (DiffScreen *)own;
    if (*text && !strchr(text, '@'))
        return fail(error, "write *@output, *@input or *@grad");
    prompt_keep(&screen->globs, text);
    screen->wanted = true;
    return true;
}

static bool accept_tolerance(Screen *own, const char *text, Error *error) {
    DiffScreen *screen = (DiffScreen *)own;
    double tolerance = NAN;
    if (*text && !diff_parse_tolerance(text, &tolerance))
        return fail(error, "write a number from 0 up, such as 1e-3");
    screen->tolerance = tolerance;
    screen->list.cursor = 0;
    if (screen->comparison)
        rebuild(screen);
    return true;
}

static bool act(Screen *own, Action action) {
    static const PromptOps rename = {
        .label = "rename: ", .example = "OLD=NEW, in this model's names", .accept = accept_renames};
    static const PromptOps tolerance = {
        .label = "tolerance: ",
        .example = "a relative L2 error, as in 0.01; empty for the default",
        .accept = accept_tolerance};
    static const PromptOps globs = {.label = "compare: ",
                                    .example = "*@output, *@input or *@grad; empty for the weights",
                                    .accept = accept_globs};
    DiffScreen *screen = (DiffScreen *)own;
    if (action == ACTION_LAYOUT && screen->comparison) {
        next_view(screen);
        return true;
    }
    if (screen->view != VIEW_TENSORS)
        return list_act(own, action);
    int node = list_node(&screen->list);
    const DiffEntry *entry = node == NONE ? NULL : diff_outline_entry(screen->list.outline, node);
    if (action == ACTION_BACK && screen->comparing) {
        job_cancel(&screen->comparing);
        if (!screen->comparison)
            list_set_notice(&screen->list, STYLE_WARNING,
                            "The comparison was stopped.\n\nPress Enter to start it again.");
    } else if (action == ACTION_OPEN && node == NONE && !screen->comparing) {
        screen->wanted = true;
    } else if (action == ACTION_RENAME) {
        prompt_open(own, &rename, screen->renames ? screen->renames : "");
    } else if (action == ACTION_OUTPUTS) {
        prompt_open(own, &globs, screen->globs ? "" : "*@output");
    } else if (action == ACTION_TOLERANCE) {
        prompt_open(own, &tolerance, "");
    } else if (action == ACTION_FOLD && screen->comparison && screen->comparison->diff->pass) {
        app_say(own->app, STYLE_DIM, "a step's values are always a flat list; s sorts it");
    } else if (action == ACTION_FOLD) {
        screen->layout.flat = !screen->layout.flat;
        screen->list.cursor = 0;
        if (screen->comparison)
            rebuild(screen);
    } else if (action == ACTION_SORT && node != NONE) {
        sort(screen, (screen->layout.order + 1) % DIFF_ORDERS, false);
    } else if (action == ACTION_REVERSE && node != NONE) {
        sort(screen, screen->layout.order, !screen->layout.reversed);
    } else {
        bool opened = action == ACTION_OPEN && entry && open_entry(screen, entry);
        return opened || list_act(own, action);
    }
    return true;
}

static void forget(DiffScreen *screen) {
    job_cancel(&screen->comparing);
    forget_graphs(screen);
    list_set_notice(&screen->list, STYLE_PLAIN, NULL);
    comparison_release(screen->comparison);
    screen->comparison = NULL;
}

static void changed(Screen *own, Change change) {
    DiffScreen *screen = (DiffScreen *)own;
    if (change == CHANGE_VALUES)
        screen->outdated = true;
    if (change == CHANGE_MODEL) {
        forget(screen);
        screen->wanted = true;
    }
}

static void close_screen(Screen *screen) {
    forget((DiffScreen *)screen);
    free(((DiffScreen *)screen)->renames);
    free(((DiffScreen *)screen)->globs);
    list_close(screen);
}

Screen *diff_screen_open(App *app) {
    static const ScreenOps ops = {
        LIST_OPS,           .draw = draw,          .act = act,
        .changed = changed, .close = close_screen, .command = diff_screen_command};
    DiffScreen *screen =
        screen_new(app, sizeof *screen, &ops, IN(LIST) | IN(OUTLINE) | IN(SORTED) | IN(DIFF));
    screen->wanted = true;
    screen->tolerance = NAN;
    screen->list.paneless = true;
    return &screen->list.screen;
}
