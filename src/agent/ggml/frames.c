#include "agent/ggml/host.h"
#include "agent/ggml/request.h"
#include "agent/ggml/session.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

enum { FRAME_SECONDS = 10 };

bool session_poll(const Session *session, short events, int milliseconds) {
    return poll(&(struct pollfd){session->socket, events, 0}, 1, milliseconds) > 0;
}

/* After a call that moved nothing: whether to try it again. */
static bool may_retry(const Session *session, ssize_t result, short events, double deadline) {
    if (result == 0 || (errno != EAGAIN && errno != EINTR))
        return false;
    double left = deadline - host_now();
    if (left > 0)
        session_poll(session, events, (int)(left * 1000) + 1);
    return left > 0;
}

static void send_all(Session *session, const char *bytes, size_t size, double deadline) {
    while (size && !session->is_over) {
        ssize_t sent = send(session->socket, bytes, size, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent > 0) {
            bytes += sent;
            size -= sent;
        } else {
            session->is_over = !may_retry(session, sent, POLLOUT, deadline);
        }
    }
}

void session_send(Session *session, Output *json, const Output *data) {
    static const char too_large[] =
        "{\"error\":\"the process has no memory to spare for the reply\"}";
    out_end_object(json);
    bool is_whole = !json->failed && !(data && data->failed);
    uint32_t sizes[] = {is_whole ? json->length : strlen(too_large),
                        is_whole && data ? data->length : 0};
    double deadline = host_now() + FRAME_SECONDS;
    send_all(session, (const char *)sizes, sizeof sizes, deadline);
    send_all(session, is_whole ? json->data : too_large, sizes[0], deadline);
    if (data)
        send_all(session, data->data, sizes[1], deadline);
    session->sent_at = host_now();
    out_free(json);
}

static bool receive_all(Session *session, char *bytes, size_t size, double deadline) {
    while (size) {
        ssize_t got = recv(session->socket, bytes, size, MSG_DONTWAIT);
        if (got > 0) {
            bytes += got;
            size -= got;
        } else if (!may_retry(session, got, POLLIN, deadline)) {
            session->is_over = true;
            return false;
        }
    }
    return true;
}

const char *session_receive(Session *session, double seconds, Error *error) {
    double deadline = host_now() + (seconds ? seconds : FRAME_SECONDS);
    uint32_t sizes[2];
    *error->text = '\0';
    if (!receive_all(session, (char *)sizes, sizeof sizes, deadline))
        return NULL;
    if (sizes[0] > MOST_REQUEST_BYTES || sizes[1])
        return fail_null(error, "a request has at most %d bytes of JSON, and no data",
                         MOST_REQUEST_BYTES);
    if (!receive_all(session, session->request, sizes[0], deadline))
        return NULL;
    session->request[sizes[0]] = '\0';
    const char *request = request_parse(session->request, sizes[0]);
    return request ? request : fail_null(error, "a request must be a JSON object");
}
