#include "analysis/cost.h"
#include "cli/command.h"
#include "report/graph_json.h"

static Shapes *infer_shapes(const Request *request, const Model *model, Error *error) {
    Bindings bindings = {0};
    bool ok = true;
    int at = 0;
    for (const char *text; ok && (text = request_next(request, "dim", &at));)
        ok = shapes_parse_binding(model, text, &bindings, error);
    Shapes *shapes = ok ? shapes_infer(model, &bindings, NULL, error) : NULL;
    vec_free(&bindings);
    return shapes;
}

static Status report(const Request *request, const Model *model, Error *error) {
    if (!model->graph)
        return status_of(fail(error, "%s: it has weights only, and no graph", model->source));
    Shapes *shapes = infer_shapes(request, model, error);
    if (!shapes)
        return STATUS_ERROR;
    Costs *costs = costs_compute(model, shapes);
    graph_to_json(&(JsonWriter){.file = stdout},
                  &(Subject){.model = model, .shapes = shapes, .costs = costs});
    costs_free(costs);
    shapes_free(shapes);
    return STATUS_FINE;
}

static Status run(const Request *request, Error *error) {
    return request_report(request, report, error);
}

static const Option options[] = {
    {"dim", "NAME=N", "give a symbolic size a number", 0},
    OPTION_JSON,
    {0},
};

const Command command_graph = {"graph", "SOURCE", "ops and values", options, run};
