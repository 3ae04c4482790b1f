#include "report/plan/plan.h"

#include "cli/graphs.h"
#include "cli/output.h"

static Status print(const Request *request, const Subject *subject, Error *error) {
    PlanOptions options = {0};
    options.places = request_all(request, "place", &options.place_count);
    options.capacities = request_all(request, "capacity", &options.capacity_count);
    Plan *plan = plan_new(subject->model, subject->shapes, &options, error);
    if (!plan)
        return status_of(fail_in(error, "%s", subject->model->source));
    Status status = plan_fits(plan) ? STATUS_FINE : STATUS_FINDING;
    if (request_has(request, "json")) {
        plan_to_json(&(JsonWriter){.file = stdout}, subject, plan);
        plan_free(plan);
    } else {
        Outline *outline =
            plan_outline_new(subject, plan, request_has(request, "brief") ? PLAN_BRIEF : PLAN_FULL);
        output_provenance(subject);
        output_outline(outline);
        outline_free(outline);
    }
    return status;
}

static Status run(const Request *request, Error *error) {
    return graph_run(request, false, print, error);
}

static const Option options[] = {
    {"place", "GLOB=DEVICE", "move the modules that match; may be repeated, and the last wins", 0},
    {"capacity", "DEVICE=SIZE", "as in cuda:0=24GiB; without --place, spreads the model", 0},
    OPTION_DIM,
    OPTION_RECORD,
    {"brief", NULL, "memory, totals and a line for each chunk", 0},
    OPTION_JSON,
    {0},
};

const Command command_plan = {"plan", "SOURCE [PART]", "the execution plan, and memory by device",
                              options, run};
