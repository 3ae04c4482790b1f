#include "cli/hints.h"

#include "base/nearest.h"
#include "cli/run.h"
#include "io/local.h"

/* What other tools call things. */
typedef struct {
    const char *theirs, *ours;
} Synonym;

static const Synonym command_synonyms[] = {
    {"compare", "diff"}, {"fit", "plan"},       {"memory", "plan"},       {"inspect", "info"},
    {"ls", "summary"},   {"list", "summary"},   {"print", "show"},        {"cat", "show"},
    {"verify", "check"}, {"validate", "check"}, {"version", "--version"}, {0},
};

static const Synonym option_synonyms[] = {
    {"gpu", "capacity"},    {"gpus", "capacity"},    {"vram", "capacity"},
    {"memory", "capacity"}, {"ctx", "context"},      {"ctx-size", "context"},
    {"seq-len", "context"}, {"batch-size", "batch"}, {"optimizer", "train"},
    {"lora", "adapter"},    {"checkpoint", "step"},  {0},
};

static const char *const agent_options[] = {"log", "break-on", "report", "listen", NULL};

static const char *our_word(const Synonym *synonym, const char *word) {
    for (; synonym->theirs; synonym++)
        if (text_equal(synonym->theirs, word))
            return synonym->ours;
    return NULL;
}

bool hints_point_to_help(const Command *command, Error *error) {
    error_append(error, "; see tenscope %s%s--help", command->name, *command->name ? " " : "");
    return false;
}

static const char *command_meant(const char *word) {
    const char *meant = our_word(command_synonyms, word);
    for (int i = 0; !meant && commands[i]; i++)
        if (nearest_is_slip(word, commands[i]->name))
            meant = commands[i]->name;
    return meant;
}

bool hints_check_command(const Request *request, Error *error) {
    if (request->command != &command_explore || !request->argument_count)
        return true;
    for (int i = 0; i < request->argument_count; i++) {
        const Command *command = command_named(request->arguments[i]);
        if (command != &command_explore && !local_has(command->name))
            return fail(error, "the command comes first, as in: tenscope %s%s%s", command->name,
                        *command->arguments ? " " : "", command->arguments);
    }
    const char *first = request->arguments[0];
    const char *meant = local_has(first) ? NULL : command_meant(first);
    return !meant || fail(error, "%s: no such file or command; did you mean %s?", first, meant);
}

static void add_choice(Text *choices, const char *prefix, const char *name) {
    text_addf(choices, "%s%s%s", choices->length ? " or " : "", prefix, name);
}

static bool is_start_of(const char *typed, const char *name) {
    return *typed && text_starts(name, typed);
}

static void add_options_like(Text *choices, const Command *command, const char *name,
                             bool (*is_like)(const char *typed, const char *name)) {
    const Option *lists[] = {command->options, source_options, common_options};
    for (int i = 0; i < COUNT_OF(lists); i++)
        for (const Option *option = lists[i]; option && option->name; option++)
            if (is_like(name, option->name) && command_find_option(command, option->name))
                add_choice(choices, "--", option->name);
}

static void add_options_meant(Text *choices, const Command *command, const char *name) {
    const char *ours = our_word(option_synonyms, name);
    add_options_like(choices, command, ours ? ours : name, text_equal);
    if (!choices->length)
        add_options_like(choices, command, name, is_start_of);
    if (!choices->length)
        add_options_like(choices, command, name, nearest_is_slip);
}

static void add_commands_with(Text *choices, const char *option) {
    enum { MOST_NAMED = 3 };
    int named = 0;
    for (int i = 0; commands[i] && named < MOST_NAMED; i++)
        if (command_find_option(commands[i], option)) {
            add_choice(choices, "", commands[i]->name);
            named++;
        }
}

void hints_explain_option(const Command *command, const char *word, Error *error) {
    Text name = {0};
    Text meant = {0};
    Text owners = {0};
    const char *start = word + strspn(word, "-");
    text_append(&name, start, strcspn(start, "="));
    add_options_meant(&meant, command, text_string(&name));
    add_commands_with(&owners, text_string(&name));
    error_set(error, "unknown option %s", word);
    if (command == &command_run && text_index(text_string(&name), agent_options) != NONE) {
        error_append(error,
                     "; it is the Python agent's: tenscope run -- python -m tenscope --%s ...",
                     name.data);
    } else if (meant.length) {
        error_append(error, "; did you mean %s?", meant.data);
    } else {
        if (owners.length)
            error_append(error, "; it is for tenscope %s", owners.data);
        hints_point_to_help(command, error);
    }
    text_free(&owners);
    text_free(&meant);
    text_free(&name);
}

/* A socket, which may be a process's address, is neither. */
static bool is_file_or_folder(const Request *request, const char *path) {
    FolderEntry entry;
    return store_stat(local_store_new(request->arena), path, &entry, &(Error){0}) &&
           (entry.kind == ENTRY_FILE || entry.kind == ENTRY_FOLDER);
}

/* In place of the advice that the error had. */
static bool advise(Error *error, const char *advice) {
    char *before = strstr(error->text, "; ");
    if (before)
        *before = '\0';
    error_append(error, "; %s", advice);
    return true;
}

static bool explain_first(const Request *request, Error *error) {
    const Command *command = request->command;
    const char *first = request->arguments[0];
    int sources = command_count_sources(command);
    bool exists = is_file_or_folder(request, first);
    bool is_number = text_to_int(first, &(int64_t){0});
    if (exists && !is_number && strstr(command->arguments, "PID")) {
        error_set(error, "%s is no process; tenscope ps lists those, and tenscope %s opens this",
                  first, first);
        return true;
    }
    if (exists && sources && text_ends(first, ".py") && text_starts(error->text, first)) {
        error_set(error, "%s is a script; to watch it, type: tenscope run -- python %s", first,
                  first);
        return true;
    }
    bool takes_name = strstr(command->arguments, "TENSOR") || strstr(command->arguments, "GLOB");
    bool is_swapped = sources == 1 && takes_name && !strstr(command->arguments, "DIR") &&
                      error->kind == ERROR_MISSING && !exists && request->argument_count > 1 &&
                      is_file_or_folder(request, request->arguments[1]);
    return is_swapped &&
           advise(error, arena_printf(request->arena, "the source comes first: tenscope %s %s",
                                      command->name, command->arguments));
}

static bool explain_later(const Request *request, int index, Error *error) {
    const Command *command = request->command;
    const char *word = request->arguments[index];
    const char *bracket = strrchr(word, '[');
    if (bracket && !strchr(bracket, ']') && index + 1 < request->argument_count)
        return advise(error, "put a slice in quotes, as in 'weight[:2, :8]'");
    if (!strstr(error->text, arena_printf(request->arena, "'%s'", word)))
        return false;
    bool is_extra = text_starts(error->text, "unexpected argument");
    if (is_extra && command_find_option(command, "output"))
        return advise(error, arena_printf(request->arena, "write -o %s", word));
    if (command_count_sources(command) == 0 || !is_file_or_folder(request, word))
        return false;
    if (text_starts(command_arguments_from(command, index), "[GLOB") &&
        strstr(error->text, "matches"))
        return advise(error, "that is a path here, so if you typed a pattern, put it in quotes");
    return is_extra && command_count_sources(command) == 1 &&
           advise(error, arena_printf(request->arena, "%s takes one source, and diff compares two",
                                      command->name));
}

void hints_explain_arguments(const Request *request, Error *error) {
    if (!request->argument_count || request->command == &command_run ||
        explain_first(request, error))
        return;
    for (int i = MAX(command_count_sources(request->command), 1); i < request->argument_count; i++)
        if (explain_later(request, i, error))
            return;
}
