#include "base/number.h"
#include "cli/command.h"
#include "cli/meter.h"
#include "cli/output.h"
#include "cli/provenance.h"
#include "cli/recording.h"
#include "live/live.h"

#include <unistd.h>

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
