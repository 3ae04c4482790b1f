#include "report/graph/trace.h"

#include "cli/graphs.h"
#include "cli/output.h"

static Status print(const Request *request, const Subject *subject, Error *error) {
    TraceOptions options = TRACE_DEFAULTS;
    options.no_device = request_has(request, "no-device");
    int value = NONE;
    if (!request_int(request, "max-count", 0, INT64_MAX, &options.max_count, error) ||
        !request_int(request, "indent-width", 1, 16, &options.indent_width, error) ||
        (request->argument_count > 1 &&
         !trace_find_value(subject->model, request->arguments[1], &value, error)))
        return STATUS_ERROR;
    Outline *trace = trace_new(subject, value, &options);
    if (request_has(request, "json"))
        trace_to_json(&(JsonWriter){.file = stdout}, trace);
    else
        output_outline(trace);
    outline_free(trace);
    return STATUS_FINE;
}

static Status run(const Request *request, Error *error) {
    return graph_run(request, true, print, error);
}

static const Option options[] = {
    {"max-count", "N", "stop after this many nodes", 0},
    {"indent-width", "N", "columns for each level (3)", 0},
    {"no-device", NULL, "leave out the devices", 0},
    OPTION_DIM,
    OPTION_JSON,
    {0},
};

const Command command_trace = {"trace", "SOURCE [VALUE]", "what a value is computed from", options,
                               run};
