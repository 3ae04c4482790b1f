/* Writes a live process into a folder, from outside. */
#include "save/save.h"

#include "base/number.h"
#include "cli/command.h"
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

static void guard_against_signals(void) {
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP};
    for (int i = 0; i < COUNT_OF(endings); i++)
        if (signal(endings[i], cancel) == SIG_IGN)
            signal(endings[i], SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* a quota then fails the write, as a full disk does */
}

static bool tell(const SaveResult *result, Error *error) {
    Text text = {0};
    Line line = {0};
    save_describe(&text, result);
    line_add(&line, STYLE_PLAIN, text.data);
    output_line(&line);
    line_free(&line);
    text_free(&text);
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
    guard_against_signals();
    SaveResult result;
    bool ok = save_run(model, request->arguments[1], request->arguments + 2,
                       request->argument_count - 2, &result, &meter.progress, error);
    meter_stop(&meter);
    if (ending)
        raise(ending);
    return status_of(ok && tell(&result, error));
}

static Status run(const Request *request, Error *error) {
    return request_report(request, save, error);
}

const Command command_save = {"save", "SOURCE DIR [GLOB...]",
                              "write a live run's history, structure and tensors to a folder", NULL,
                              run};
