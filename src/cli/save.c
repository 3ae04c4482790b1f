/* Writes a live process into a folder, from outside. */
#include "save/save.h"

#include "base/number.h"
#include "cli/command.h"
#include "cli/endings.h"
#include "cli/meter.h"
#include "cli/output.h"

#include <signal.h>

/* For the signal handler, which has no other way to reach it. */
static Meter meter;
static volatile sig_atomic_t ending;

/* The work stops, and takes its partial file away. */
static void cancel(int signal_number) {
    ending = signal_number;
    meter.progress.cancelled = true;
    signal(signal_number, SIG_DFL);
}

static void print_json(const SaveResult *result) {
    JsonWriter writer = {.file = stdout};
    json_begin_object(&writer, NULL);
    json_write(&writer, "folder", json_new_text(result->place.text));
    json_write(&writer, "step",
               result->step == NONE ? cJSON_CreateNull() : json_new_int(result->step));
    json_write(&writer, "tensors", json_new_int(result->tensors));
    json_write(&writer, "bytes", json_new_int(result->bytes));
    json_write(&writer, "new_steps", json_new_int(result->steps));
    json_write(&writer, "new_events", json_new_int(result->events));
    json_write(&writer, "ranks", json_new_int(result->ranks));
    json_end(&writer);
}

static void print_line(const SaveResult *result) {
    Text text = {0};
    save_describe(&text, result);
    output_text(STYLE_PLAIN, text.data);
    text_free(&text);
}

static bool tell(const Request *request, const SaveResult *result, Error *error) {
    if (request_has(request, "json"))
        print_json(result);
    else
        print_line(result);
    return !result->absent ||
           fail(error, "%s could not be saved; %s", number_counted(result->absent, "tensor").text,
                result->why_absent.text);
}

static Status save(const Request *request, const Model *model, Error *error) {
    if (!model_is_live(model))
        return status_of(fail(error,
                              "%s: save takes a live process, such as live:PID; tenscope "
                              "ps lists them",
                              model->source));
    if (!meter_start(&meter, (Work){.doing = "saving"}, error))
        return STATUS_ERROR;
    endings_catch(cancel);
    signal(SIGXFSZ, SIG_IGN); /* a quota then fails the write, as a full disk does */
    SaveResult result;
    bool ok = save_run(model, request->arguments[1], request->arguments + 2,
                       request->argument_count - 2, &result, &meter.progress, error);
    meter_stop(&meter);
    if (ending)
        raise(ending);
    return status_of(ok && tell(request, &result, error));
}

static Status run(const Request *request, Error *error) {
    return request_report(request, save, error);
}

static const Option options[] = {OPTION_JSON, {0}};

static const Example examples[] = {
    {"the history and the structure", "save live:4242 night"},
    {"and every module's output in one step", "save live:4242 torch-run '*@output'"},
    {0},
};

const Command command_save = {
    .name = "save",
    .arguments = "SOURCE DIR [GLOB...]",
    .topic = TOPIC_RUNS,
    .summary = "write a process's history and tensors to a folder",
    .options = options,
    .examples = examples,
    .run = run,
};
