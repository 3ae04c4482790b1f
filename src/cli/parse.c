/* From the words of a command line to a Request. */
#include "base/number.h"
#include "cli/hints.h"
#include "cli/run.h"
#include "io/local.h"
#include "io/remote/traffic.h"
#include "io/remote/url.h"

#include <getopt.h>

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

/* Only a SOURCE has a use for the secrets of a URL. Any other word may end up in a message. */
static char *without_secrets(const Request *request, char *word) {
    const char *scheme = strcasestr(word, "http");
    if (!scheme || !source_is_remote(scheme))
        return word;
    return arena_printf(request->arena, "%.*s%s", (int)(scheme - word), word,
                        url_without_secrets(request->arena, scheme));
}

/* getopt names only the letter that it does not know, which may be one of "-depth". */
static char *word_with_letter(const Request *request, int letter, int argc, char **argv) {
    for (int i = 1; i < argc; i++)
        if (argv[i][0] == '-' && argv[i][1] != '-' && strchr(argv[i] + 1, letter))
            return argv[i];
    return arena_printf(request->arena, "-%c", letter);
}

static void explain_option(const Request *request, const Syntax *syntax, int argc, char **argv,
                           Error *error) {
    const Option *option = option_with_code(syntax, optopt);
    if (option) {
        error_set(error, "--%s %s", option->name,
                  option->value ? "needs a value" : "takes no value");
        hints_point_to_help(request->command, error);
        return;
    }
    char *word = optopt ? word_with_letter(request, optopt, argc, argv) : argv[optind - 1];
    hints_explain_option(request->command, without_secrets(request, word), error);
}

/* It reads on after a mistake, since the arguments may show that the real one is a misspelt
 * command. */
static bool read_options(Request *request, const Syntax *syntax, int argc, char **argv,
                         Error *error) {
    bool ok = true;
    while (true) {
        int code = getopt_long(argc, argv, syntax->letters.data, syntax->table, NULL);
        if (code == -1)
            break;
        const Option *option = option_with_code(syntax, code);
        if (option) {
            bool is_plain = optarg && !text_equal(option->name, "adapter"); /* that is a SOURCE */
            vec_push(&request->given,
                     {option, is_plain ? without_secrets(request, optarg) : optarg});
        } else if (ok) {
            explain_option(request, syntax, argc, argv, error);
            ok = false;
        }
    }
    int first = MIN(optind, argc);
    request->arguments = argv + first;
    request->argument_count = argc - first;
    if (request->command == &command_run)
        return ok; /* they are the program's */
    if (strstr(request->command->arguments, "SOURCE..."))
        return ok; /* each may be one */
    for (int i = command_count_sources(request->command); i < request->argument_count; i++)
        request->arguments[i] = without_secrets(request, request->arguments[i]);
    return ok;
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
            return hints_point_to_help(request->command, error);
        }
        word += length;
        word += strspn(word, " ");
    }
    if (given <= taken || strstr(request->command->arguments, "..."))
        return true;
    error_set(error, "unexpected argument '%s'", request->arguments[taken]);
    return hints_point_to_help(request->command, error);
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
    if (ok && (request_has(request, "help") || request_has(request, "version")))
        return true;
    if (!hints_check_command(request, error) || !ok)
        return false;
    take_command_for_path(request, argv);
    return check_argument_count(request, error) && check_steps(request, error) &&
           limit_downloads(request, error);
}
