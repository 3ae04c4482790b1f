/* A subscriber's own thread looks for news, so the program never waits for a viewer. */
#include "agent/ggml/host.h"
#include "agent/ggml/request.h"
#include "agent/ggml/session.h"

enum { MOST_EARLIER = 1023, STEPS_PER_SAMPLE = 50 };

static void write_scalars(Output *out, const Record *record) {
    if (!record->tokens)
        return;
    out_int(out, "tokens", record->tokens);
    if (record->tokens_per_second > 0)
        out_float(out,
                  record->kind == STAGE_DECODE ? "tokens_per_second" : "prompt_tokens_per_second",
                  record->tokens_per_second);
}

static void write_break(Output *out, int64_t after, int64_t last) {
    Fault fault = control_fault();
    if (fault.pass && fault.pass->step > after && fault.pass->step <= last) {
        char text[512];
        fault_describe(&fault, text, sizeof text);
        out_object(out, NULL);
        out_int(out, "step", fault.pass->step);
        out_text(out, "kind", "break");
        out_text(out, "text", text);
        out_end_object(out);
    }
    pass_release(fault.pass);
}

void events_write_history(Output *out, int64_t after, int64_t last) {
    out_list(out, "steps");
    for (int64_t step = MAX(after, last - MOST_RECORDS) + 1; step <= last; step++) {
        Record record;
        if (!control_record(step, &record))
            continue;
        out_object(out, NULL);
        out_int(out, "step", step);
        write_scalars(out, &record);
        if (record.seconds > 0)
            out_float(out, "seconds", record.seconds);
        out_end_object(out);
    }
    out_end_list(out);
    out_list(out, "events");
    write_break(out, after, last);
    out_end_list(out);
}

static Output begin_event(const char *name) {
    Output out = {0};
    out_object(&out, NULL);
    out_text(&out, "event", name);
    return out;
}

void events_send_plain(Session *session, const char *name) {
    Output out = begin_event(name);
    control_write_status(&out);
    session_send(session, &out, NULL);
    session->feed.told_at = host_now();
}

static void send_history(Session *session, int64_t last) {
    Feed *feed = &session->feed;
    if (!feed->wants_history || feed->history_step == last)
        return;
    Output out = begin_event("history");
    events_write_history(&out, MAX(feed->history_step, 0), last);
    feed->history_step = last;
    session_send(session, &out, NULL);
}

static void write_step_scalars(Output *out, int64_t step) {
    Record record = {0};
    control_record(step, &record);
    out_object(out, "scalars");
    write_scalars(out, &record);
    out_end_object(out);
}

/* The status is taken first, and the event is about the step that it names. */
static void send_steps(Session *session) {
    Output out = begin_event("step");
    int64_t last = control_write_status(&out);
    int64_t first = MAX(session->feed.told.step + 1, last - MOST_EARLIER);
    write_step_scalars(&out, last);
    out_list(&out, "earlier");
    for (int64_t step = first; step < last; step++) {
        out_object(&out, NULL);
        out_int(&out, "step", step);
        write_step_scalars(&out, step);
        out_end_object(&out);
    }
    out_end_list(&out);
    send_history(session, last);
    session_send(session, &out, NULL);
    session->feed.told.step = last;
    session->feed.told_at = host_now();
}

static void send_survey(Session *session) {
    Output out = begin_event("survey");
    Model *model = models_numbered(session->model_number);
    if (model) {
        models_lock();
        out_int(&out, "revision", model->revision);
        models_unlock();
    }
    model_release(model);
    int64_t resident = host_resident_bytes();
    out_object(&out, "memory");
    if (resident != NONE)
        out_int(&out, "cpu", resident);
    out_end_object(&out);
    session_send(session, &out, NULL);
    session->feed.surveyed_at = host_now();
}

static void write_sample_row(Output *out, const Pass *pass, const char *path, int node) {
    Moments moments = {0};
    const Copy *copy = &pass->copies[node];
    Values values = {.form = pass->graph->nodes.items[node].form, .bytes = copy->bytes};
    if (copy->moments)
        moments = *copy->moments;
    else if (copy->bytes)
        values_measure(&values, &moments, &(Error){0});
    if (!moments.count)
        return;
    out_list(out, NULL);
    out_text(out, NULL, path);
    for (int i = 0; i < 3; i++) /* nothing is trained */
        out_null(out, NULL);
    if (moments.nan || moments.inf)
        out_text(out, NULL, moments.nan ? "NaN" : "Infinity");
    else
        out_real(out, NULL, moments.squares / moments.count);
    out_end_list(out);
}

static void send_sample(Session *session, const Pass *pass) {
    const Graph *graph = pass->graph;
    Output out = begin_event("sample");
    out_int(&out, "step", pass->step);
    out_bool(&out, "sharded", false);
    out_list(&out, "modules");
    write_sample_row(&out, pass, "", graph->output);
    for (const Module *one = graph->modules.items; one < vec_end(&graph->modules); one++)
        write_sample_row(&out, pass, one->path, one->output);
    out_end_list(&out);
    session_send(session, &out, NULL);
}

static void withdraw_sample(Feed *feed) {
    orders_withdraw(&feed->sample);
    model_release(feed->sample.model);
    feed->sample.model = NULL;
}

static void post_sample(Session *session) {
    Feed *feed = &session->feed;
    feed->sample_port = (Port){.stem = "*"};
    feed->sample = (Order){.model = models_numbered(session->model_number),
                           .ports = &feed->sample_port,
                           .port_count = 1,
                           .want = WANT_STATISTICS,
                           .is_sample = true};
    if (feed->sample.model)
        orders_post(&feed->sample);
}

static void tend_samples(Session *session) {
    Feed *feed = &session->feed;
    const Pass *pass = order_result(&feed->sample);
    if (pass) {
        send_sample(session, pass);
        feed->sample_at = host_now() + CLAMP(STEPS_PER_SAMPLE * pass->seconds, 1, 10);
    }
    if (pass || (feed->sample.model && model_is_freed(feed->sample.model)))
        withdraw_sample(feed);
    if (!feed->sample.model && host_now() >= feed->sample_at)
        post_sample(session);
}

void events_send(Session *session) {
    Feed *feed = &session->feed;
    Pulse pulse = control_pulse();
    if (feed->history_step == NONE)
        send_history(session, pulse.step);
    if (feed->told.hold && feed->told.hold != pulse.hold)
        events_send_plain(session, "resumed");
    if (pulse.step > feed->told.step)
        send_steps(session);
    if (pulse.hold && feed->told.hold != pulse.hold)
        events_send_plain(session, "paused");
    feed->told.hold = pulse.hold;
    if (host_now() - feed->told_at >= 1)
        events_send_plain(session, "heartbeat");
    if (feed->wants_surveys && host_now() - feed->surveyed_at >= 1)
        send_survey(session);
    if (feed->wants_samples)
        tend_samples(session);
}

bool events_subscribe(Session *session, const char *request, Error *error) {
    bool samples = false, surveys = false, history = false;
    if (!request_bool(request, "samples", &samples, error) ||
        !request_bool(request, "surveys", &surveys, error) ||
        !request_bool(request, "history", &history, error))
        return false;
    Feed *feed = &session->feed;
    if (!feed->is_on) {
        feed->is_on = true;
        feed->told = control_pulse();
        feed->told_at = host_now();
        feed->history_step = NONE;
        control_subscribe(session->viewer);
    }
    feed->wants_samples = samples;
    feed->wants_surveys = surveys;
    feed->wants_history = history;
    if (samples)
        tend_samples(session);
    else
        withdraw_sample(feed);
    return true;
}

void events_close(Session *session) {
    withdraw_sample(&session->feed);
}
