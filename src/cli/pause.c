/* pause, step and resume. A pause lasts as long as its viewer, so `pause` stays to hold it. */
#include "cli/follow.h"
#include "cli/output.h"

typedef struct {
    Follower follower;
    int64_t steps, goal;
    int64_t told; /* the step that was last printed */
    bool taken, warned;
} Control;

static void warn_once(Control *control, bool condition, const char *text) {
    if (!condition || control->warned)
        return;
    output_message(text);
    control->warned = true;
}

static void hold(Follower *follower, LiveEvent event) {
    Control *control = (Control *)follower;
    const LiveState *state = follower->state;
    const LiveStatus *status = &state->process.status;
    if (status->stop_at != NONE)
        control->taken = true;
    if (event == LIVE_CONNECTED) {
        warn_once(
            control, state->ranks.count < state->process.world,
            "some ranks cannot be reached; they will wait for the paused ones, and may time out");
        live_watch_pause(follower->watch);
    } else if (live_watch_is_paused(follower->watch) && control->told != status->step) {
        follower_say(follower, live_watch_foremost(follower->watch),
                     control->told == NONE ? "; Ctrl-C or tenscope resume lets it go on" : "");
        control->told = status->step;
    } else if (status->stop_at == NONE && control->taken) {
        follower_finish(follower, STATUS_FINE);
    } else {
        warn_once(control, status->phase == LIVE_IDLE && status->quiet > 2,
                  "waiting for the process to end a step");
    }
}

/* It ends early if the process breaks on the way. */
static void step(Follower *follower, LiveEvent event) {
    Control *control = (Control *)follower;
    const LiveStatus *status = &follower->state->process.status;
    const LiveStatus *held = &live_watch_foremost(follower->watch)->status;
    bool arrived = live_watch_is_paused(follower->watch) && status->step >= control->goal;
    bool newly_broken = held->phase == LIVE_BROKEN && held->fault.step != control->told;
    if (event == LIVE_CONNECTED && status->stop_at != NONE) {
        control->goal = capped_add(status->stop_at, control->steps);
        control->told = held->fault.step;
        live_watch_step(follower->watch, control->steps);
    } else if (status->stop_at == NONE) {
        follower_fail(follower, "the process is not paused; run tenscope pause first");
    } else if (arrived || newly_broken) {
        follower_say(follower, live_watch_foremost(follower->watch), "");
        follower_finish(follower, STATUS_FINE);
    }
}

static void resume(Follower *follower, LiveEvent event) {
    const LiveState *state = follower->state;
    if (event == LIVE_CONNECTED) {
        live_watch_resume(follower->watch);
        return;
    }
    for (int i = 0; i < state->ranks.count; i++)
        if (state->ranks.items[i].status.stop_at != NONE &&
            state->ranks.items[i].status.phase < LIVE_SILENT)
            return;
    follower_finish(follower, STATUS_FINE);
}

static Status run_pause(const Request *request, Error *error) {
    Control control = {.follower.react = hold, .told = NONE};
    return follower_run(&control.follower, request, error);
}

static Status run_step(const Request *request, Error *error) {
    Control control = {.follower.react = step, .steps = 1};
    if (!request_int(request, "count", 1, INT32_MAX, &control.steps, error))
        return STATUS_ERROR;
    return follower_run(&control.follower, request, error);
}

static Status run_resume(const Request *request, Error *error) {
    return follower_run(&(Follower){.react = resume}, request, error);
}

static const Option step_options[] = {{"count", "N", "how many steps (default: 1)", 'n'}, {0}};

static const Example pause_examples[] = {
    {"then read its tensors from another terminal", "pause 4242"},
    {0},
};

const Command command_pause = {
    .name = "pause",
    .arguments = "[PID|ADDRESS]",
    .topic = TOPIC_RUNS,
    .summary = "pause a process between two steps, until Ctrl-C",
    .examples = pause_examples,
    .run = run_pause,
};

static const Example step_examples[] = {
    {"five steps", "step 4242 --count 5"},
    {0},
};

const Command command_step = {
    .name = "step",
    .arguments = "[PID|ADDRESS]",
    .topic = TOPIC_RUNS,
    .summary = "let a paused process take a step",
    .options = step_options,
    .examples = step_examples,
    .run = run_step,
};

static const Example resume_examples[] = {
    {"after a pause or a break", "resume 4242"},
    {0},
};

const Command command_resume = {
    .name = "resume",
    .arguments = "[PID|ADDRESS]",
    .topic = TOPIC_RUNS,
    .summary = "let a paused process go on",
    .examples = resume_examples,
    .run = run_resume,
};
