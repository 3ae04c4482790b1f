#include "cli/command.h"
#include "report/graph_json.h"

static Status report(const Request *request, const Model *model, Error *error) {
    (void)request;
    if (!model->graph)
        return status_of(fail(error, "%s: it has weights only, and no graph", model->source));
    graph_to_json(&(JsonWriter){.file = stdout}, &(Subject){.model = model});
    return STATUS_FINE;
}

static Status run(const Request *request, Error *error) {
    return request_report(request, report, error);
}

static const Option options[] = {OPTION_JSON, {0}};

const Command command_graph = {"graph", "SOURCE", "ops and values", options, run};
