/* Prints what happened in a run: that of a live process, a saved one, or a trainer's folder. */
#include "cli/command.h"
#include "cli/output.h"
#include "live/recall.h"
#include "report/run/records.h"

static void print(const Request *request, const Run *run) {
    if (request_has(request, "json")) {
        JsonWriter writer = {.file = stdout};
        json_begin_object(&writer, NULL);
        run_write_json(&writer, run);
        json_end(&writer);
    } else {
        run_list_steps(run, output_line);
    }
    if (*run->left_out.text)
        output_message(run->left_out.text);
}

static Status report_live(const Request *request, Error *error) {
    Run run = {0};
    LiveProcess process;
    bool ok = live_recall(request->arguments[0] + strlen("live:"), &run, &process, error);
    if (ok)
        print(request, &run);
    run_free(&run);
    return status_of(ok);
}

static Status run(const Request *request, Error *error) {
    if (text_starts(request->arguments[0], "live:"))
        return report_live(request, error);
    return status_of(fail(error, "%s: it is no live process", request->arguments[0]));
}

static const Option options[] = {OPTION_JSON, {0}};

const Command command_history = {
    "history", "SOURCE", "what happened in a run: its scalars and events over time", options, run};
