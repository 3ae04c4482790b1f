#include "ui/facts.h"

#include "analysis/download/download.h"
#include "analysis/shapes/cost.h"
#include "analysis/values/scan.h"
#include "architecture/graph/build.h"

struct Facts {
    Stats **stats; /* by tensor */
    bool *fresh;
    LiveStamp *stamps;
    int tensor_count;
    Job *scanning, *building, *inferring;
    bool graph_wanted, shapes_wanted;
    Error why_no_graph;
    char *sizes; /* as the user typed them, or NULL */
};

static void drop_model_facts(App *app) {
    struct Facts *facts = app->facts;
    job_cancel(&facts->scanning);
    job_cancel(&facts->building);
    job_cancel(&facts->inferring);
    for (int i = 0; i < facts->tensor_count; i++)
        free(facts->stats[i]);
    free((void *)facts->stats);
    free(facts->fresh);
    free(facts->stamps);
    if (app->subject.shapes) {
        costs_free((Costs *)app->subject.costs);
        shapes_free((Shapes *)app->subject.shapes);
    }
    app->subject = (Subject){.model = app->subject.model};
    *facts = (struct Facts){.sizes = facts->sizes};
}

void facts_reset(App *app) {
    if (!app->facts)
        app->facts = mem_new(struct Facts);
    drop_model_facts(app);
    struct Facts *facts = app->facts;
    facts->tensor_count = model_tensor_count(app->subject.model);
    facts->stats = mem_array(Stats *, facts->tensor_count);
    facts->fresh = mem_array(bool, facts->tensor_count);
    facts->stamps = mem_array(LiveStamp, facts->tensor_count);
    app->subject.stats = (const Stats *const *)facts->stats;
}

void facts_free(App *app) {
    if (!app->facts)
        return;
    drop_model_facts(app);
    free(app->facts->sizes);
    free(app->facts);
}

void facts_set_stats(App *app, int tensor, const Stats *stats) {
    Stats **kept = &app->facts->stats[tensor];
    if (!*kept)
        *kept = mem_new(Stats);
    **kept = *stats;
    app->facts->fresh[tensor] = true;
    app->facts->stamps[tensor] = live_stamp(model_tensor(app->subject.model, tensor));
}

LiveStamp facts_stamp(const App *app, int tensor) {
    return app->facts->stats[tensor] ? app->facts->stamps[tensor] : LIVE_STAMP_NONE;
}

void facts_forget_stats(App *app) {
    memset(app->facts->fresh, 0, app->facts->tensor_count * sizeof(bool));
}

typedef struct {
    int tensor;
    Stats stats;
} Result;

/* Workers fill `results` in turn and then raise `ready`; the loop takes up to that. */
typedef struct {
    Job job;
    IntVec tensors;
    Result *results;
    atomic_int ready;
    int taken;
    Error first_failure;
} ScanJob;

static void on_scanned(void *context, int tensor, const Scanned *scanned) {
    ScanJob *scan = context;
    if (scanned->failure && !*scan->first_failure.text)
        error_set(&scan->first_failure, "%s: %s",
                  tensor_path(model_tensor(scan->job.model, tensor)), scanned->failure);
    if (scanned->failure)
        return;
    scan->results[scan->ready] = (Result){tensor, scanned->stats};
    scan->ready++;
}

static bool run_scan(Job *job) {
    ScanJob *scan = (ScanJob *)job;
    return scan_tensors(job->model, scan->tensors.items, scan->tensors.count, on_scanned, scan,
                        &job->progress, &job->error);
}

static int64_t download_of_scan(const Job *job) {
    const IntVec *tensors = &((const ScanJob *)job)->tensors;
    return download_of_tensors(job->model, tensors->items, tensors->count);
}

static void take_results(Job *job) {
    ScanJob *scan = (ScanJob *)job;
    for (; scan->taken < scan->ready; scan->taken++)
        facts_set_stats(job->app, scan->results[scan->taken].tensor,
                        &scan->results[scan->taken].stats);
}

static void deliver_scan(Job *job) {
    take_results(job);
    if (*((ScanJob *)job)->first_failure.text)
        app_say(job->app, STYLE_ERROR, "%s", ((ScanJob *)job)->first_failure.text);
    app_broadcast(job->app, CHANGE_STATS);
}

static void scan_done(Job *job) {
    vec_free(&((ScanJob *)job)->tensors);
    free(((ScanJob *)job)->results);
}

void facts_want_stats(Screen *screen, const IntVec *tensors) {
    static const JobOps ops = {"scanning",   run_scan,  deliver_scan,
                               take_results, scan_done, download_of_scan};
    App *app = screen->app;
    ScanJob *scan = job_new(app, sizeof *scan, &ops, screen);
    Error ignored;
    for (int i = 0; i < tensors->count; i++)
        if (!app->facts->fresh[tensors->items[i]] &&
            array_check_readable(tensor_array(model_tensor(app->subject.model, tensors->items[i])),
                                 &ignored))
            vec_push(&scan->tensors, tensors->items[i]);
    scan->results = mem_array(Result, scan->tensors.count);
    job_start(&scan->job, &app->facts->scanning);
}

bool facts_scanning(const App *app) {
    return app->facts->scanning;
}

void facts_stop_scan(App *app) {
    job_cancel(&app->facts->scanning);
}

/* Reads words such as "batch=8". Those after a bad one are still read. */
static bool parse_sizes(const Model *model, const char *text, Bindings *bindings, Error *error) {
    Arena arena = {0};
    int count;
    char **words = prompt_words(&arena, text, &count);
    bool ok = true;
    for (int i = 0; i < count; i++)
        if (!shapes_parse_binding(model, words[i], bindings, error))
            ok = false;
    arena_free(&arena);
    return ok;
}

typedef struct {
    Job job;
    const ModelPart *part;
    Model *twin;
} GraphJob;

static bool run_graph(Job *job) {
    GraphJob *build = (GraphJob *)job;
    build->twin = architecture_graph(job->model, build->part, &job->error);
    return build->twin;
}

/* The twin keeps the model alive, and has its modules and tensors, so no screen need start anew. */
static void deliver_graph(Job *job) {
    App *app = job->app;
    if (job->ok) {
        model_release((Model *)app->subject.model);
        app->subject.model = model_retain(((GraphJob *)job)->twin);
    } else {
        app->facts->why_no_graph = job->error;
    }
    app_broadcast(app, CHANGE_SHAPES);
}

static void graph_done(Job *job) {
    model_release(((GraphJob *)job)->twin);
}

void facts_want_graph(App *app, const ModelPart *part) {
    static const JobOps ops = {"building the graph", run_graph, deliver_graph, NULL,
                               graph_done,           NULL};
    GraphJob *build = job_new(app, sizeof *build, &ops, NULL);
    build->part = part;
    app->facts->graph_wanted = true;
    job_start(&build->job, &app->facts->building);
}

bool facts_building_graph(const App *app) {
    return app->facts->building;
}

const char *facts_why_no_graph(const App *app) {
    return *app->facts->why_no_graph.text ? app->facts->why_no_graph.text : NULL;
}

typedef struct {
    Job job;
    Bindings bindings;
    Shapes *shapes;
    Costs *costs;
} ShapesJob;

static bool run_shapes(Job *job) {
    ShapesJob *infer = (ShapesJob *)job;
    infer->shapes = shapes_infer(job->model, &infer->bindings, &job->progress, &job->error);
    infer->costs = infer->shapes ? costs_compute(job->model, infer->shapes) : NULL;
    return infer->shapes;
}

/* The job leaves with the old ones, once every screen has moved on. */
static void deliver_shapes(Job *job) {
    ShapesJob *infer = (ShapesJob *)job;
    Subject *subject = &job->app->subject;
    Subject old = *subject;
    subject->shapes = infer->shapes;
    subject->costs = infer->costs;
    infer->shapes = (Shapes *)old.shapes;
    infer->costs = (Costs *)old.costs;
    app_broadcast(job->app, CHANGE_SHAPES);
}

static void shapes_done(Job *job) {
    ShapesJob *infer = (ShapesJob *)job;
    if (infer->shapes) {
        costs_free(infer->costs);
        shapes_free(infer->shapes);
    }
    vec_free(&infer->bindings);
}

void facts_want_shapes(App *app) {
    static const JobOps ops = {"inferring shapes", run_shapes, deliver_shapes, NULL,
                               shapes_done,        NULL};
    const Model *model = app->subject.model;
    if (!model->graph && !model_is_live(model) && !app->facts->graph_wanted)
        facts_want_graph(app, model_whole(model));
    if (app->facts->shapes_wanted || !model->graph)
        return;
    app->facts->shapes_wanted = true;
    ShapesJob *infer = job_new(app, sizeof *infer, &ops, NULL);
    Error ignored;
    parse_sizes(app->subject.model, app->facts->sizes, &infer->bindings, &ignored);
    job_start(&infer->job, &app->facts->inferring);
}

static bool accept_sizes(Screen *screen, const char *text, Error *error) {
    App *app = screen->app;
    Bindings bindings = {0};
    bool ok = parse_sizes(app->subject.model, text, &bindings, error);
    vec_free(&bindings);
    if (!ok)
        return false;
    prompt_keep(&app->facts->sizes, text);
    app->facts->shapes_wanted = false;
    facts_want_shapes(app);
    return true;
}

void facts_prompt_sizes(Screen *screen) {
    enum { MOST_OFFERED = 3 }; /* beside those of the inputs */
    static const PromptOps ops = {.label = "sizes: ", .accept = accept_sizes};
    App *app = screen->app;
    Messages names = {0};
    Text start = {0};
    int of_inputs = shapes_size_names(app->subject.model, app->subject.shapes, &names);
    /* No number is a fair guess for a size that depends on data. */
    for (int i = 0; i < MIN(names.count, of_inputs + MOST_OFFERED); i++)
        text_addf(&start, "%s%s=%s", i ? " " : "", names.items[i], i < of_inputs ? "1" : "?");
    bool typed_before = app->facts->sizes && *app->facts->sizes;
    if (names.count || typed_before)
        prompt_open(screen, &ops, typed_before ? app->facts->sizes : start.data);
    else
        app_say(app, STYLE_DIM, "this model has no symbolic sizes");
    text_free(&start);
    vec_free(&names);
}

void facts_read_sizes(const App *app, Bindings *bindings) {
    parse_sizes(app->subject.model, app->facts->sizes, bindings, &(Error){0});
}

void facts_add_dim_flags(const App *app, Text *text) {
    text_add_flags(text, "--dim", app->facts->sizes);
}
