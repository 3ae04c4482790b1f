#include "live/watch.h"

#include "base/platform.h"
#include "live/processes.h"
#include "live/recall.h"

enum { TICK_MS = 1000, SILENT_MS = 4000 };

typedef struct {
    uv_poll_t poll;
    LiveWatch *watch;
    Link link;
    int rank; /* its index in the state's ranks */
    int64_t heard_ms, serial;
} Peer;

struct LiveWatch {
    uv_timer_t timer;
    uv_work_t work;
    LiveCallback *callback;
    void *context;
    LiveState state;
    VEC(Peer *) peers; /* those that are connected, the chosen rank first */
    bool sampling, surveying, recalling, sharded, connecting, timer_closed;
    int pauses_unanswered;
    atomic_bool stopped;

    /* The worker's, while `connecting`. */
    Text address;
    LiveProcess previous;
    Links links;
    Error failure;
};

static void notify(LiveWatch *watch, LiveEvent event) {
    if (!watch->stopped)
        watch->callback(watch->context, event);
}

static LiveStatus *status_of_peer(const Peer *peer) {
    return &peer->watch->state.ranks.items[peer->rank].status;
}

static bool is_chosen(const Peer *peer) {
    return peer->link.process.rank == peer->watch->state.process.rank;
}

static void set_phase(const Peer *peer, LivePhase phase) {
    status_of_peer(peer)->phase = phase;
    if (is_chosen(peer))
        peer->watch->state.process.status = *status_of_peer(peer);
}

/* Ending. */

static void free_peer(uv_handle_t *handle) {
    link_close(&((Peer *)handle)->link);
    free(handle);
}

static void drop_peers(LiveWatch *watch) {
    for (int i = 0; i < watch->peers.count; i++)
        uv_close((uv_handle_t *)watch->peers.items[i], free_peer);
    watch->peers.count = 0;
    watch->pauses_unanswered = 0;
}

static void lose(Peer *peer, const Error *why) {
    LiveWatch *watch = peer->watch;
    if (status_of_peer(peer)->phase != LIVE_EXITED) {
        set_phase(peer, LIVE_LOST);
        watch->state.trouble = *why;
    }
    if (is_chosen(peer)) {
        drop_peers(watch);
    } else {
        int kept = 0;
        for (int i = 0; i < watch->peers.count; i++)
            if (watch->peers.items[i] != peer)
                watch->peers.items[kept++] = watch->peers.items[i];
        watch->peers.count = kept;
        uv_close((uv_handle_t *)peer, free_peer);
    }
    notify(watch, LIVE_CHANGED);
}

static void free_if_done(LiveWatch *watch) {
    if (!watch->timer_closed || watch->connecting)
        return;
    links_free(&watch->links);
    history_free(&watch->state.history);
    run_free(&watch->state.run);
    vec_free(&watch->state.ranks);
    vec_free(&watch->peers);
    text_free(&watch->address);
    free(watch);
}

static void on_timer_closed(uv_handle_t *timer) {
    ((LiveWatch *)timer)->timer_closed = true;
    free_if_done((LiveWatch *)timer);
}

void live_watch_stop(LiveWatch *watch) {
    watch->stopped = true;
    drop_peers(watch);
    if (watch->connecting)
        uv_cancel((uv_req_t *)&watch->work);
    uv_close((uv_handle_t *)&watch->timer, on_timer_closed);
}

/* Requests. A connection that cannot take one shows its end when it is next read. */

static void send_to_all(LiveWatch *watch, cJSON *request) {
    for (int i = 0; i < watch->peers.count; i++)
        link_send(&watch->peers.items[i]->link, cJSON_Duplicate(request, true), &(Error){0});
    cJSON_Delete(request);
}

static bool has_history(const LiveWatch *watch) {
    return live_offers(&watch->state.process, "history");
}

static void subscribe(LiveWatch *watch) {
    for (int i = 0; i < watch->peers.count; i++) {
        cJSON *request = frame_request("subscribe");
        bool chosen = i == 0;
        json_add_bool(request, "samples", watch->sampling && (chosen || watch->sharded));
        json_add_bool(request, "surveys", watch->surveying && chosen);
        if (watch->recalling && chosen && has_history(watch))
            json_add_bool(request, "history", true);
        link_send(&watch->peers.items[i]->link, request, &(Error){0});
    }
}

/* Requests must not pile up at a rank that is frozen. */
static void ask_for_timing(LiveWatch *watch) {
    if (!watch->surveying || watch->state.process.world < 2)
        return;
    for (int i = 0; i < watch->peers.count; i++)
        if (live_answers(status_of_peer(watch->peers.items[i])->phase))
            link_send(&watch->peers.items[i]->link, live_timing_request(), &(Error){0});
}

void live_watch_sample(LiveWatch *watch, bool on) {
    if (watch->sampling != on) {
        watch->sampling = on;
        subscribe(watch);
    }
}

void live_watch_survey(LiveWatch *watch) {
    watch->surveying = true;
    subscribe(watch);
}

void live_watch_recall(LiveWatch *watch) {
    watch->recalling = true;
    subscribe(watch);
}

static void stop_at(LiveWatch *watch, const char *op, int64_t step) {
    cJSON *request = frame_request(op);
    json_add_int(request, "at", step);
    send_to_all(watch, request);
}

static int64_t latest_stop(const LiveWatch *watch) {
    int64_t latest = NONE;
    for (int i = 0; i < watch->peers.count; i++)
        latest = MAX(latest, status_of_peer(watch->peers.items[i])->stop_at);
    return latest;
}

/* Each rank stops as soon as it can, and says when that is. All then go on to the latest. */
void live_watch_pause(LiveWatch *watch) {
    stop_at(watch, "pause", MAX(latest_stop(watch), 0));
    watch->pauses_unanswered = watch->peers.count > 1 ? watch->peers.count : 0;
}

void live_watch_step(LiveWatch *watch, int64_t steps) {
    int64_t stop = latest_stop(watch);
    if (stop == NONE)
        live_watch_pause(watch);
    else
        stop_at(watch, "step", capped_add(stop, steps));
}

void live_watch_resume(LiveWatch *watch) {
    watch->pauses_unanswered = 0;
    send_to_all(watch, frame_request("resume"));
}

void live_watch_arm(LiveWatch *watch, bool on) {
    cJSON *request = frame_request("arm");
    json_add_bool(request, "on", on);
    send_to_all(watch, request);
}

bool live_watch_break_on(LiveWatch *watch, const char *rules, Error *error) {
    if (live_is_ggml(&watch->state.process))
        return fail(error, "llama.cpp has no rules to break on, only the first NaN or Inf");
    if (!live_offers(&watch->state.process, "break_on"))
        return fail(error, "its agent is too old to break on a rule; install this release's");
    cJSON *request = frame_request("break_on");
    json_add_text(request, "rules", rules);
    send_to_all(watch, request);
    return true;
}

/* Events. */

static void take_sample(Peer *peer, const cJSON *event) {
    LiveWatch *watch = peer->watch;
    if (!watch->sharded && cJSON_IsTrue(json_get(event, "sharded"))) {
        watch->sharded = true;
        subscribe(watch);
    }
    if (history_add_sample(&watch->state.history, event, is_chosen(peer), watch->peers.count))
        notify(watch, LIVE_SAMPLED);
}

static void take_survey(LiveWatch *watch, const cJSON *event) {
    LiveProcess *process = &watch->state.process;
    process->revision = json_int(event, "revision", process->revision);
    history_add_survey(&watch->state.history, event);
    notify(watch, LIVE_SURVEYED);
}

static void take_steps(LiveWatch *watch, const cJSON *event) {
    if (watch->recalling && !has_history(watch))
        recall_step_event(&watch->state.run, event);
    const cJSON *earlier;
    cJSON_ArrayForEach(earlier, json_get(event, "earlier")) {
        history_add_earlier_step(&watch->state.history, earlier);
        notify(watch, LIVE_STEPPED);
    }
    history_add_step(&watch->state.history, event);
    notify(watch, LIVE_STEPPED);
}

static void take_status(Peer *peer, const cJSON *json) {
    LiveWatch *watch = peer->watch;
    const char *event = json_string(json, "event");
    LiveStatus *status = status_of_peer(peer);
    LiveStatus before = *status;
    int64_t serial = json_int(json_get(json, "status"), "serial", peer->serial);
    if (serial >= peer->serial) /* a reply can overtake an event */
        live_status_read(status, json_get(json, "status"));
    peer->serial = MAX(peer->serial, serial);
    set_phase(peer, text_equal(event, "exit") ? LIVE_EXITED : status->phase);
    if (text_equal(json_string(json, "reply"), "pause") && watch->pauses_unanswered) {
        watch->pauses_unanswered--;
        if (!watch->pauses_unanswered)
            stop_at(watch, "pause", latest_stop(watch));
    }
    if (text_equal(event, "step") && is_chosen(peer))
        take_steps(watch, json);
    bool changed = status->phase != before.phase || status->stop_at != before.stop_at ||
                   status->armed != before.armed || !text_equal(status->break_on, before.break_on);
    bool idle_time_grew = status->phase == LIVE_IDLE && is_chosen(peer);
    if (!event || changed || idle_time_grew)
        notify(watch, LIVE_CHANGED);
}

static void take_frame(Peer *peer, const cJSON *json) {
    const char *refusal = json_string(json, "error");
    const char *event = json_string(json, "event");
    peer->heard_ms = platform_now_ms();
    if (refusal) {
        error_set(&peer->watch->state.trouble, "%s", refusal);
        notify(peer->watch, LIVE_FAILED);
    } else if (text_equal(event, "sample")) {
        take_sample(peer, json);
    } else if (text_equal(event, "history") && is_chosen(peer)) {
        recall_history_event(&peer->watch->state.run, json);
        notify(peer->watch, LIVE_RECALLED);
    } else if (text_equal(event, "survey") && is_chosen(peer)) {
        take_survey(peer->watch, json);
    } else if (json_get(json, "timing")) {
        live_timing_read(&peer->watch->state.ranks.items[peer->rank].timing,
                         json_get(json, "timing"));
        notify(peer->watch, LIVE_SURVEYED);
    } else if (json_get(json, "status") && status_of_peer(peer)->phase != LIVE_EXITED) {
        take_status(peer, json);
    }
}

static bool take_frames(Peer *peer, Error *error) {
    bool ok = true;
    for (bool more = true; more && !uv_is_closing((uv_handle_t *)peer);) {
        Arena arena = {0};
        Frame frame;
        ok = link_take(&peer->link, &arena, &frame, error);
        more = ok && frame.size;
        if (more)
            take_frame(peer, frame.json);
        arena_free(&arena);
    }
    return ok;
}

static void on_readable(uv_poll_t *poll, int result, int events) {
    (void)events;
    Peer *peer = (Peer *)poll;
    Error ended, nonsense;
    bool open = link_fill(&peer->link, &ended);
    bool sound = take_frames(peer, &nonsense);
    if (uv_is_closing((uv_handle_t *)poll))
        return;
    if (!open || !sound)
        lose(peer, sound ? &ended : &nonsense);
    else if (result < 0)
        uv_poll_start(poll, UV_READABLE, on_readable); /* its last words come before the error */
}

/* Connecting. */

static void connect_all(uv_work_t *work) {
    LiveWatch *watch = work->data;
    const LiveProcess *previous = &watch->previous;
    Link link = {.socket = NONE, .process.model = previous->model, .abandoned = &watch->stopped};
    bool ok = !*previous->address
                  ? live_connect(&link, text_string(&watch->address), &watch->failure)
                  : live_reconnect(&link, previous, &watch->failure);
    if (ok) {
        vec_push(&watch->links, link);
        live_connect_peers(&watch->links);
    }
}

static void adopt_links(LiveWatch *watch) {
    LiveState *state = &watch->state;
    const Links *links = &watch->links;
    bool is_new = !live_is_same_process(&state->process, &links->items[0].process);
    state->process = links->items[0].process;
    if (is_new)
        history_free(&state->history);
    if (is_new || has_history(watch)) /* then it all comes again */
        run_free(&state->run);
    state->trouble = (Error){0};
    vec_reserve(&state->ranks, links->count);
    state->ranks.count = links->count;
    for (int i = 0; i < links->count; i++) {
        Peer *peer = mem_new(Peer);
        *peer = (Peer){.watch = watch, .link = links->items[i], .heard_ms = platform_now_ms()};
        for (int k = 0; k < links->count; k++)
            if (links->items[k].process.rank < peer->link.process.rank)
                peer->rank++;
        state->ranks.items[peer->rank] = peer->link.process;
        uv_poll_init_socket(watch->timer.loop, &peer->poll, peer->link.socket);
        uv_poll_start(&peer->poll, UV_READABLE, on_readable);
        vec_push(&watch->peers, peer);
    }
    vec_free(&watch->links);
    subscribe(watch);
    ask_for_timing(watch);
}

static void on_connected(uv_work_t *work, int result) {
    (void)result;
    LiveWatch *watch = work->data;
    watch->connecting = false;
    if (watch->stopped) {
        free_if_done(watch);
    } else if (watch->links.count) {
        adopt_links(watch);
        notify(watch, LIVE_CONNECTED);
    } else if (!text_equal(watch->state.trouble.text, watch->failure.text)) {
        watch->state.trouble = watch->failure;
        notify(watch, LIVE_FAILED);
    }
}

static void on_tick(uv_timer_t *timer) {
    LiveWatch *watch = (LiveWatch *)timer;
    if (!watch->peers.count && !watch->connecting) {
        watch->previous = watch->state.process;
        watch->connecting = true;
        uv_queue_work(timer->loop, &watch->work, connect_all, on_connected);
    }
    ask_for_timing(watch);
    for (int i = 0; i < watch->peers.count; i++) {
        const Peer *peer = watch->peers.items[i];
        bool overdue = platform_now_ms() > peer->heard_ms + SILENT_MS;
        if (overdue && status_of_peer(peer)->phase < LIVE_SILENT) {
            set_phase(peer, LIVE_SILENT);
            notify(watch, LIVE_CHANGED);
        }
    }
}

LiveWatch *live_watch_start(uv_loop_t *loop, const char *address, LiveCallback *callback,
                            void *context) {
    LiveWatch *watch = mem_new(LiveWatch);
    watch->callback = callback;
    watch->context = context;
    watch->work.data = watch;
    text_add(&watch->address, address);
    live_status_read(&watch->state.process.status, NULL);
    watch->state.process.status.phase = LIVE_CONNECTING;
    uv_timer_init(loop, &watch->timer);
    uv_timer_start(&watch->timer, on_tick, 0, TICK_MS);
    return watch;
}

/* Asking. */

const LiveState *live_watch_state(const LiveWatch *watch) {
    return &watch->state;
}

const LiveProcess *live_watch_faulty(const LiveWatch *watch) {
    const LiveProcess *found = NULL;
    for (int i = 0; i < watch->state.ranks.count; i++) {
        const LiveProcess *rank = &watch->state.ranks.items[i];
        if (rank->status.phase == LIVE_BROKEN)
            return rank;
        if (!found && *rank->status.fault.text)
            found = rank;
    }
    return found;
}

const LiveProcess *live_watch_foremost(const LiveWatch *watch) {
    const LiveProcess *faulty = live_watch_faulty(watch);
    return faulty && faulty->status.phase == LIVE_BROKEN ? faulty : &watch->state.process;
}

bool live_watch_is_paused(const LiveWatch *watch) {
    int64_t stop = latest_stop(watch);
    for (int i = 0; i < watch->peers.count; i++) {
        const LiveStatus *status = status_of_peer(watch->peers.items[i]);
        if (!live_is_held(status->phase) || status->step < stop)
            return false;
    }
    return stop != NONE && !watch->pauses_unanswered;
}
