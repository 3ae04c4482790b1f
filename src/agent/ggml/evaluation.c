#include "agent/ggml/evaluation.h"

#include "agent/ggml/bounds.h"
#include "agent/ggml/control.h"
#include "agent/ggml/host.h"
#include "agent/ggml/observer.h"
#include "agent/ggml/orders.h"

/* If the program asks for a device's results later than this, they may long have been ready. */
#define PROMPT_SECONDS 0.05

/* Evaluations that a device was given one after another, and that can only be timed together. */
typedef struct {
    double began, returned;
    int64_t tokens;
    int steps;
} Stretch;

typedef struct {
    GgmlScheduler *scheduler;
    GgmlCallback *callback;
    void *callback_data;
    Stage stage;   /* of the last evaluation */
    bool is_rated; /* that was of the largest model, and not of a draft or an encoder of images */
    bool is_unfinished;
    Stretch stretch;
} Context;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards who has which context */
static Context contexts[MOST_CONTEXTS];
static bool is_overrun; /* a callback was not noted, so no newcomer's can be trusted */

static Context *find(const GgmlScheduler *scheduler) {
    for (int i = 0; i < MOST_CONTEXTS; i++)
        if (contexts[i].scheduler == scheduler)
            return &contexts[i];
    return NULL;
}

/* NULL if there are too many. */
static Context *context_of(GgmlScheduler *scheduler) {
    pthread_mutex_lock(&lock);
    Context *context = find(scheduler);
    bool was_overrun = is_overrun;
    if (!context && !is_overrun) {
        context = find(NULL);
        is_overrun = !context;
        if (context)
            *context = (Context){.scheduler = scheduler};
    }
    pthread_mutex_unlock(&lock);
    if (!context && !was_overrun)
        host_say("contexts after the first %d are not watched", MOST_CONTEXTS);
    return context;
}

void evaluation_set_callback(GgmlScheduler *scheduler, GgmlCallback *callback, void *data) {
    Context *context = context_of(scheduler);
    if (context) {
        context->callback = callback;
        context->callback_data = data;
    }
}

/* `ended` is 0 if that is not known. */
static void end_step(Context *context, double ended, Pass *pass, const Fault *fault) {
    const Stretch *stretch = &context->stretch;
    Record record = {0};
    double seconds = ended ? ended - stretch->began : 0;
    if (stretch->steps == 1)
        record.seconds = (float)seconds;
    if (context->is_rated) {
        record.kind = context->stage.kind;
        record.tokens = (int32_t)context->stage.tokens;
        bool is_known = seconds > 0 && !context->stage.has_draft; /* some of it is thrown away */
        record.tokens_per_second = is_known ? (float)(stretch->tokens / seconds) : 0;
    }
    context->is_unfinished = false;
    control_end_step(record, pass, fault);
}

void evaluation_synchronized(GgmlScheduler *scheduler, double since) {
    Context *context = context_of(scheduler);
    if (context && context->is_unfinished) {
        bool is_prompt = since - context->stretch.returned < PROMPT_SECONDS;
        end_step(context, is_prompt ? host_now() : 0, NULL, NULL);
    }
}

void evaluation_forget(GgmlScheduler *scheduler) {
    pthread_mutex_lock(&lock);
    Context *context = find(scheduler);
    pthread_mutex_unlock(&lock);
    if (!context)
        return;
    if (context->is_unfinished)
        end_step(context, 0, NULL, NULL);
    pthread_mutex_lock(&lock);
    context->scheduler = NULL;
    pthread_mutex_unlock(&lock);
}

/* Then an evaluation has ended when its call returns. */
static bool runs_on_cpu(GgmlScheduler *scheduler) {
    for (int i = 0; i < ggml.sched_get_n_backends(scheduler); i++) {
        const char *name = ggml.backend_name(ggml.sched_get_backend(scheduler, i));
        if (strcmp(name, "CPU") != 0 && strcmp(name, "BLAS") != 0)
            return false;
    }
    return true;
}

/* The graphs of evaluations 1, 2, 4, 8 and so on are copied, so that an idle process has one. */
static bool is_time_to_copy(Model *model) {
    models_lock();
    int64_t count = ++model->evaluations;
    models_unlock();
    return (count & (count - 1)) == 0;
}

static bool is_largest(const Model *model) {
    Model *largest = models_numbered(0);
    model_release(largest);
    return largest == model;
}

typedef struct {
    GgmlScheduler *scheduler;
    GgmlGraph *graph;
    Model *model;
    Landmarks landmarks;
    bool is_on_cpu;
} Evaluation;

/* A reference, or NULL. The model keeps one too. */
static Graph *copy_graph(const Evaluation *evaluation, Stage stage, int64_t step) {
    Model *model = evaluation->model;
    model_learn(model, evaluation->graph);
    Graph *graph = graph_copy(evaluation->graph, model, &evaluation->landmarks);
    if (!graph)
        return NULL;
    graph->stage = stage;
    graph->step = step;
    models_lock();
    Graph *older = model->graph;
    model->graph = graph_retain(graph);
    models_unlock();
    graph_release(older);
    return graph;
}

/* NULL if nobody wants anything of this evaluation. */
static Pass *plan(const Evaluation *evaluation, const Stage *stage, Outlook outlook) {
    Model *model = evaluation->model;
    bool is_ordered = orders_want(model, stage, outlook.step, evaluation->is_on_cpu);
    bool is_watched = is_ordered || outlook.will_pause || outlook.is_armed;
    if (!is_time_to_copy(model) && !is_watched)
        return NULL;
    Graph *graph = copy_graph(evaluation, *stage, outlook.step);
    Pass *pass = graph && is_watched ? pass_new(model, graph) : NULL;
    graph_release(graph);
    if (!pass)
        return NULL;
    orders_take(pass, evaluation->is_on_cpu);
    if (outlook.will_pause)
        pass_want_for_pause(pass, !evaluation->is_on_cpu);
    if (outlook.is_armed)
        pass_want(pass, pass->graph->tokens, WANT_VALUES);
    return pass;
}

static void begin_stretch(Context *context, bool continues) {
    if (!continues)
        context->stretch = (Stretch){.began = host_now()};
    context->stretch.tokens += context->stage.tokens;
    context->stretch.steps++;
}

static int run_step(Context *context, const Evaluation *evaluation, Compute *compute) {
    GgmlScheduler *scheduler = evaluation->scheduler;
    static _Thread_local const Context *latest;
    Stage stage = stage_of(&evaluation->landmarks, &context->stage, context != latest);
    latest = context;
    bool continues = context->is_unfinished && stage.kind == context->stage.kind;
    if (context->is_unfinished)
        end_step(context, 0, NULL, NULL);
    Outlook outlook = control_begin_step();
    continues = continues && host_now() - context->stretch.returned < PROMPT_SECONDS;
    Observer observer = {.pass = plan(evaluation, &stage, outlook),
                         .is_armed = outlook.is_armed,
                         .callback = context->callback,
                         .callback_data = context->callback_data};
    context->stage = stage;
    context->is_rated = is_largest(evaluation->model);

    observer_begin(&observer, scheduler);
    begin_stretch(context, continues);
    int status = compute(scheduler, evaluation->graph);
    observer_end(&observer, scheduler);
    context->stretch.began += observer.seconds;

    /* With nobody watching, the step ends when the program waits for its devices anyway. */
    context->is_unfinished = !evaluation->is_on_cpu && !observer.pass;
    if (!evaluation->is_on_cpu && observer.pass)
        ggml.sched_synchronize(scheduler);
    context->stretch.returned = host_now();
    if (!context->is_unfinished)
        end_step(context, status == 0 ? context->stretch.returned : 0, observer.pass,
                 observer.fault.pass ? &observer.fault : NULL);
    pass_release(observer.pass);
    return status;
}

int evaluation_run(GgmlScheduler *scheduler, GgmlGraph *graph, Compute *compute, bool is_warm_up) {
    Context *context = context_of(scheduler);
    Model *model = context ? models_of_graph(graph) : NULL;
    if (!model) /* as when the KV cache is shifted */
        return compute(scheduler, graph);
    Evaluation evaluation = {scheduler, graph, model, stage_landmarks(graph),
                             runs_on_cpu(scheduler)};
    if (is_warm_up)
        graph_release(copy_graph(&evaluation, (Stage){.kind = STAGE_WARM_UP}, 0));
    int status = is_warm_up ? compute(scheduler, graph) : run_step(context, &evaluation, compute);
    model_release(model);
    return status;
}
