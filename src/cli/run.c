#include "cli/run.h"

#include "base/platform.h"
#include "cli/launch/agents.h"
#include "cli/launch/program.h"
#include "cli/output.h"
#include "io/local.h"

#include <errno.h>
#include <unistd.h>

static const Option options[] = {
    {"break-on-nan", NULL, "stop at the first NaN or Inf", 0},
    {0},
};

bool run_is_meant(int count, char **words) {
    if (!local_has("run"))
        return true;
    for (int i = 0; i < count; i++)
        if (text_equal(words[i], "--") || text_equal(words[i], "--help"))
            return true;
    if (!count)
        return false;
    for (const Option *option = options; option->name; option++)
        if (text_starts(words[0], "--") && text_equal(words[0] + 2, option->name))
            return true;
    Arena arena = {0};
    bool is_source = local_has(words[0]) && !strchr(words[0], '/');
    bool is_program = !is_source && platform_find_program(&arena, words[0], SEARCH_AS_SHELL);
    arena_free(&arena);
    return is_program;
}

static const char *quoted(Arena *arena, const char *word) {
    Text text = {0};
    text_add_shell_word(&text, word);
    const char *copy = arena_string(arena, text.data);
    text_free(&text);
    return copy;
}

/* The user's own libraries stay in front, where a sanitizer's must be. */
static bool preload(Arena *arena, Error *error) {
    const char *agent = agents_unpack_ggml(arena, error);
    const char *present = getenv("LD_PRELOAD");
    if (!agent)
        return false;
    if (!present || !*present)
        setenv("LD_PRELOAD", agent, true);
    else if (!strstr(present, agent))
        setenv("LD_PRELOAD", arena_printf(arena, "%s:%s", present, agent), true);
    return true;
}

/* Where the script or "-m" is, after the interpreter's own options. NONE if there is neither, or
 * if an option makes Python ignore PYTHONPATH. */
static int find_script(char **words, int count) {
    for (int i = 1; i < count; i++) {
        const char *word = words[i];
        if (word[0] != '-' || text_equal(word, "-m"))
            return i;
        if (text_equal(word, "-W") || text_equal(word, "-X"))
            i++;
        else if (!word[1] || (!strchr("WX", word[1]) && strpbrk(word + 1, "cmEI-")))
            return NONE;
    }
    return NONE;
}

/* Returns the words of "python -m tenscope SCRIPT". */
static char **prepare_python(const Request *request, Error *error) {
    char **words = request->arguments;
    int count = request->argument_count;
    int script = find_script(words, count);
    if (script == NONE)
        return fail_null(error, "Python is watched with a script or -m MODULE, and without -I or "
                                "-E, as in: tenscope run -- python train.py");
    const char *folder = agents_unpack_python(request->arena, error);
    if (!folder)
        return NULL;
    const char *present = getenv("PYTHONPATH");
    if (present && *present)
        folder = arena_printf(request->arena, "%s:%s", folder, present);
    setenv("PYTHONPATH", folder, true);
    if (text_equal(words[script], "-m") && text_equal(words[script + 1], "tenscope"))
        return words;
    char **longer = arena_array(request->arena, char *, count + 3);
    memcpy(longer, words, script * sizeof *words);
    longer[script] = "-m";
    longer[script + 1] = "tenscope";
    memcpy(longer + script + 2, words + script, (count - script) * sizeof *words);
    return longer;
}

static bool fail_python_script(const Request *request, const char *path, Error *error) {
    const char *name = request->arguments[0];
    if (text_equal(text_after_last(name, '/'), "torchrun"))
        return fail(error,
                    "torchrun starts each rank itself; type: torchrun ... -m tenscope SCRIPT");
    return fail(error, "%s is a Python program; type: tenscope run -- python %s", name,
                quoted(request->arena, strchr(name, '/') ? name : path));
}

static bool fail_missing(const Request *request, Error *error) {
    const char *name = request->arguments[0];
    if (text_ends(name, ".py") && local_has(name))
        return fail_python_script(request, name, error);
    if (!local_has(name))
        return fail(error, "%s: no such program", name);
    if (!strchr(name, '/') &&
        platform_find_program(request->arena, arena_printf(request->arena, "./%s", name),
                              SEARCH_AS_SHELL))
        return fail(error, "%s is not in PATH; for the one in this folder, type ./%s", name, name);
    return fail(error,
                "%s is no program that can be run; name one, as in: tenscope run -- "
                "llama-server -m model.gguf",
                name);
}

static bool check_loadable(const char *name, ProgramKind kind, Error *error) {
    if (kind == PROGRAM_STATIC)
        return fail(error,
                    "%s is linked statically, so no agent can be loaded into it; build "
                    "llama.cpp with -DBUILD_SHARED_LIBS=ON",
                    name);
    if (kind == PROGRAM_PRIVILEGED)
        return fail(error,
                    "%s is setuid or setgid, so the system loads no agent into it; change "
                    "the user first, as in: sudo tenscope run -- PROGRAM",
                    name);
    if (kind == PROGRAM_FOREIGN)
        return fail(error, "%s is built for another processor than this tenscope", name);
    return true;
}

/* The words to execute, once the environment is ready for them. */
static char **prepare(const Request *request, Error *error) {
    const char *name = request->arguments[0];
    const char *path = platform_find_program(request->arena, name, SEARCH_AS_SHELL);
    if (!path) {
        fail_missing(request, error);
        return NULL;
    }
    ProgramKind kind = program_kind(path);
    if (kind == PROGRAM_PYTHON)
        return prepare_python(request, error);
    if (kind == PROGRAM_PYTHON_SCRIPT) {
        fail_python_script(request, path, error);
        return NULL;
    }
    if (!check_loadable(name, kind, error) || !preload(request->arena, error))
        return NULL;
    if (kind == PROGRAM_OTHER)
        output_message(arena_printf(request->arena,
                                    "%s does not link to libllama or libggml: nothing is watched "
                                    "unless it loads them, or starts a program that does",
                                    name));
    return request->arguments;
}

static Status run(const Request *request, Error *error) {
    char **words = prepare(request, error);
    if (!words)
        return STATUS_ERROR;
    if (request_has(request, "break-on-nan"))
        setenv("TENSCOPE_BREAK_ON_NAN", "1", true);
    output_hand_over();
    execvp(words[0], words);
    return status_of(fail_system(error, words[0], errno));
}

static const Example examples[] = {
    {"the script needs no change", "run -- python train.py"},
    {"nor does llama.cpp", "run -- llama-server -m model.gguf"},
    {0},
};

const Command command_run = {
    .name = "run",
    .arguments = "PROGRAM [ARGUMENT...]",
    .topic = TOPIC_RUNS,
    .summary = "start Python or llama.cpp so that attach can look inside",
    .options = options,
    .examples = examples,
    .run = run,
};
