#include "live/link.h"

#include "base/platform.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>
#include <uv.h>

enum { SILENCE_MS = 15000, SLICE_MS = 50 };

/* A batch job often inherits the variable from another machine, or from another user. */
static bool is_usable(const char *runtime) {
    struct stat status;
    if (!runtime || *runtime != '/' || stat(runtime, &status) != 0)
        return false;
    bool is_own_folder = S_ISDIR(status.st_mode) && status.st_uid == geteuid();
    return is_own_folder && access(runtime, W_OK | X_OK) == 0;
}

bool link_folder(Text *folder, Error *error) {
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    const char *temporary = getenv("TMPDIR");
    if (is_usable(runtime))
        text_addf(folder, "%s/tenscope", runtime);
    else
        text_addf(folder, "%s/tenscope-%u", temporary && *temporary ? temporary : "/tmp",
                  (unsigned)geteuid());
    struct stat status;
    if (lstat(folder->data, &status) != 0)
        return true;
    bool is_private = status.st_uid == geteuid() && !(status.st_mode & 077);
    if (S_ISDIR(status.st_mode) && is_private)
        return true;
    return fail(error, "%s must be a folder of yours that no one else can enter", folder->data);
}

void link_close(Link *link) {
    if (link->socket != NONE)
        close(link->socket);
    link->socket = NONE;
    text_free(&link->input);
}

static bool wait_until(Link *link, short events, int64_t deadline, Error *error) {
    do {
        if (link->abandoned && *link->abandoned)
            return fail_as(error, ERROR_CANCELLED, "interrupted");
        if (!progress_step(link->progress, 0, error))
            return false;
        if (poll(&(struct pollfd){link->socket, events, 0}, 1, SLICE_MS) > 0)
            return true;
    } while (platform_now_ms() < deadline);
    link->process.status.phase = LIVE_SILENT;
    return fail(error, "the process is not answering; it may be stopped or frozen");
}

/* Returns 0, or an errno. */
static int connect_to(Link *link, const struct sockaddr *to, socklen_t size, int64_t deadline) {
    link->socket = platform_socket(to->sa_family);
    bool connected = link->socket != NONE && connect(link->socket, to, size) == 0;
    int cause = connected ? 0 : errno;
    if (cause == EINPROGRESS && wait_until(link, POLLOUT, deadline, &(Error){0}))
        getsockopt(link->socket, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    if (cause)
        link_close(link);
    return cause == EINPROGRESS ? ETIMEDOUT : cause;
}

static bool connect_unix(Link *link, const char *path, Error *error) {
    struct sockaddr_un to = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof to.sun_path)
        return fail(error, "a socket's path must be shorter than %zu bytes", sizeof to.sun_path);
    memcpy(to.sun_path, path, strlen(path));
    int cause = connect_to(link, (struct sockaddr *)&to, sizeof to, 0);
    if (cause == EAGAIN)
        link->process.status.phase = LIVE_SILENT;
    else if (cause == ENOENT || cause == ECONNREFUSED)
        link->process.status.phase = LIVE_EXITED;
    if (cause == ENOENT)
        return fail(error, "no such process is being watched; see tenscope ps");
    if (cause == ECONNREFUSED)
        return fail(error, "the process has ended: nothing listens at %s", path);
    return !cause || fail(error, "%s", uv_strerror(-cause));
}

static bool connect_tcp(Link *link, const char *address, int64_t deadline, Error *error) {
    char host[LIVE_NAME_BYTES];
    const char *port = text_after_last(address, ':');
    const char *start = address;
    int length = (int)(port - 1 - address);
    if (*address == '[') { /* as in [::1]:7000 */
        start++;
        length -= 2;
    }
    snprintf(host, sizeof host, "%.*s", MAX(length, 0), start);
    struct addrinfo *found;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int cause = getaddrinfo(*host ? host : "127.0.0.1", port, &hints, &found);
    if (cause)
        return fail(error, "%s", gai_strerror(cause));
    for (const struct addrinfo *one = found; one && link->socket == NONE; one = one->ai_next)
        cause = connect_to(link, one->ai_addr, one->ai_addrlen, deadline);
    freeaddrinfo(found);
    if (link->socket == NONE)
        return fail(error, "%s", uv_strerror(-cause));
    setsockopt(link->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return true;
}

static bool is_tcp(const char *address) {
    return strchr(address, ':') && !strchr(address, '/');
}

static bool connect_any(Link *link, const char *address, int64_t deadline, Error *error) {
    if (is_tcp(address))
        return connect_tcp(link, address, deadline, error);
    if (!text_to_int(address, &(int64_t){0}))
        return connect_unix(link, address, error);
    Text path = {0};
    bool ok = link_folder(&path, error);
    text_addf(&path, "/%s.sock", address);
    ok = ok && connect_unix(link, path.data, error);
    text_free(&path);
    return ok;
}

bool link_fill(Link *link, Error *error) {
    char block[64 << 10];
    ssize_t size = recv(link->socket, block, sizeof block, 0);
    if (size > 0) {
        text_append(&link->input, block, size);
        return true;
    }
    bool nothing_yet = size < 0 && (errno == EAGAIN || errno == EINTR);
    return nothing_yet || fail(error, "the process has ended, or closed the connection");
}

bool link_take(Link *link, Arena *arena, Frame *frame, Error *error) {
    Text *input = &link->input;
    if (!frame_parse(input->data, input->length, arena, frame, error))
        return false;
    if (frame->size) {
        memmove(input->data, input->data + frame->size, input->length - frame->size);
        text_truncate(input, input->length - frame->size);
    }
    return true;
}

static void free_arena(void *arena) {
    arena_free(arena);
}

/* The next frame that is more than a sign of life. Whatever arrives buys more time, unless
 * `patience` is 0. */
static bool await_reply(Link *link, int64_t deadline, int patience, Arena *arena, Frame *reply,
                        Error *error) {
    if (link->socket == NONE)
        return fail(error, "the connection is closed");
    Arena *own = arena_new(arena, Arena); /* so that signs of life do not pile up */
    arena_defer(arena, free_arena, own);
    while (link_take(link, own, reply, error)) {
        if (reply->size && !json_get(reply->json, "waiting"))
            return true;
        if (reply->size) {
            arena_free(own);
            *reply = (Frame){0};
            continue;
        }
        if (!wait_until(link, POLLIN, deadline, error) || !link_fill(link, error))
            return false;
        if (patience)
            deadline = platform_now_ms() + patience;
        else if (platform_now_ms() >= deadline + SLICE_MS)
            return fail(error, "it says no hello");
    }
    return false;
}

/* A refusal leaves the link open; any other failure closes it. */
static bool receive_by(Link *link, int64_t deadline, int patience, Arena *arena, Frame *reply,
                       Error *error) {
    if (!await_reply(link, deadline, patience, arena, reply, error)) {
        link_close(link);
        return false;
    }
    const char *refusal = json_string(reply->json, "error");
    return !refusal || fail(error, "%s", refusal);
}

bool link_receive(Link *link, Arena *arena, Frame *reply, Error *error) {
    return receive_by(link, platform_now_ms() + SILENCE_MS, SILENCE_MS, arena, reply, error);
}

/* A request is small, and one is out at a time: a socket that cannot take it whole is dead. */
bool link_send(Link *link, cJSON *request, Error *error) {
    Text bytes = {0};
    frame_append(&bytes, request);
    bool sent = link->socket != NONE &&
                send(link->socket, bytes.data, bytes.length, MSG_NOSIGNAL) == (ssize_t)bytes.length;
    text_free(&bytes);
    return sent || fail(error, "the process has ended, or closed the connection");
}

static bool greet(Link *link, int64_t deadline, Arena *arena, Error *error) {
    cJSON *hello = frame_request("hello");
    json_add_int(hello, "protocol", LIVE_PROTOCOL);
    json_add_int(hello, "model", link->process.model);
    if (is_tcp(link->process.address))
        json_add_text(hello, "token", getenv("TENSCOPE_TOKEN"));
    link_send(link, hello, error); /* an agent that has hung up has said why */
    Frame reply = {0};
    bool ok = receive_by(link, deadline, 0, arena, &reply, error);
    int64_t protocol = json_int(reply.json, "protocol", ok ? 0 : LIVE_PROTOCOL);
    if (protocol != LIVE_PROTOCOL)
        return fail(error,
                    "the agent speaks protocol %lld and this tenscope %d; use one release of "
                    "tenscope on both sides",
                    (long long)protocol, LIVE_PROTOCOL);
    if (ok) {
        live_process_read(&link->process, json_get(reply.json, "process"));
        live_offers_read(&link->process, json_get(reply.json, "offers"));
        live_status_read(&link->process.status, json_get(reply.json, "status"));
    }
    return ok;
}

bool link_open(Link *link, const char *address, int timeout_ms, Error *error) {
    LiveProcess process = {.world = 1, .model = link->process.model};
    if (strlen(address) >= sizeof process.address)
        return fail(error, "the address is too long");
    memcpy(process.address, address, strlen(address));
    live_status_read(&process.status, NULL);
    process.status.phase = LIVE_LOST;
    link->process = process;
    int64_t deadline = platform_now_ms() + timeout_ms;
    Arena arena = {0};
    bool ok =
        connect_any(link, process.address, deadline, error) && greet(link, deadline, &arena, error);
    arena_free(&arena);
    if (!ok)
        link_close(link);
    return ok;
}

bool link_reopen(Link *link, Error *error) {
    LiveProcess before = link->process;
    bool ok = link_open(link, before.address, LINK_HELLO_MS, error);
    if (ok && !live_is_same_process(&link->process, &before))
        ok = fail(error, "the process has ended");
    if (!ok) {
        link_close(link);
        link->process = before;
    }
    return ok;
}
