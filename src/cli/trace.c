#include "report/graph/trace.h"

#include "architecture/graph/build.h"
#include "cli/graphs.h"
#include "cli/output.h"
#include "model/graph_parts.h"

/* "encoder.x" is the value x of that part, unless the first graph has a value of that name. */
static const ModelPart *part_of_value(const Model *model, const char *name) {
    const ModelPart *part = graph_part_around(model, name);
    if (!part)
        part = architecture_part_around(model, name);
    if (!*part->prefix)
        return NULL;
    int value;
    const Model *first = model_whole(model)->view;
    return first->graph && trace_find_value(first, name, &value, &(Error){0}) ? NULL : part;
}

/* Without its part. NULL stands for the outputs. */
static const char *value_name(const Request *request, const Model *model) {
    if (request->argument_count < 2)
        return NULL;
    const char *name = request->arguments[1];
    const ModelPart *part = part_of_value(model, name);
    if (!part)
        return name;
    return text_starts(name, part->prefix) ? name + strlen(part->prefix) : NULL;
}

static Status print(const Request *request, const Subject *subject, Error *error) {
    TraceOptions options = TRACE_DEFAULTS;
    options.no_device = request_has(request, "no-device");
    const char *name = value_name(request, subject->model);
    int value = NONE;
    if (!request_int(request, "max-count", 0, INT64_MAX, &options.max_count, error) ||
        !request_int(request, "indent-width", 1, 16, &options.indent_width, error))
        return STATUS_ERROR;
    if (name && !trace_find_value(subject->model, name, &value, error))
        return STATUS_ERROR;
    Outline *trace = trace_new(subject, value, &options);
    if (request_has(request, "json")) {
        trace_to_json(&(JsonWriter){.file = stdout}, trace);
    } else {
        output_provenance(subject);
        output_outline(trace);
    }
    outline_free(trace);
    return STATUS_FINE;
}

static Status run(const Request *request, Error *error) {
    Model *model = request_open(request, 0, error);
    if (!model)
        return STATUS_ERROR;
    const ModelPart *part = NULL;
    if (request->argument_count > 1)
        part = part_of_value(model, request->arguments[1]);
    Status status = graph_report_part(request, model, part, true, print, error);
    return request_conclude(model, status, error);
}

static const Option options[] = {
    {"max-count", "N", "stop after this many ops and inputs", 0},
    {"indent-width", "N", "columns for each level (default: 3)", 0},
    {"no-device", NULL, "leave out the devices", 0},
    OPTION_DIM,
    OPTION_RECORD,
    OPTION_JSON,
    {0},
};

static const Example examples[] = {
    {"the last ops before the outputs", "trace model.onnx --max-count 20"},
    {0},
};

const Command command_trace = {
    .name = "trace",
    .arguments = "SOURCE [VALUE]",
    .topic = TOPIC_MODEL,
    .summary = "what a value of the graph is computed from",
    .options = options,
    .examples = examples,
    .run = run,
};
