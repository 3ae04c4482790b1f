#include "agent/ggml/session.h"

#include "agent/ggml/host.h"
#include "agent/ggml/request.h"

#include <poll.h>
#include <unistd.h>

enum { HELLO_SECONDS = 5, EVENT_MS = 20 };
#define TICK_SECONDS 0.5

static int64_t started;
static atomic_bool is_ending;
static _Atomic Viewer untold; /* subscribers, until they have had the exit event */

void sessions_set_start(int64_t milliseconds) {
    started = milliseconds;
}

bool sessions_end(void) {
    is_ending = true;
    return !untold;
}

static void send_news(Session *session) {
    if (!session->feed.is_on || session->is_over)
        return;
    bool is_last = is_ending;
    events_send(session);
    if (is_last) {
        events_send_plain(session, "exit");
        session->is_over = true;
    }
}

bool session_tick(void *data, Error *error) {
    Session *session = data;
    if (host_now() - session->sent_at >= TICK_SECONDS) {
        send_news(session);
        Output json = {0};
        out_object(&json, NULL);
        out_bool(&json, "waiting", true);
        session_send(session, &json, NULL);
    }
    return !session->is_over || fail(error, "the viewer has gone");
}

bool reading_wait(Session *session, Error *error) {
    enum { NAP_MS = 2 };
    if (session_poll(session, 0, NAP_MS)) /* which wakes only if the viewer hangs up */
        session->is_over = true;
    if (host_now() - session->feed.told_at >= EVENT_MS * 1e-3)
        send_news(session);
    return session_tick(session, error);
}

/* The requests whose reply is the status. */
static bool control(Session *session, const char *op, const char *request, Error *error) {
    int64_t at = 0;
    bool on = false;
    if (strcmp(op, "subscribe") == 0) {
        if (!events_subscribe(session, request, error))
            return false;
        untold |= session->viewer;
    } else if (strcmp(op, "pause") == 0) {
        if (!request_int(request, "at", &at, error))
            return false;
        control_pause(session->viewer, at);
    } else if (strcmp(op, "step") == 0) {
        return request_has(request, "at", error) && request_int(request, "at", &at, error) &&
               control_step(at, error);
    } else if (strcmp(op, "resume") == 0) {
        control_resume();
    } else if (strcmp(op, "arm") == 0) {
        if (!request_has(request, "on", error) || !request_bool(request, "on", &on, error))
            return false;
        control_arm(on);
    } else if (strcmp(op, "status") != 0) {
        return fail(error, "unknown request '%s' for the agent in ggml", op);
    }
    return true;
}

static bool read_history(Session *session, const char *request, Reply *reply, Error *error) {
    (void)session, (void)request, (void)error;
    events_write_history(&reply->json, 0, control_pulse().step);
    return true;
}

static const struct {
    const char *op;
    Handler *handler;
} reads[] = {
    {"models", read_models},   {"structure", read_structure}, {"window", read_window},
    {"stats", read_stats},     {"capture", read_capture},     {"record", read_record},
    {"history", read_history},
};

static bool dispatch(Session *session, const char *request, Reply *reply, Error *error) {
    char op[100];
    if (!request_to_text(request_get(request, "op"), op, sizeof op))
        return fail(error, "the request needs 'op', as a short string");
    for (int i = 0; i < COUNT_OF(reads); i++)
        if (strcmp(op, reads[i].op) == 0)
            return reads[i].handler(session, request, reply, error);
    if (!control(session, op, request, error))
        return false;
    out_text(&reply->json, "reply", op);
    control_write_status(&reply->json);
    return true;
}

/* `is_last`: the connection closes after it. */
static void send_error(Session *session, const char *text, bool is_last) {
    Output json = {0};
    out_object(&json, NULL);
    out_text(&json, "error", text);
    if (is_last)
        out_int(&json, "protocol", PROTOCOL);
    session_send(session, &json, NULL);
    session->is_over |= is_last;
}

static bool greet(Session *session, const char *request, Reply *reply, Error *error) {
    char op[8], command[1000];
    int64_t protocol = 0;
    if (!request_to_text(request_get(request, "op"), op, sizeof op) || strcmp(op, "hello") != 0)
        return fail(error, "the first request must be hello");
    if (!request_to_int(request_get(request, "protocol"), &protocol) || protocol != PROTOCOL)
        return fail(error, "the agent speaks protocol %d; use one release on both sides", PROTOCOL);
    if (!request_int(request, "model", &session->model_number, error))
        return false;
    Output *out = &reply->json;
    out_int(out, "protocol", PROTOCOL);
    out_list(out, "offers");
    out_text(out, NULL, "history");
    out_text(out, NULL, "ports");
    out_end_list(out);
    host_command(command, sizeof command);
    out_object(out, "process");
    out_int(out, "pid", getpid());
    out_int(out, "started", started);
    out_int(out, "parent", getppid());
    out_text(out, "command", command);
    out_text(out, "runtime", "ggml");
    out_null(out, "job");
    out_int(out, "rank", 0);
    out_int(out, "world", 1);
    out_end_object(out);
    control_write_status(out);
    return true;
}

static void answer_next(Session *session, bool is_first) {
    Error error;
    const char *request = session_receive(session, is_first ? HELLO_SECONDS : 0, &error);
    if (!request) {
        send_error(session, error.text, true);
        return;
    }
    session->sent_at = host_now();
    Reply reply = {0};
    out_object(&reply.json, NULL);
    Handler *handler = is_first ? greet : dispatch;
    if (handler(session, request, &reply, &error))
        session_send(session, &reply.json, &reply.data);
    else
        send_error(session, error.text, is_first);
    out_free(&reply.json);
    out_free(&reply.data);
}

void session_serve(int socket, Viewer viewer) {
    Session *session = calloc(1, sizeof *session);
    if (!session)
        return;
    session->socket = socket;
    session->viewer = viewer;
    answer_next(session, true);
    while (!session->is_over) {
        if (session_poll(session, POLLIN, session->feed.is_on ? EVENT_MS : -1))
            answer_next(session, false);
        send_news(session);
    }
    control_leave(viewer);
    events_close(session);
    for (int i = 0; i < MOST_CAPTURES; i++)
        capture_free(&session->captures[i]);
    model_release(session->model);
    free(session);
    untold &= ~viewer;
}

void session_refuse(int socket, const char *reason) {
    Session *session = calloc(1, sizeof *session);
    if (!session)
        return;
    session->socket = socket;
    send_error(session, reason, true);
    free(session);
}
