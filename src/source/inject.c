#include "source/inject.h"

#include "base/platform.h"
#include "io/json.h"
#include "live/channel.h"
#include "source/record/python.h"

static bool has_agent(const char *pid) {
    Link link = {.socket = NONE};
    bool is_open = link_open(&link, pid, LINK_HELLO_MS, &(Error){0});
    link_close(&link);
    return is_open || link.process.status.phase == LIVE_SILENT;
}

/* The two sides of sys.remote_exec must be the same Python. No other program is ever run. */
static bool find_python(Arena *arena, int64_t pid, Python *python, Error *error) {
    PlatformProcess process;
    if (!platform_process(arena, pid, &process, error))
        return false;
    if (!process.is_own)
        return fail(error, "it is not yours; --inject is only for your own processes");
    if (!process.program)
        return fail(error, "it has ended, or the system hides it; restart it with tenscope run");
    if (!text_starts(text_after_last(process.program, '/'), "python"))
        return fail(error,
                    "it runs %s, not Python; to watch llama.cpp, restart it with tenscope run",
                    process.program);
    *python = (Python){process.program, "tenscope.inject", process.library_path, ""};
    return true;
}

static bool inject(Arena *arena, int64_t pid, Error *error) {
    Python python;
    Text folder = {0};
    Text question = {0};
    Text answer = {0};
    bool ok = find_python(arena, pid, &python, error) && link_folder(&folder, error);
    if (ok) {
        cJSON *request = channel_request("inject");
        json_add_int(request, "pid", pid);
        json_add_text(request, "sockets", platform_real_path(arena, folder.data));
        json_print(&question, request);
        ok = python_ask(&python, &question, &answer, error);
    }
    const cJSON *reply = ok ? json_parse(arena, answer.data, answer.length, error) : NULL;
    text_free(&folder);
    text_free(&question);
    text_free(&answer);
    if (json_string(reply, "error"))
        return fail(error, "%s", json_string(reply, "error"));
    return reply != NULL;
}

bool inject_agent(const char *address, Error *error) {
    int64_t pid;
    if (address && text_starts(address, "live:"))
        address += strlen("live:");
    if (!address || !text_to_int(address, &pid) || pid <= 0)
        return fail(error, "--inject needs the PID of a Python process");
    if (has_agent(address))
        return true;
    Arena arena = {0};
    bool ok = inject(&arena, pid, error);
    arena_free(&arena);
    return ok || fail_in(error, "process %s", address);
}
