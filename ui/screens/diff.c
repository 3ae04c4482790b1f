/* The model against another. The names are paired first, from the headers, and that is shown while
 * other jobs compare the values and the graphs. */
#include "report/diff/diff.h"
#include "analysis/download/download.h"
#include "base/number.h"
#include "report/diff/merge.h"
#include "report/doubts.h"
#include "ui/list/list.h"
#include "ui/list/waiting.h"
#include "ui/screens/diff_graphs.h"
#include "ui/screens/variants.h"
#include "ui/tensor/tensor.h"

/* A difference on the tensor screen keeps its comparison alive. Count on the loop only. */
typedef struct {
    int references;
    Model *first, *second;
    Arena arena; /* holds the options */
    DiffOptions options;
    Diff *diff;
} Comparison;

typedef enum { VIEW_TENSORS, VIEW_LANES, VIEW_EDITS, VIEWS } DiffView;

typedef struct {
    List list;
    Job *comparing, *pairing; /* the values, and the ops */
    DiffGraphs *graphs;       /* or NULL */
    DiffView view;
    bool view_is_chosen;    /* by the user */
    Comparison *comparison; /* or NULL */
    DiffLayout layout;
    char *renames; /* as typed, or NULL */
    double tolerance;
    bool wanted, outdated;
} DiffScreen;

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
    arena_free(&comparison->arena);
    model_release(comparison->first);
    model_release(comparison->second);
    free(comparison);
}

static bool run(Job *job) {
    DiffJob *own = (DiffJob *)job;
    Comparison *comparison = own->comparison;
    if (own->source)
        comparison->second = source_open(own->source, &own->options, &job->progress, &job->error);
    if (!comparison->second)
        return false;
    comparison->diff =
        diff_new(comparison->first, comparison->second, &comparison->options, &job->error);
    if (!comparison->diff)
        return false;
    bool names_only = own->source;
    return names_only || diff_compare(comparison->diff, &job->progress, &job->error);
}

/* The pairs are those that the screen has, which the job keeps alive. */
static int64_t download(const Job *job) {
    return download_of_diff(((const DiffJob *)job)->paired->diff);
}

static void describe_agreement(Text *text, const Diff *diff) {
    Digits tensors = number_counted(diff->entries.count, "tensor");
    if (!diff->compared)
        text_addf(
            text,
            "The names and shapes of %s match.\n\nTheir values were not compared. Press Enter to start again.",
            tensors.text);
    else if (merge_has_verdict(diff) && diff->merge->verdict == MERGE_RIGHT)
        text_addf(text, "The merge is right: the adapter is in %s of %s, to within rounding.",
                  number_grouped(diff->merge->adapted).text, tensors.text);
    else if (merge_has_verdict(diff))
        text_add(text,
                 "No tensor is beyond the tolerance, but the merge is not shown to be right.");
    else if (diff->counts[DIFF_CLOSE])
        text_addf(text,
                  "Close enough: %s of %s changed, within the tolerance.\n\nPress t to change it.",
                  number_grouped(diff->counts[DIFF_CLOSE]).text, tensors.text);
    else
        text_addf(text, "No difference in %s.", tensors.text);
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
        return;
    }
    Text text = {0};
    describe_agreement(&text, diff);
    for (int i = 0; diff->compared && i < diff->doubts.list.count; i++)
        text_addf(&text, "\n\n%s%s.", i ? "And " : "But ", diff->doubts.list.items[i].text);
    list_set_notice(&screen->list, diff->doubts.list.count ? STYLE_WARNING : STYLE_GOOD, text.data);
    text_free(&text);
    outline_free(outline);
}

static bool graphs_differ(const DiffScreen *screen) {
    return screen->graphs && screen->graphs->diff->edits.count;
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
    job->source = second ? NULL : mem_string(app->other);
    job->options = app->options;
    job->options.is_compared = true;
    job->options.adapter = NULL;
    job->options.keeps_constants = true;
    job->options.choices = &job->choices;
    if (app->other_variant)
        job->options.variant = arena_string(&comparison->arena, app->other_variant);
    if (second) {
        job->paired = screen->comparison;
        job->paired->references++;
    }
    screen->wanted = false;
    screen->outdated = false;
    job_start(&job->job, &screen->comparing);
}

/* Those of the first source are in the title. */
static void describe_doubts_of_second(Line *line, const Comparison *comparison) {
    Doubts doubts = comparison->diff->doubts;
    doubts.counts[DOUBT_UNDECODED] = comparison->second->doubts.counts[DOUBT_UNDECODED];
    doubts.counts[DOUBT_LEFT_OUT] = comparison->second->doubts.counts[DOUBT_LEFT_OUT];
    describe_doubts_briefly(line, &doubts);
}

static void draw_sources(const DiffScreen *screen, Rect row) {
    const Comparison *comparison = screen->comparison;
    Text other = {0};
    text_add_source(&other, screen->list.screen.app->other);
    if (screen->list.screen.app->other_variant)
        text_addf(&other, " %s", screen->list.screen.app->other_variant);
    Line line = {0};
    line_add(&line, STYLE_DIM, " against ");
    int problems = comparison ? comparison->second->problems.count : 0;
    bool of_tensors = screen->view == VIEW_TENSORS;
    bool names_only = of_tensors && comparison && !comparison->diff->compared;
    bool hides_graphs = of_tensors && graphs_differ(screen);
    Line doubts = {0};
    if (of_tensors && comparison && !names_only)
        describe_doubts_of_second(&doubts, comparison);
    bool has_tolerance = of_tensors && screen->tolerance > 0;
    bool has_facts = has_tolerance || problems || names_only || doubts.width || hides_graphs;
    int room = has_facts ? row.width / 2 : row.width - line.width;
    line_add_tail(&line, STYLE_BOLD, text_string(&other), MAX(room, 8));
    if (problems)
        line_add_fact(&line, STYLE_ERROR, "%s", number_counted(problems, "problem").text);
    if (has_tolerance)
        line_add_fact(&line, STYLE_ACCENT, "tolerance %s",
                      number_shortest(screen->tolerance, false).text);
    if (hides_graphs)
        line_add_fact(&line, STYLE_WARNING, "the graphs differ (V)");
    if (names_only)
        line_add_fact(&line, STYLE_WARNING, "names and shapes only%s",
                      screen->comparing && !job_is_held(screen->comparing) ? ", so far" : "");
    if (doubts.width) {
        line_add_fact(&line, STYLE_WARNING, "%s", "");
        line_add_line(&line, &doubts);
    }
    terminal_put(row, 0, &line, LOOK_NORMAL);
    text_free(&other);
    line_free(&doubts);
    line_free(&line);
}

static void draw(Screen *own, Rect area) {
    DiffScreen *screen = (DiffScreen *)own;
    if (screen->wanted)
        start(screen, NULL);
    draw_sources(screen, rect_spare_top(&area, 3));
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
    Viewed *viewed = viewed_new(added ? comparison->diff->second : comparison->first);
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

static bool accept_tolerance(Screen *own, const char *text, Error *error) {
    DiffScreen *screen = (DiffScreen *)own;
    double tolerance = 0;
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
    static const PromptOps tolerance = {.label = "tolerance: ",
                                        .example =
                                            "a relative L2 error, as in 0.01; empty for none",
                                        .accept = accept_tolerance};
    DiffScreen *screen = (DiffScreen *)own;
    if (action == ACTION_LISTING && screen->comparison) {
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
    } else if (action == ACTION_TOLERANCE) {
        prompt_open(own, &tolerance, "");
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

/* --variant would name one for both sources, so one that was picked goes by its first file. */
static void add_side(Text *text, const char *source, const char *picked, const Model *model) {
    bool has_file = picked && model && model->files.count;
    command_add_source(text, has_file ? model->files.items[0].path : source);
}

static void command(Screen *own, Text *text) {
    const DiffLayout *layout = &((DiffScreen *)own)->layout;
    const App *app = own->app;
    const Comparison *comparison = ((DiffScreen *)own)->comparison;
    text_add(text, "tenscope diff");
    add_side(text, app->source, app->variant, app->subject.model);
    app_add_options(app, app->options.variant, text);
    add_side(text, app->other, app->other_variant, comparison ? comparison->second : NULL);
    if (((DiffScreen *)own)->view != VIEW_TENSORS) {
        text_add(text, " --graph");
        return;
    }
    text_add_flags(text, "--rename", ((DiffScreen *)own)->renames);
    if (layout->order != DIFF_BY_ERROR)
        text_addf(text, " --sort %s", diff_order_names[layout->order]);
    text_add(text, layout->reversed ? " --reverse" : "");
    text_add(text, layout->flat ? " --flat" : "");
    double tolerance = ((DiffScreen *)own)->tolerance;
    if (tolerance > 0)
        text_addf(text, " --tolerance %s", number_shortest(tolerance, false).text);
}

static void close_screen(Screen *screen) {
    forget((DiffScreen *)screen);
    free(((DiffScreen *)screen)->renames);
    list_close(screen);
}

Screen *diff_screen_open(App *app) {
    static const ScreenOps ops = {LIST_OPS,           .draw = draw,          .act = act,
                                  .changed = changed, .close = close_screen, .command = command};
    DiffScreen *screen =
        screen_new(app, sizeof *screen, &ops, IN(LIST) | IN(OUTLINE) | IN(SORTED) | IN(DIFF));
    screen->wanted = true;
    screen->list.paneless = true;
    return &screen->list.screen;
}
