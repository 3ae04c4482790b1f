/* Parses the request, then runs a command or the explorer. */
#include "base/unicode.h"
#include "cli/help.h"
#include "cli/hints.h"
#include "cli/output.h"
#include "source/inject.h"
#include "ui/ui.h"

#include <unistd.h>

/* What the explorer should open. NULL with no error: let the user pick a live process. */
static bool choose_source(const Request *request, const char **source, Error *error) {
    Arena *arena = request->arena;
    *source = request->argument_count ? request->arguments[0] : NULL;
    if (request->command == &command_demo)
        *source = SOURCE_SAMPLE;
    if (request_has(request, "inject") && !inject_agent(*source, error))
        return false;
    if (request->command == &command_attach && *source && !text_starts(*source, "live:"))
        *source = arena_printf(arena, "live:%s", *source);
    return true;
}

/* With its input redirected, nobody is at the keys. */
static bool can_browse(void) {
    return isatty(STDIN_FILENO) && ui_possible(&(Error){0});
}

static bool lacks_source(const Request *request) {
    return request->command == &command_explore && !request->argument_count;
}

static Status explore(const Request *request, Error *error) {
    UiStart start = {.other = request->argument_count > 1 ? request->arguments[1] : NULL,
                     .options = request_source_options(request),
                     .max_download = request->max_download};
    start.step = start.options.has_step ? start.options.step : NONE;
    start.options.has_step = false;
    if (start.other)
        request_choose_step(request, 1, &start.options);
    start.browses = lacks_source(request);
    if (start.browses && (request_has(request, "json") || !can_browse()))
        return status_of(fail(error, "SOURCE is missing; see tenscope --help"));
    if (start.browses)
        return status_of(ui_run(&start, error));
    if (!choose_source(request, &start.source, error))
        return STATUS_ERROR;
    if (!request_has(request, "json") && ui_possible(error))
        return status_of(ui_run(&start, error));
    if (start.other)
        return status_of(fail(error, "two sources need the explorer; to print, use tenscope diff"));
    if (isatty(STDOUT_FILENO) && !request_has(request, "json"))
        output_message(error->text);
    char *source = arena_string(request->arena, start.source ? start.source : "live:");
    Request printing = *request;
    printing.arguments = &source;
    printing.argument_count = 1;
    return request_report(&printing, tree_report, error);
}

static Status serve(const Request *request, Error *error) {
    if (request_has(request, "help"))
        help_print(request->command);
    else if (request_has(request, "version"))
        puts("tenscope " VERSION);
    else if (request->command->run)
        return request->command->run(request, error);
    else
        return explore(request, error);
    return STATUS_FINE;
}

/* What the build and the shells' completions ask for. */
static bool serve_tools(int argc, char **argv) {
    const char *first = argc > 1 ? argv[1] : "";
    if (text_equal(first, "--complete"))
        complete_print(argc - 2, argv + 2);
    else if (text_equal(first, "--man-page"))
        help_print_man_page();
    else if (text_equal(first, "--keys"))
        ui_print_keys();
    else
        return false;
    return true;
}

int main(int argc, char **argv) {
    json_init();
    output_init();
    unicode_init(false);
    if (serve_tools(argc, argv))
        return STATUS_FINE;
    if (argc == 1 && !can_browse()) {
        help_print(&command_explore);
        return STATUS_ERROR;
    }
    Request request;
    Error error;
    bool understood = request_parse(&request, argc, argv, &error);
    const char *term = isatty(STDOUT_FILENO) ? getenv("TERM") : NULL;
    unicode_init(request_has(&request, "ascii") || (term && text_starts(term, "vt")));
    Status status = understood ? serve(&request, &error) : STATUS_ERROR;
    if (status != STATUS_ERROR && !output_finish(&error))
        status = STATUS_ERROR;
    if (status == STATUS_ERROR) {
        hints_explain_arguments(&request, &error);
        output_message(error.text);
    }
    request_free(&request);
    return (int)status;
}
