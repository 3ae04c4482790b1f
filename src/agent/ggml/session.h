/* One viewer's connection, which has a thread of its own. No request writes to the model. */
#pragma once

#include "agent/ggml/bounds.h"
#include "agent/ggml/control.h"
#include "agent/ggml/orders.h"

enum { PROTOCOL = 1 };

typedef struct {
    Pass *pass;
    Picks picks;
} Capture;

/* What a subscriber has been told. */
typedef struct {
    bool is_on, wants_samples, wants_surveys, wants_history;
    Pulse told;
    int64_t history_step; /* NONE until the first history event */
    double told_at, surveyed_at, sample_at;
    Order sample;
    Port sample_port;
} Feed;

typedef struct {
    int socket;
    Viewer viewer;
    bool is_over; /* the viewer has gone, or has been told that the process is ending */
    double sent_at;
    int64_t model_number;
    Model *model;                    /* a reference, once a request has needed it */
    Capture captures[MOST_CAPTURES]; /* the latest first */
    Feed feed;
    char request[MOST_REQUEST_BYTES + 1];
} Session;

typedef struct {
    Output json; /* an object that is open */
    Output data;
} Reply;

/* Talks to the viewer until one of them ends. The caller closes the socket. */
void session_serve(int socket, Viewer viewer);

/* For a connection that is not served. */
void session_refuse(int socket, const char *reason);

/* Has subscribers told that the process is ending, and says whether they all have been. It takes no
 * lock, since a program may exit from a signal's handler. */
bool sessions_end(void);

/* When the agent started, in milliseconds since 1970. Call it before any session. */
void sessions_set_start(int64_t started);

/* For the files of a session. */

/* frames.c. `session_send` closes the object, and frees it; `data` may be NULL. */
void session_send(Session *session, Output *json, const Output *data);
/* NULL if the viewer has gone, with an empty error, or has sent what is no request. */
const char *session_receive(Session *session, double seconds, Error *error);
bool session_poll(const Session *session, short events, int milliseconds);

/* session.c. During a long request: sends events and signs of life. Fails if nobody listens. */
bool session_tick(void *session, Error *error);

/* events.c */
bool events_subscribe(Session *session, const char *request, Error *error);
void events_send(Session *session);
void events_send_plain(Session *session, const char *name);
void events_close(Session *session);
void events_write_history(Output *out, int64_t after, int64_t last);

/* reading.c, and capture.c for the last two. */
typedef bool Handler(Session *session, const char *request, Reply *reply, Error *error);
Handler read_models, read_structure, read_window, read_stats, read_capture, read_record;

/* When the request's `timeout` will have run out. */
bool reading_deadline(const char *request, double *deadline, Error *error);

/* Sleeps a moment. Fails if nobody listens any more. */
bool reading_wait(Session *session, Error *error);

/* Sets `session->model`, waiting for it if it is still being loaded. */
bool reading_find_model(Session *session, double deadline, Error *error);

void capture_free(Capture *capture);
