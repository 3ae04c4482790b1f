/* The keys that control a live process, or ask it for more. */
#include "base/number.h"
#include "live/live.h"
#include "report/measured.h"
#include "report/run/live.h"
#include "ui/live/attachment.h"

static const LiveStatus *status_now(const App *app) {
    return &attachment_state(app)->process.status;
}

bool attachment_is_ggml(const App *app) {
    return live_is_ggml(&attachment_state(app)->process);
}

/* Whether any rank is held, or about to be. */
static bool is_stopping(const App *app) {
    const LiveState *state = attachment_state(app);
    for (int i = 0; i < state->ranks.count; i++)
        if (state->ranks.items[i].status.stop_at != NONE)
            return true;
    return false;
}

static void pause_or_resume(App *app) {
    if (is_stopping(app))
        live_watch_resume(app->attachment->watch);
    else
        live_watch_pause(app->attachment->watch);
}

static void step(App *app) {
    live_watch_step(app->attachment->watch, 1);
}

static void arm_or_disarm(App *app) {
    bool armed = !status_now(app)->armed;
    live_watch_arm(app->attachment->watch, armed);
    app_say(app, STYLE_PLAIN, "%s",
            armed ? "it will break at the first NaN or Inf, and runs slower until then"
                  : "it will not break at a NaN or Inf");
}

static bool break_on(Screen *screen, const char *text, Error *error) {
    if (!live_watch_break_on(screen->app->attachment->watch, text, error))
        return false;
    app_say(screen->app, STYLE_PLAIN, "it will break on %s", *text ? text : "no rule");
    return true;
}

static void prompt_rules(App *app) {
    static const PromptOps ops = {.label = "break on: ",
                                  .example = "nothing (Enter), spike, or as in grad_norm>10",
                                  .accept = break_on};
    const char *armed = status_now(app)->break_on;
    if (attachment_is_ggml(app))
        prompt_refuse(app_screen(app),
                      "llama.cpp has no rules to break on; ! breaks at a NaN or Inf");
    else
        prompt_open(app_screen(app), &ops, *armed ? armed : "spike");
}

static void switch_rank(App *app) {
    const LiveState *state = attachment_state(app);
    int rank = live_process(app->subject.model)->rank;
    int next = 0;
    while (next < state->ranks.count && state->ranks.items[next].rank <= rank)
        next++;
    if (state->ranks.count > 1)
        attachment_open(app, &state->ranks.items[next % state->ranks.count]);
    else
        app_say(app, STYLE_DIM, "%s",
                state->process.world > 1 ? "no other rank can be reached"
                                         : "this process has no other ranks");
}

typedef struct {
    Job job;
    bool graph, profile; /* what the new model is to have */
    bool was_profile_asked;
    Model *recorded;
} RecordJob;

static bool run_record(Job *job) {
    RecordJob *record = (RecordJob *)job;
    if (record->profile)
        record->recorded = live_profile(job->model, record->graph, &job->progress, &job->error);
    else
        record->recorded = live_record(job->model, &job->progress, &job->error);
    return record->recorded;
}

static void show_profile(App *app) {
    bool shows_it = app->tab == TAB_TREE || (app->tab == TAB_GRAPH && app->subject.model->graph);
    if (!shows_it && !app->stack.count)
        app_show_tab(app, TAB_TREE);
    Line times = {0};
    measured_add_times(&times, profile_of(app->subject.model, ROOT_MODULE));
    app_say(app, STYLE_GOOD, "profiled: %s", text_string(&times.text));
    line_free(&times);
}

static void deliver_record(Job *job) {
    App *app = job->app;
    const Model *recorded = ((RecordJob *)job)->recorded;
    if (!job->ok) {
        app_say(app, STYLE_ERROR, "%s", job->error.text);
        return;
    }
    if (job->model != app->subject.model)
        return; /* the user has gone to another rank */
    app_set_model(app, model_retain(recorded));
    if (((RecordJob *)job)->was_profile_asked)
        show_profile(app);
    else
        app_show_recording(app);
}

static void record_done(Job *job) {
    model_release(((RecordJob *)job)->recorded);
}

/* A graph or a profile that the model has is taken anew, so that neither key loses the other's. */
static void start_recording(App *app, const JobOps *ops, bool for_profile) {
    const Model *model = app->subject.model;
    bool graph = !for_profile || model->graph || app->tab == TAB_GRAPH;
    bool profile = for_profile || model_is_profiled(model);
    if (!app->attachment->recording) {
        RecordJob *job = job_new(app, sizeof *job, ops, NULL);
        job->graph = graph;
        job->profile = profile;
        job->was_profile_asked = for_profile;
        job_start(&job->job, &app->attachment->recording);
    }
    if (live_is_held(status_now(app)->phase))
        app_say(app, STYLE_PLAIN, "it is paused: press Z to run %s",
                graph && profile ? "each of two steps" : "the step");
}

static void record(App *app) {
    static const JobOps ops = {
        "recording the next step", run_record, deliver_record, NULL, record_done, NULL};
    start_recording(app, &ops, false);
}

static void profile(App *app) {
    static const JobOps ops = {
        "profiling the next step", run_record, deliver_record, NULL, record_done, NULL};
    if (!(app_screen(app)->scopes & IN(TENSOR)))
        start_recording(app, &ops, true);
}

/* Of inputs, a held process keeps only the whole model's. */
static bool needs_step(const LiveKept *kept, const char *path) {
    const char *port = strrchr(path, '@');
    if (text_starts(port, "@input"))
        return port != path || !kept->inputs;
    return text_starts(port, "@output") && !kept->outputs;
}

void attachment_note_extra(App *app, const char *path) {
    if (live_is_held(status_now(app)->phase) && needs_step(&status_now(app)->kept, path))
        app_say(app, STYLE_PLAIN, "it is paused: press Z to run a step");
}

/* Opening the source again would lose the graph that was recorded. */
static void read_all_again(App *app) {
    live_refresh(app->subject.model);
    app_set_model(app, model_retain(app->subject.model));
}

static const struct {
    Action action;
    void (*run)(App *app);
} keys[] = {
    {ACTION_PAUSE, pause_or_resume}, {ACTION_STEP, step},       {ACTION_BREAK, arm_or_disarm},
    {ACTION_RANK, switch_rank},      {ACTION_RECORD, record},   {ACTION_EXTRA, extra_prompt_open},
    {ACTION_RELOAD, read_all_again}, {ACTION_MEASURE, profile}, {ACTION_SAVE, attachment_save},
    {ACTION_BREAK_ON, prompt_rules},
};

/* Its place in `keys`, or NONE for an action that is left to the explorer. */
static int key_of(const App *app, Action action) {
    bool keeps_graph = app->subject.model->graph && !attachment_is_outdated(app);
    if (action == ACTION_RELOAD && !keeps_graph)
        return NONE;
    for (int key = 0; key < COUNT_OF(keys); key++)
        if (keys[key].action == action)
            return key;
    return NONE;
}

bool attachment_delays(const App *app, Action action) {
    return status_now(app)->phase == LIVE_CONNECTING && key_of(app, action) != NONE;
}

bool attachment_act(App *app, Action action) {
    int key = key_of(app, action);
    if (key == NONE)
        return false;
    LivePhase phase = status_now(app)->phase;
    if (live_answers(phase))
        keys[key].run(app);
    else if (action_asks_for_text(action))
        prompt_refuse(app_screen(app), "the process is out of reach");
    else
        app_say(app, STYLE_WARNING, "the process is out of reach: %s", live_phase_names[phase]);
    return true;
}
