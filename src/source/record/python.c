#include "source/record/python.h"

#include "base/platform.h"
#include "base/progress.h"
#include "io/embedded.h"
#include "io/path.h"

#include <signal.h>
#include <unistd.h>
#include <uv.h>

#define LAUNCHER "tenscope/launch.py"

enum { TICK_MS = 20, MOST_COMPLAINT = 1 << 16 };
enum { REQUESTS, REPLIES, COMPLAINTS, PIPES };

/* Finding it. */

static char *variable(Arena *arena, const char *name) {
    const char *value = getenv(name);
    return arena_string(arena, value ? value : "");
}

static bool is_the_models(const Model *model, Arena *arena, const char *folder) {
    const char *previous = NULL;
    for (int i = 0; i < model->files.count; i++) {
        const char *own = path_folder(arena, model->files.items[i].path);
        if (text_equal(own, previous))
            continue;
        previous = own;
        if (text_equal(platform_real_path(arena, own), folder))
            return true;
    }
    return text_equal(platform_real_path(arena, model->source), folder);
}

/* Python imports from these folders as it starts, before the agent could take any away. */
static const char *search_path(const Model *model, Arena *arena) {
    const char *here = platform_real_path(arena, ".");
    const char *kept = "";
    for (char *rest = variable(arena, "PYTHONPATH"); rest;) {
        const char *folder = platform_real_path(arena, strsep(&rest, ":"));
        if (*folder == '/' && !text_equal(folder, here) && !is_the_models(model, arena, folder))
            kept = arena_printf(arena, "%s%s%s", kept, *kept ? ":" : "", folder);
    }
    return kept;
}

bool python_find(const Model *model, Arena *arena, Python *python, Error *error) {
    const char *named = variable(arena, "TENSCOPE_PYTHON");
    *python = (Python){.program = platform_find_program(arena, *named ? named : "python3",
                                                        SEARCH_ABSOLUTE_FOLDERS),
                       .module = "tenscope.pytorch.dry",
                       .search_path = search_path(model, arena)};
    if (python->program)
        return true;
    if (*named)
        return fail(error,
                    "TENSCOPE_PYTHON names %s, which is no program; install Python with torch and "
                    "transformers, timm or diffusers, and name that",
                    named);
    return fail(error, "recording needs Python: install python3 with torch and transformers, timm "
                       "or diffusers, or set TENSCOPE_PYTHON to one");
}

void python_add_identity(Text *text, const Python *python) {
    static const char *const variables[] = {
        "HOME",        "PYTHONHOME",   "PYTHONUSERBASE", "PYTHONNOUSERSITE",
        "VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_VERSION",  "TIMM_FUSED_ATTN",
    };
    text_addf(text, "%s\n%s\n", python->program, python->search_path);
    for (int i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        text_addf(text, "%s\n", value ? value : "");
    }
    for (const Embedded *file = embedded_python_agent; file->name; file++)
        text_add(text, file->bytes);
}

/* Running it. */

typedef struct {
    uv_loop_t loop;
    uv_process_t process;
    uv_pipe_t pipes[PIPES];
    uv_timer_t ticker;
    uv_write_t writing;
    Text received[PIPES];
    char buffer[1 << 16];
    int open_pipes;
    bool has_ended;
    int64_t status;
    int signal;
} Child;

static void on_exit_of_child(uv_process_t *process, int64_t status, int signal) {
    Child *child = process->loop->data;
    child->has_ended = true;
    child->status = status;
    child->signal = signal;
    uv_kill(-process->pid, SIGKILL); /* whatever it has started */
}

static void lend_buffer(uv_handle_t *handle, size_t wanted, uv_buf_t *buffer) {
    (void)wanted;
    Child *child = handle->loop->data;
    *buffer = uv_buf_init(child->buffer, sizeof child->buffer);
}

static void on_read(uv_stream_t *stream, ssize_t count, const uv_buf_t *buffer) {
    Child *child = stream->loop->data;
    ptrdiff_t pipe = (uv_pipe_t *)stream - child->pipes;
    if (count < 0) {
        uv_read_stop(stream);
        child->open_pipes--;
        return;
    }
    if (pipe == COMPLAINTS && count && child->received[pipe].length > MOST_COMPLAINT)
        text_clear(&child->received[pipe]);
    text_append(&child->received[pipe], buffer->base, count);
}

static void on_tick(uv_timer_t *timer) {
    uv_stop(timer->loop);
}

static void close_handle(uv_handle_t *handle, void *unused) {
    (void)unused;
    uv_close(handle, NULL);
}

extern char **environ; /* macOS has it in no header */

static char **environment_for(const Python *python, const char *scratch, Arena *arena) {
    const char *const own[][2] = {
        {"PYTHONPATH=", python->search_path},
        {"PYTHONSAFEPATH=", "1"},
        {"LD_LIBRARY_PATH=", python->library_path},
        {"TMPDIR=", scratch},
        {"TENSCOPE_SCRATCH=", scratch},
    };
    int count = 0;
    while (environ[count])
        count++;
    char **all = arena_array(arena, char *, count + COUNT_OF(own) + 1);
    char **next = all;
    for (int i = 0; i < COUNT_OF(own); i++)
        if (own[i][1] && *own[i][1])
            *next++ = arena_printf(arena, "%s%s", own[i][0], own[i][1]);
    for (int i = 0; i < count; i++) {
        bool is_replaced = false;
        for (int k = 0; k < COUNT_OF(own); k++)
            is_replaced = is_replaced || (own[k][1] && text_starts(environ[i], own[k][0]));
        if (!is_replaced)
            *next++ = environ[i];
    }
    return all;
}

static const char *launcher(void) {
    const Embedded *file = embedded_python_agent;
    while (file->name && !text_equal(file->name, LAUNCHER))
        file++;
    return file->bytes;
}

/* In a session of its own, so that it cannot touch the terminal, and can be ended as a whole. */
static bool start(Child *child, const Python *python, char **environment, Error *error) {
    uv_stdio_container_t streams[PIPES];
    for (int i = 0; i < PIPES; i++) {
        uv_pipe_init(&child->loop, &child->pipes[i], false);
        streams[i].flags = UV_CREATE_PIPE | (i == REQUESTS ? UV_READABLE_PIPE : UV_WRITABLE_PIPE);
        streams[i].data.stream = (uv_stream_t *)&child->pipes[i];
    }
    char *arguments[] = {(char *)python->program, "-c", (char *)launcher(), (char *)python->module,
                         NULL};
    uv_process_options_t options = {.exit_cb = on_exit_of_child,
                                    .file = python->program,
                                    .args = arguments,
                                    .env = environment,
                                    .flags = UV_PROCESS_DETACHED,
                                    .stdio_count = PIPES,
                                    .stdio = streams};
    int code = uv_spawn(&child->loop, &child->process, &options);
    return !code || fail(error, "%s cannot be started: %s", python->program, uv_strerror(code));
}

static bool check_going_on(const Child *child, Error *error) {
    return progress_check(error) &&
           json_check_size((int64_t)child->received[REPLIES].length, error);
}

/* Its input stays open: when that closes, it takes this program for dead. */
static bool converse(Child *child, const Text *message, Error *error) {
    uv_buf_t buffer = uv_buf_init(message->data, (unsigned)message->length);
    uv_write(&child->writing, (uv_stream_t *)&child->pipes[REQUESTS], &buffer, 1, NULL);
    for (int i = REPLIES; i < PIPES; i++)
        if (uv_read_start((uv_stream_t *)&child->pipes[i], lend_buffer, on_read) == 0)
            child->open_pipes++;
    uv_timer_init(&child->loop, &child->ticker);
    uv_timer_start(&child->ticker, on_tick, TICK_MS, TICK_MS);
    bool ok = true;
    while (ok && (!child->has_ended || child->open_pipes)) {
        uv_run(&child->loop, UV_RUN_ONCE);
        ok = check_going_on(child, error);
    }
    while (!child->has_ended) {
        uv_kill(-child->process.pid, SIGKILL);
        uv_run(&child->loop, UV_RUN_ONCE);
    }
    return ok;
}

static const char *last_line(Text *text) {
    while (text->length && strchr("\r\n", text->data[text->length - 1]))
        text_truncate(text, text->length - 1);
    return text_after_last(text_string(text), '\n');
}

/* A wrapper, or a package as it starts, may have printed before the agent did. */
static bool take_reply(Child *child, const Python *python, Text *reply, Error *error) {
    const char *line = last_line(&child->received[REPLIES]);
    if (!child->status && !child->signal && *line == '{') {
        text_add(reply, line);
        return true;
    }
    if (child->signal)
        error_set(error, "%s was ended by signal %d", python->program, child->signal);
    else
        error_set(error, "%s ended with status %d", python->program, (int)child->status);
    const char *complaint = last_line(&child->received[COMPLAINTS]);
    error_append(error, " and no answer%s%s", *complaint ? ": " : "", complaint);
    return false;
}

static void add_agent(Text *message) {
    cJSON *sources = cJSON_CreateObject();
    for (const Embedded *file = embedded_python_agent; file->name; file++)
        json_add_text(sources, file->name, file->bytes);
    json_print(message, sources);
}

static bool run(Child *child, const Python *python, const Text *message, Error *error) {
    Arena arena = {0};
    const char *scratch = platform_temporary_folder(&arena);
    char **environment = environment_for(python, scratch ? scratch : "", &arena);
    bool ok = start(child, python, environment, error) && converse(child, message, error);
    uv_walk(&child->loop, close_handle, NULL);
    while (uv_run(&child->loop, UV_RUN_DEFAULT))
        continue;
    if (scratch)
        platform_remove_folder(scratch);
    arena_free(&arena);
    return ok;
}

bool python_ask(const Python *python, const Text *request, Text *reply, Error *error) {
    Child *child = mem_new(Child);
    int code = uv_loop_init(&child->loop);
    if (code) {
        free(child);
        return fail(error, "%s cannot be started: %s", python->program, uv_strerror(code));
    }
    child->loop.data = child;
    Text message = {0};
    add_agent(&message);
    text_addf(&message, "\n%s\n", text_string(request));
    bool ok = run(child, python, &message, error) && take_reply(child, python, reply, error);
    uv_loop_close(&child->loop);
    for (int i = 0; i < PIPES; i++)
        text_free(&child->received[i]);
    text_free(&message);
    free(child);
    return ok;
}
