#include "agent/ggml/control.h"

#include "agent/ggml/bounds.h"
#include "agent/ggml/host.h"
#include "agent/ggml/orders.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t released = PTHREAD_COND_INITIALIZER;

static struct {
    int64_t step, serial;
    double last_at; /* when a step last began or ended */
    double ended_at, seconds;
    int under_way;
    int64_t stop_at;     /* 0 for never */
    bool is_next_unkept; /* an evaluation is under way that keeps nothing for a pause */
    int64_t holds;
    bool is_held, is_broken, is_armed;
    Viewer holders, subscribers;
    Pass *kept;
    Fault fault;
} now;

static Record records[MOST_RECORDS]; /* a ring, by step */

static void wait_while_held(void) {
    while (now.is_held)
        pthread_cond_wait(&released, &lock);
}

Outlook control_begin_step(void) {
    pthread_mutex_lock(&lock);
    wait_while_held();
    Outlook outlook = {now.step + 1, now.stop_at && now.step + 1 >= now.stop_at, now.is_armed};
    now.is_next_unkept = !outlook.will_pause;
    now.under_way++;
    pthread_mutex_unlock(&lock);
    return outlook;
}

static void note_fault(const Fault *fault) {
    pass_release(now.fault.pass);
    now.fault = *fault;
    pass_retain(fault->pass);
    now.is_armed = false;
    if (now.subscribers) {
        now.holders |= now.subscribers;
        now.stop_at = now.step;
        now.is_broken = true;
    }
}

static void hold_if_due(Pass *pass) {
    if (!now.stop_at || now.step < now.stop_at)
        return;
    now.stop_at = now.step;
    now.is_held = true;
    now.holds++;
    pass_release(now.kept);
    now.kept = pass_retain(pass);
}

void control_end_step(Record record, Pass *pass, const Fault *fault) {
    pthread_mutex_lock(&lock);
    wait_while_held();
    now.step++;
    now.under_way--;
    now.is_next_unkept = false;
    now.ended_at = host_now();
    now.last_at = now.ended_at;
    records[now.step % MOST_RECORDS] = record;
    if (record.seconds > 0)
        now.seconds = now.seconds ? 0.8 * now.seconds + 0.2 * record.seconds : record.seconds;
    if (pass) {
        pass->step = now.step;
        pass->seconds = record.seconds;
        pass->is_done = true;
    }
    if (fault)
        note_fault(fault);
    hold_if_due(pass);
    pthread_mutex_unlock(&lock);

    if (fault) { /* outside the lock, since a terminal may be slow */
        char text[512];
        fault_describe(fault, text, sizeof text);
        host_say("%s", text);
    }
    pthread_mutex_lock(&lock);
    wait_while_held();
    pthread_mutex_unlock(&lock);
}

static bool is_running(void) {
    bool is_recent = now.last_at && host_now() - now.last_at < 1;
    return !now.is_held && (now.under_way || is_recent);
}

Pulse control_pulse(void) {
    pthread_mutex_lock(&lock);
    Pulse pulse = {now.step, now.is_held ? now.holds : 0, is_running()};
    pthread_mutex_unlock(&lock);
    return pulse;
}

static const char *state_name(void) {
    if (now.is_held)
        return now.is_broken ? "broken" : "paused";
    return is_running() ? "running" : "idle";
}

static void write_kept(Output *out) {
    if (!now.kept || !now.kept->kept_outputs) {
        out_null(out, "kept");
        return;
    }
    out_object(out, "kept");
    out_int(out, "inputs", now.kept->kept_inputs);
    out_int(out, "outputs", now.kept->kept_outputs);
    out_int(out, "left_out", now.kept->left_out);
    out_end_object(out);
}

int64_t control_write_status(Output *out) {
    bool is_capturing = orders_are_waiting();
    pthread_mutex_lock(&lock);
    if (!now.ended_at)
        now.ended_at = host_now();
    out_object(out, "status");
    out_int(out, "serial", ++now.serial);
    out_text(out, "state", state_name());
    out_int(out, "step", now.step);
    out_text(out, "counts", "calls");
    if (now.seconds)
        out_float(out, "seconds", (float)now.seconds);
    else
        out_null(out, "seconds");
    out_float(out, "quiet", (float)(host_now() - now.ended_at));
    out_null(out, "place");
    if (now.stop_at)
        out_int(out, "stop_at", now.stop_at);
    else
        out_null(out, "stop_at");
    out_bool(out, "capturing", is_capturing);
    write_kept(out);
    out_bool(out, "armed", now.is_armed);
    fault_write(out, "fault", &now.fault);
    out_end_object(out);
    int64_t step = now.step;
    pthread_mutex_unlock(&lock);
    return step;
}

bool control_record(int64_t step, Record *record) {
    pthread_mutex_lock(&lock);
    bool is_kept = step > 0 && step <= now.step && step > now.step - MOST_RECORDS;
    if (is_kept)
        *record = records[step % MOST_RECORDS];
    pthread_mutex_unlock(&lock);
    return is_kept;
}

void control_subscribe(Viewer viewer) {
    pthread_mutex_lock(&lock);
    now.subscribers |= viewer;
    pthread_mutex_unlock(&lock);
}

static void stop_at(int64_t step) {
    now.stop_at = step;
    if (!now.is_held || (step && step <= now.step))
        return;
    now.is_held = false;
    now.is_broken = false;
    now.last_at = host_now();
    pass_release(now.kept);
    now.kept = NULL;
    pthread_cond_broadcast(&released);
}

static int64_t soonest(void) {
    return now.is_held ? now.step : now.step + 1;
}

void control_pause(Viewer viewer, int64_t at) {
    pthread_mutex_lock(&lock);
    now.holders |= viewer;
    bool waits_to_keep = !at && !now.is_held && now.is_next_unkept && now.stop_at != soonest();
    stop_at(waits_to_keep ? soonest() + 1 : MAX(at, soonest()));
    pthread_mutex_unlock(&lock);
}

bool control_step(int64_t at, Error *error) {
    pthread_mutex_lock(&lock);
    bool is_paused = now.holders;
    if (is_paused)
        stop_at(MAX(at, soonest()));
    pthread_mutex_unlock(&lock);
    return is_paused || fail(error, "the process is not paused");
}

void control_resume(void) {
    pthread_mutex_lock(&lock);
    now.holders = 0;
    stop_at(0);
    pthread_mutex_unlock(&lock);
}

void control_arm(bool on) {
    pthread_mutex_lock(&lock);
    now.is_armed = on;
    pthread_mutex_unlock(&lock);
}

void control_leave(Viewer viewer) {
    pthread_mutex_lock(&lock);
    now.subscribers &= ~viewer;
    now.holders &= ~viewer;
    if (!now.holders)
        stop_at(0);
    pthread_mutex_unlock(&lock);
}

Pass *control_kept(void) {
    pthread_mutex_lock(&lock);
    Pass *kept = pass_retain(now.kept);
    pthread_mutex_unlock(&lock);
    return kept;
}

Fault control_fault(void) {
    pthread_mutex_lock(&lock);
    Fault fault = now.fault;
    pass_retain(fault.pass);
    pthread_mutex_unlock(&lock);
    return fault;
}
