#include "report/info/info.h"

#include "cli/command.h"
#include "cli/output.h"

static Status report(const Request *request, const Model *model, Error *error) {
    InfoOptions options = {.globs = request->arguments + 1,
                           .glob_count = request->argument_count - 1};
    if (request_has(request, "json"))
        return status_of(info_to_json(&(JsonWriter){.file = stdout}, model, &options, error));
    Subject subject = {.model = model};
    Outline *info = info_new(&subject, &options, error);
    if (!info)
        return STATUS_ERROR;
    output_and_free(info);
    return STATUS_FINE;
}

static Status run(const Request *request, Error *error) {
    Model *model = request_open(request, 0, error);
    if (!model)
        return STATUS_ERROR;
    return request_close(model, report(request, model, error), error);
}

static const Option options[] = {OPTION_JSON, {0}};

static const Example examples[] = {
    {"layers, width, heads and KV cache", "info model"},
    {"some keys of the metadata, in full", "info model 'rope*' hidden_size"},
    {0},
};

const Command command_info = {
    .name = "info",
    .arguments = "SOURCE [KEY-GLOB...]",
    .topic = TOPIC_MODEL,
    .summary = "the architecture, sizes, dtypes, files and metadata",
    .options = options,
    .examples = examples,
    .run = run,
};
