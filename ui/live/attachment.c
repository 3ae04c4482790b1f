/* Follows the process. Its events only wake `review`, which looks at how things stand.
 *
 * The model stays while steps pass, and with it every cursor, prompt and recorded graph: screens
 * are told that its values are stale, and those in view read again. */
#include "ui/live/attachment.h"

#include "base/number.h"
#include "live/live.h"
#include "report/run/live.h"

#include <math.h>

enum {
    FRAME_MS = 100,     /* between the frames that steps cause */
    REST_MS = 500,      /* between two refreshes, at least */
    REST_PER_READ = 10, /* and this many times as long as the last kept the process busy */
    STEPS_PER_READ = 2, /* that a refresh waits for, at no cost to the process */
    QUIET_MS = 2000,    /* that a refresh may take before it is shown as work */
    HANDOVER_MS = 1000,
};

const LiveState *attachment_state(const App *app) {
    return live_watch_state(app->attachment->watch);
}

const LiveProcess *attachment_faulty(const App *app) {
    return live_watch_faulty(app->attachment->watch);
}

bool attachment_is_outdated(const App *app) {
    const LiveProcess *now = &attachment_state(app)->process;
    const LiveProcess *loaded = live_process(app->subject.model);
    return live_is_same_process(now, loaded) && now->revision > loaded->revision;
}

bool attachment_is_refreshing(const App *app) {
    uint64_t started = app->attachment->pace.started;
    return started && uv_now(&app->loop) - started < QUIET_MS;
}

void attachment_open(App *app, const LiveProcess *process) {
    Text source = {0};
    text_add(&source, "live:");
    live_process_add_address(&source, process);
    app_open(app, source.data);
    text_free(&source);
}

static void stop(LiveWatch **watch) {
    if (*watch)
        live_watch_stop(*watch);
    *watch = NULL;
}

/* A pause ends with the last watch that asked for it, so the two overlap. */
static void hand_over(Attachment *self, uint64_t now) {
    if (self->leaving && now >= self->leaves)
        stop(&self->leaving);
    if (!self->coming || live_watch_state(self->coming)->process.status.phase == LIVE_CONNECTING)
        return;
    if (live_watch_state(self->coming)->process.status.stop_at != NONE)
        live_watch_pause(self->coming);
    live_watch_sample(self->watch, false);
    stop(&self->leaving);
    self->leaving = self->watch;
    self->leaves = now + HANDOVER_MS;
    self->watch = self->coming;
    self->coming = NULL;
}

static bool is_lost(LivePhase phase) {
    return !live_answers(phase) && phase != LIVE_CONNECTING;
}

static void tell_phase(Attachment *self) {
    App *app = self->app;
    const LiveState *state = attachment_state(app);
    LivePhase phase = state->process.status.phase;
    LivePhase told = self->told;
    self->told = phase;
    bool new_trouble =
        *state->trouble.text && !text_equal(state->trouble.text, self->told_trouble.text);
    if (phase != told && is_lost(phase)) {
        if (self->pace.started)
            jobs_cancel_all(app); /* their errors would take the place of the last values */
        Text text = {0};
        live_status_describe(&text, &state->process.status);
        app_say(app, STYLE_WARNING, "%s: %s; what was last read stays", app->source, text.data);
        text_free(&text);
    } else if (phase != told && is_lost(told)) {
        app_say(app, STYLE_GOOD, "connected again, to process %s", state->process.address);
    } else if (new_trouble && !is_lost(phase)) {
        app_say(app, STYLE_ERROR, "%s", state->trouble.text);
    }
    self->told_trouble = state->trouble;
}

static void tell_kept(Attachment *self) {
    const LiveStatus *status = &attachment_state(self->app)->process.status;
    bool is_news = status->phase == LIVE_PAUSED && status->step != self->told_kept;
    if (!is_news || !status->kept.outputs)
        return;
    self->told_kept = status->step;
    if (status->kept.left_out)
        app_say(self->app, STYLE_WARNING, "no room to keep %s of step %s; for those, @ and then Z",
                number_counted(status->kept.left_out, "tensor").text,
                number_grouped(status->step).text);
    else
        app_say(self->app, STYLE_PLAIN, "kept the output of %s in step %s; @ opens one",
                number_counted(status->kept.outputs, "module").text,
                number_grouped(status->step).text);
}

/* Goes to the rank that broke, where the op's inputs are, unless the user is in mid-something. */
static void tell_break(Attachment *self) {
    App *app = self->app;
    const LiveProcess *faulty = attachment_faulty(app);
    bool broken = faulty && faulty->status.phase == LIVE_BROKEN;
    bool told = self->told_broken;
    self->told_broken = broken;
    if (!broken || told)
        return;
    if (app->stack.count || app->prompt.ops || app->typed_ahead.count) {
        app_say(app, STYLE_ERROR, "%s; see the Live screen", faulty->status.fault.text);
        return;
    }
    line_clear(&app->message);
    app_show_tab(app, TAB_LIVE);
    if (faulty->rank != attachment_state(app)->process.rank)
        attachment_open(app, faulty);
}

/* A model that was opened before the first step may have been half made, and is replaced. Later
 * the user decides: some programs change their models in every step. */
static void tell_outdated(Attachment *self) {
    App *app = self->app;
    if (!attachment_is_outdated(app) || self->told_outdated || app->opening)
        return;
    self->told_outdated = true;
    bool before_first_step = !live_process(app->subject.model)->status.step;
    if (before_first_step && !app->stack.count && !app->prompt.ops)
        attachment_open(app, &attachment_state(app)->process);
    else if (app->tab != TAB_LIVE || app->stack.count) /* that screen has a line for it */
        app_say(app, STYLE_WARNING, ATTACHMENT_OUTDATED);
}

/* A refresh never cuts a read short: it waits for all to end. False while one is still owed. */
static bool refresh(Attachment *self, uint64_t now) {
    App *app = self->app;
    const LiveProcess *process = &attachment_state(app)->process;
    bool restarted = !live_is_same_process(process, live_process(app->subject.model));
    bool moved_on = restarted || process->status.step != self->pace.step;
    if (!moved_on || !live_answers(process->status.phase) || self->coming)
        return true;
    bool reading = app->jobs || self->pace.started;
    bool resting = now < self->pace.next && !live_is_held(process->status.phase);
    bool would_close_prompt = restarted && app->prompt.ops;
    if (reading || resting || would_close_prompt)
        return false;
    if (restarted && !process->status.step)
        return true; /* it may have no model yet */
    self->pace = (Pace){.step = process->status.step, .started = now};
    if (restarted) {
        attachment_open(app, process);
    } else {
        live_refresh(app->subject.model);
        app_broadcast(app, CHANGE_VALUES);
    }
    return true;
}

static void review(uv_timer_t *timer) {
    Attachment *self = (Attachment *)timer;
    uint64_t now = uv_now(timer->loop);
    self->app->dirty = true;
    hand_over(self, now);
    tell_phase(self);
    tell_kept(self);
    tell_break(self);
    tell_outdated(self);
    if (!refresh(self, now) || self->leaving)
        uv_timer_start(timer, review, FRAME_MS, 0);
}

static void on_event(void *context, LiveEvent event) {
    Attachment *self = context;
    if (event != LIVE_STEPPED && event != LIVE_SAMPLED && event != LIVE_RECALLED)
        review(&self->timer);
    else if (!uv_is_active((uv_handle_t *)&self->timer))
        uv_timer_start(&self->timer, review, FRAME_MS, 0);
}

void attachment_drawn(App *app) {
    Attachment *self = app->attachment;
    bool shows_samples = app->tab == TAB_LIVE || map_screen_wants_samples(app);
    live_watch_sample(self->watch, shows_samples && !app->stack.count);
    if (!self->pace.started || app->jobs)
        return;
    uint64_t now = uv_now(&app->loop);
    double step_ms = 1000 * attachment_state(app)->process.status.seconds;
    double busy_ms = (double)(now - self->pace.started) - STEPS_PER_READ * step_ms;
    self->pace.next = now + (uint64_t)fmax(REST_MS, REST_PER_READ * busy_ms);
    self->pace.started = 0;
}

void attachment_follow(App *app) {
    if (!model_is_live(app->subject.model))
        return;
    const LiveProcess *process = live_process(app->subject.model);
    Attachment *self = app->attachment;
    if (!self) {
        self = mem_new(Attachment);
        app->attachment = self;
        self->app = app;
        uv_timer_init(&app->loop, &self->timer);
        app->tab = TAB_LIVE;
    }
    self->pace = (Pace){.step = process->status.step, .next = uv_now(&app->loop) + REST_MS};
    self->told_outdated = false;
    stop(&self->coming);
    if (self->watch && live_is_same_process(&attachment_state(app)->process, process))
        return;
    Text address = {0};
    live_process_add_address(&address, process);
    LiveWatch *watch = live_watch_start(&app->loop, address.data, on_event, self);
    live_watch_survey(watch);
    live_watch_recall(watch);
    if (self->watch)
        self->coming = watch;
    else
        self->watch = watch;
    text_free(&address);
}

static void free_closed(uv_handle_t *timer) {
    free(((Attachment *)timer)->save_folder);
    free(((Attachment *)timer)->save_globs);
    free(timer);
}

void attachment_close(App *app) {
    Attachment *self = app->attachment;
    live_abandon(app->subject.model);
    stop(&self->watch);
    stop(&self->coming);
    stop(&self->leaving);
    uv_close((uv_handle_t *)&self->timer, free_closed);
    app->attachment = NULL;
}
