/* Prints what happened in a run: that of a live process, a saved one, or a trainer's folder. */
#include "cli/command.h"
#include "cli/drift.h"
#include "cli/meter.h"
#include "cli/output.h"
#include "live/recall.h"
#include "report/run/drift.h"
#include "report/run/records.h"
#include "report/run/story.h"
#include "report/run/verdict.h"
#include "source/run/run.h"

enum { PIPED_COLUMNS = 80, FEWEST_COLUMNS = 30 };

static void print_json(const Run *run, const Model *model, const Drift *drift) {
    JsonWriter writer = {.file = stdout};
    json_begin_object(&writer, NULL);
    run_write_json(&writer, run);
    json_begin_array(&writer, "checkpoints");
    for (int i = 0; model && i < model->snapshots.count; i++)
        json_write(&writer, NULL, json_new_int(model->snapshots.items[i].step));
    json_end(&writer);
    if (drift)
        drift_to_json(&writer, drift);
    verdict_to_json(&writer, run, drift);
    json_end(&writer);
}

/* `model` is NULL for a process. */
static bool print(const Request *request, const Run *run, const Model *model, Error *error) {
    Chart chart = {.run = run,
                   .model = model,
                   .width = MAX(output_columns(PIPED_COLUMNS), FEWEST_COLUMNS) - 1,
                   .logarithmic = request_has(request, "log-scale")};
    Drift *drift = NULL;
    const char *scalar = request_text(request, "scalar");
    if (scalar && !chart_choose(&chart, scalar, error))
        return false;
    if (request_has(request, "modules") && !(drift = drift_read(model, error))) {
        free(chart.scalar);
        return false;
    }
    if (request_has(request, "json"))
        print_json(run, model, drift);
    else if (drift)
        drift_print(drift);
    else if (request_has(request, "steps"))
        run_list_steps(run, output_line);
    else if (request_has(request, "events"))
        output_and_free(&run_events_new(run)->outline);
    else
        output_and_free(&run_story_new(&chart, request->arguments[0])->outline);
    if (*run->left_out.text)
        output_message(run->left_out.text);
    if (model && model->other_ranks)
        output_message("these steps are rank 0's; each other rank has a folder rank-N inside");
    if (drift)
        drift_tell_failures(drift);
    drift_release(drift);
    free(chart.scalar);
    return true;
}

static Status report_live(const Request *request, Error *error) {
    if (request_has(request, "step"))
        return status_of(fail(error, STEP_NEEDS_A_RUN "; --steps lists every step"));
    Run run = {0};
    LiveProcess process;
    bool ok = live_recall(request->arguments[0] + strlen("live:"), &run, &process, error) &&
              print(request, &run, NULL, error);
    run_free(&run);
    return status_of(ok);
}

static bool report_files(const Request *request, const Model *model, Error *error) {
    if (!source_has_run(model))
        return fail(error,
                    "%s: it has no history; name a trainer's folder, a saved run or live:PID",
                    model->source);
    Run run = {0};
    Meter meter;
    Work work = {.doing = "reading the log", .download = download_of_run(model)};
    if (!meter_start(&meter, work, error))
        return false;
    bool ok = source_read_run(model, &run, &(RunCursor){0}, &meter.progress, error);
    meter_stop(&meter);
    ok = ok && print(request, &run, model, error);
    run_free(&run);
    return ok;
}

static Status run(const Request *request, Error *error) {
    if (request_has(request, "steps") && request_has(request, "events"))
        return status_of(fail(error, "give --steps or --events; --json has both"));
    if (text_starts(request->arguments[0], "live:"))
        return report_live(request, error);
    Model *model = request_open(request, 0, error);
    if (!model)
        return STATUS_ERROR;
    return request_close(model, status_of(report_files(request, model, error)), error);
}

static const Option options[] = {
    {"scalar", "NAME", "chart this scalar, such as grad_norm (default: the loss)", 0},
    {"log-scale", NULL, "chart it on a logarithmic scale", 0},
    {"steps", NULL, "print a line for each step", 0},
    {"events", NULL, "print every event, and nothing else", 0},
    {"modules", NULL, "read every checkpoint, and print each module's norm and change", 0},
    OPTION_JSON,
    {0},
};

static const Example examples[] = {
    {"a chart of the loss, and the events", "history output_dir"},
    {"how each module changed over the checkpoints", "history output_dir --modules"},
    {0},
};

const Command command_history = {
    .name = "history",
    .arguments = "SOURCE",
    .topic = TOPIC_RUNS,
    .summary = "what happened in a run: the loss, its spikes, the step times",
    .options = options,
    .examples = examples,
    .run = run,
};
