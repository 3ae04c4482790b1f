#include "base/number.h"
#include "cli/command.h"
#include "cli/meter.h"
#include "cli/output.h"
#include "cli/provenance.h"
#include "cli/recording.h"
#include "cli/run.h"
#include "io/local.h"
#include "io/remote/traffic.h"
#include "io/remote/url.h"
#include "live/live.h"

#include <getopt.h>
#include <unistd.h>

enum { MOST_OPTIONS = 32, FIRST_CODE = 256 };

typedef struct {
    const Option *options[MOST_OPTIONS];
    struct option table[MOST_OPTIONS + 1];
    Text letters;
    int count;
} Syntax;

static void add_options(Syntax *syntax, const Option *option) {
    for (; option && option->name && syntax->count < MOST_OPTIONS; option++) {
        syntax->table[syntax->count] =
            (struct option){option->name, option->value ? required_argument : no_argument, NULL,
                            option->letter ? option->letter : FIRST_CODE + syntax->count};
        syntax->options[syntax->count++] = option;
        if (option->letter)
            text_addf(&syntax->letters, "%c%s", option->letter, option->value ? ":" : "");
    }
}

static const Option *option_with_code(const Syntax *syntax, int code) {
    for (int i = 0; i < syntax->count; i++)
        if (syntax->table[i].val == code)
            return syntax->options[i];
    return NULL;
}

static bool fail_usage(const Request *request, Error *error) {
    const char *name = request->command->name;
    return fail(error, "%s; see tenscope %s%s--help", error->text, name, *name ? " " : "");
}

/* Only a SOURCE has a use for the secrets of a URL. Any other word may end up in a message. */
static char *without_secrets(const Request *request, char *word) {
    const char *scheme = strcasestr(word, "http");
    if (!scheme || !source_is_remote(scheme))
        return word;
    return arena_printf(request->arena, "%.*s%s", (int)(scheme - word), word,
                        url_without_secrets(request->arena, scheme));
}

static bool read_options(Request *request, const Syntax *syntax, int argc, char **argv,
                         Error *error) {
    while (true) {
        int code = getopt_long(argc, argv, syntax->letters.data, syntax->table, NULL);
        if (code == -1)
            break;
        const Option *option = option_with_code(syntax, code);
        if (option) {
            bool is_plain = optarg && !text_equal(option->name, "adapter"); /* that is a SOURCE */
            vec_push(&request->given,
                     {option, is_plain ? without_secrets(request, optarg) : optarg});
            continue;
        }
        option = option_with_code(syntax, optopt);
        if (option)
            error_set(error, "--%s %s", option->name,
                      option->value ? "needs a value" : "takes no value");
        else if (optopt)
            error_set(error, "unknown option -%c", optopt);
        else
            error_set(error, "unknown option %s", without_secrets(request, argv[optind - 1]));
        return fail_usage(request, error);
    }
    request->arguments = argv + optind;
    request->argument_count = argc - optind;
    if (request->command == &command_run)
        return true; /* they are the program's */
    if (strstr(request->command->arguments, "SOURCE..."))
        return true; /* each may be one */
    for (int i = command_count_sources(request->command); i < request->argument_count; i++)
        request->arguments[i] = without_secrets(request, request->arguments[i]);
    return true;
}

static bool check_argument_count(const Request *request, Error *error) {
    const char *word = request->command->arguments;
    int given = request->argument_count;
    int taken = 0;
    for (; *word; taken++) {
        int length = (int)strcspn(word, " ");
        if (taken == given && *word != '[') {
            bool again = taken && strncmp(word, request->command->arguments, length) == 0;
            error_set(error, "%s%.*s is missing", again ? "the second " : "",
                      (int)strcspn(word, " ."), word);
            return fail_usage(request, error);
        }
        word += length;
        word += strspn(word, " ");
    }
    if (given <= taken || strstr(request->command->arguments, "..."))
        return true;
    error_set(error, "unexpected argument '%s'", request->arguments[taken]);
    return fail_usage(request, error);
}

static bool limit_downloads(Request *request, Error *error) {
    const char *text = request_text(request, "max-download");
    request->max_download = NONE;
    if (text && !number_parse_bytes(text, &request->max_download))
        return fail(error, "--max-download takes a size, such as 500MB or 20GiB, not '%s'", text);
    traffic_set_limit(text ? request->max_download : LIMIT_DOWNLOAD);
    return true;
}

static bool check_steps(const Request *request, Error *error) {
    int count;
    char **steps = request_all(request, "step", &count);
    int sources = MIN(command_count_sources(request->command), request->argument_count);
    if (count && !sources)
        return fail(error, STEP_NEEDS_A_RUN);
    if (count > sources)
        return fail(error, "give --step once for each source at most");
    int64_t step;
    for (int i = 0; i < count; i++)
        if (!text_to_int(steps[i], &step) || step < 0)
            return fail(error, "--step takes a whole number from 0 up, not '%s'", steps[i]);
    return true;
}

/* "tenscope map" opened a file or folder of that name before it was a command, and still does. */
static void take_command_for_path(Request *request, char **argv) {
    static const char *const newer[] = {"map", "history", "save", NULL};
    if (text_index(request->command->name, newer) == NONE || request->argument_count ||
        !local_has(argv[1]))
        return;
    request->command = &command_explore;
    request->arguments = argv + 1;
    request->argument_count = 1;
}

bool request_parse(Request *request, int argc, char **argv, Error *error) {
    *request = (Request){.command = &command_explore, .arena = mem_new(Arena)};
    if (argc > 1 && text_equal(argv[1], "help")) { /* "help diff" is "diff --help" */
        argv[1] = argv[argc - 1];
        argv[argc - 1] = "--help";
    }
    if (argc > 1)
        request->command = command_named(argv[1]);
    if (request->command == &command_run && !run_is_meant(argc - 2, argv + 2))
        request->command = &command_explore;
    int skipped = request->command == &command_explore ? 0 : 1;
    Syntax syntax = {0};
    text_add(&syntax.letters, request->command == &command_run ? "+:" : ":");
    add_options(&syntax, request->command->options);
    add_options(&syntax, source_options);
    add_options(&syntax, common_options);
    bool ok = read_options(request, &syntax, argc - skipped, argv + skipped, error);
    text_free(&syntax.letters);
    if (!ok)
        return false;
    if (request_has(request, "help") || request_has(request, "version"))
        return true;
    take_command_for_path(request, argv);
    return check_argument_count(request, error) && check_steps(request, error) &&
           limit_downloads(request, error);
}

void request_free(Request *request) {
    vec_free(&request->given);
    arena_free(request->arena);
    free(request->arena);
}

static const Given *last_given(const Request *request, const char *option) {
    for (int i = request->given.count - 1; i >= 0; i--)
        if (text_equal(request->given.items[i].option->name, option))
            return &request->given.items[i];
    return NULL;
}

bool request_has(const Request *request, const char *option) {
    return last_given(request, option);
}

const char *request_text(const Request *request, const char *option) {
    const Given *given = last_given(request, option);
    return given ? given->value : NULL;
}

char **request_all(const Request *request, const char *option, int *count) {
    char **values = arena_array(request->arena, char *, request->given.count);
    *count = 0;
    for (int i = 0; i < request->given.count; i++)
        if (text_equal(request->given.items[i].option->name, option))
            values[(*count)++] = request->given.items[i].value;
    return values;
}

bool request_int(const Request *request, const char *option, int64_t least, int64_t most,
                 int64_t *number, Error *error) {
    const char *text = request_text(request, option);
    if (!text)
        return true;
    if (text_to_int(text, number) && *number >= least && *number <= most)
        return true;
    if (most >= INT32_MAX)
        return fail(error, "--%s takes a whole number from %lld up, not '%s'", option,
                    (long long)least, text);
    return fail(error, "--%s takes a whole number from %lld to %s, not '%s'", option,
                (long long)least, number_grouped(most).text, text);
}

bool request_choice(const Request *request, const char *option, const char *const *choices,
                    int *choice, Error *error) {
    const Given *given = last_given(request, option);
    if (!given)
        return true;
    *choice = text_index(given->value, choices);
    if (*choice == NONE)
        return fail(error, "--%s takes %s, not '%s'", option, given->option->value, given->value);
    return true;
}

void request_choose_step(const Request *request, int source, SourceOptions *options) {
    int count;
    char **steps = request_all(request, "step", &count);
    bool takes_first = options->is_compared && source == 0;
    options->has_step = count && text_to_int(steps[takes_first ? 0 : count - 1], &options->step);
}

SourceOptions request_source_options(const Request *request) {
    bool has_two = MIN(command_count_sources(request->command), request->argument_count) > 1;
    SourceOptions options = {.variant = request_text(request, "variant"),
                             .is_compared = has_two,
                             .config = request_text(request, "config"),
                             .adapter = request_text(request, "adapter"),
                             .alone = request_has(request, "alone"),
                             .stored = request_has(request, "stored")};
    request_choose_step(request, 0, &options);
    return options;
}

bool request_check_steps_taken(const Request *request, const Model *first, const Model *second,
                               Error *error) {
    int count;
    char **steps = request_all(request, "step", &count);
    if (count == 2 && text_equal(steps[0], steps[1]))
        count = 1;
    if (count <= !!first->snapshots.count + !!second->snapshots.count)
        return true;
    return fail(error, "%s: " STEP_NEEDS_A_RUN, (first->snapshots.count ? second : first)->source);
}

/* A server is idle most of the time, and a command that waits for it would seem to hang. */
static void tell_of_waiting(const Request *request, const Model *model) {
    const LiveProcess *process = model && model_is_live(model) ? live_process(model) : NULL;
    if (!process || !live_is_ggml(process) || process->status.phase != LIVE_IDLE ||
        !isatty(STDERR_FILENO))
        return;
    bool waits = false;
    for (int i = 0; i < request->argument_count; i++)
        waits |=
            strstr(request->arguments[i], "@input") || strstr(request->arguments[i], "@output");
    if (waits)
        output_message("llama.cpp is idle; waiting for it to be sent a prompt");
}

Model *request_open(const Request *request, int index, Error *error) {
    SourceOptions options = request_source_options(request);
    if (index)
        options.adapter = NULL;
    request_choose_step(request, index, &options);
    if (request_has(request, "record"))
        return recording_open(request, request->arguments[index], options, error);
    int sources = CLAMP(command_count_sources(request->command), 1, request->argument_count);
    Meter meter;
    meter_start_opening(&meter, request->arguments[index]);
    Model *model =
        source_open_for(request->arguments[index], &options, request->arguments + sources,
                        request->argument_count - sources, error);
    meter_stop(&meter);
    tell_of_waiting(request, model);
    return model;
}

Status request_report(const Request *request,
                      Status (*report)(const Request *, const Model *, Error *), Error *error) {
    Model *model = request_open(request, 0, error);
    if (!model)
        return STATUS_ERROR;
    return request_conclude(model, report(request, model, error), error);
}

Status request_conclude(Model *model, Status status, Error *error) {
    if (status != STATUS_ERROR && model && !model->problems.count)
        tell_doubts(model);
    return request_close(model, status, error);
}

Status request_close(Model *model, Status status, Error *error) {
    if (status != STATUS_ERROR && model && model->problems.count) {
        status = STATUS_ERROR;
        error_set(error, "%s", model->problems.items[0]);
        if (model->problems.count > 1)
            error_set(error, "%s (and %d more: see tenscope info)", error->text,
                      model->problems.count - 1);
    }
    model_release(model);
    return status;
}
