/* The fuzz target `requests`. Each line of the input is sent to the agent as a request, while the
 * mock generates. The linker sends the mock's calls here, in place of the agent's hooks. */
#include "agent/ggml/evaluation.h"
#include "agent/ggml/request.h"
#include "agent/ggml/session.h"
#include "tests/ggml/mock.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MOST_REQUESTS = 16, QUIET_MS = 8 };

typedef struct {
    const char *data;
    size_t size;
} Input; /* as in tests/fuzz/targets.h, whose other names the agent has too */

__typeof__(gguf_init_from_file) __real_gguf_init_from_file;
__typeof__(ggml_backend_buffer_set_usage) __real_ggml_backend_buffer_set_usage;
Compute __real_ggml_backend_sched_graph_compute_async;

Gguf *__wrap_gguf_init_from_file(const char *path, GgufOptions options) {
    Gguf *header = __real_gguf_init_from_file(path, options);
    models_read_header(path, header, *options.context);
    return header;
}

void __wrap_ggml_backend_buffer_set_usage(GgmlBuffer *buffer, int usage) {
    __real_ggml_backend_buffer_set_usage(buffer, usage);
    models_add_buffer(buffer);
}

int __wrap_ggml_backend_sched_graph_compute_async(GgmlScheduler *scheduler, GgmlGraph *graph) {
    return evaluation_run(scheduler, graph, __real_ggml_backend_sched_graph_compute_async, false);
}

static MockLlama *llama;
static atomic_bool is_over;

static void *generate(void *unused) {
    for (int32_t i = 0; !is_over; i = (i + 1) % 4) {
        int32_t tokens[] = {1, 2, 3}, positions[] = {i ? 11 + i : 0, 1, 2};
        mock_decode(llama, tokens, positions, i ? 1 : 3, 1);
        usleep(300);
    }
    return unused;
}

static void *serve(void *socket) {
    session_serve(*(int *)socket, 1);
    close(*(int *)socket);
    return NULL;
}

static void add_frame(Output *out, const char *json, size_t size) {
    out_append(out, (uint32_t[]){size, 0}, 8);
    out_append(out, json, size);
}

static void send_requests(int socket, Input input) {
    static const char hello[] = "{\"op\":\"hello\",\"protocol\":1}";
    Output out = {0};
    add_frame(&out, hello, strlen(hello));
    for (int i = 0; i < MOST_REQUESTS && input.size; i++) {
        const char *end = memchr(input.data, '\n', input.size);
        size_t size = end ? (size_t)(end - input.data) : input.size;
        add_frame(&out, input.data, size);
        size = MIN(size + 1, input.size);
        input = (Input){input.data + size, input.size - size};
    }
    send(socket, out.data, out.length, MSG_NOSIGNAL | MSG_DONTWAIT);
    shutdown(socket, SHUT_WR);
    out_free(&out);
}

/* From a block of its own size, in which a read past the end is seen. */
static bool begins_with_request(Input input) {
    char *line = strndup(input.data, input.size);
    if (!line)
        abort();
    line[strcspn(line, "\n")] = '\0';
    bool is_request = request_get(request_parse(line, strlen(line)), "op");
    free(line);
    return is_request;
}

#define FILL(prefix, name, ...) ggml.name = prefix##name;

__attribute__((visibility("default"))) void fuzz_requests(const char *folder, Input input) {
    (void)folder;
    if (!input.size || !begins_with_request(input))
        return;
    if (!llama) {
        GGML_FUNCTIONS(FILL)
        llama = mock_load("/dev/zero", false);
    }
    int sockets[2];
    pthread_t server, program;
    is_over = false;
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) != 0)
        abort();
    send_requests(sockets[0], input);
    if (pthread_create(&program, NULL, generate, NULL) ||
        pthread_create(&server, NULL, serve, &sockets[1]))
        abort();
    static char replies[1 << 16];
    for (int i = 0; i < 200 && poll(&(struct pollfd){sockets[0], POLLIN, 0}, 1, QUIET_MS) > 0; i++)
        if (read(sockets[0], replies, sizeof replies) <= 0)
            break;
    close(sockets[0]);
    is_over = true;
    pthread_join(server, NULL);
    pthread_join(program, NULL);
    control_arm(false);
}
