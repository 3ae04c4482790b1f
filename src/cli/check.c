#include "cli/command.h"
#include "cli/meter.h"
#include "cli/output.h"
#include "cli/provenance.h"
#include "report/health/health.h"

static Status print_health(const Request *request, const Health *health) {
    if (request_has(request, "json")) {
        health_to_json(&(JsonWriter){.file = stdout}, health);
    } else {
        Subject subject = {.model = health->model};
        Outline *outline = health_outline_new(&subject, health);
        output_outline(outline);
        outline_free(outline);
    }
    int count =
        request_has(request, "strict") ? health->findings.count : health->counts[SEVERITY_ERROR];
    return count ? STATUS_FINDING : STATUS_FINE;
}

static Status run(const Request *request, Error *error) {
    Model *model = request_open(request, 0, error);
    if (!model)
        return STATUS_ERROR;
    Meter meter;
    Health *health = health_check(model, meter_start(&meter, "checking"), error);
    meter_stop(&meter);
    Status status = health ? print_health(request, health) : STATUS_ERROR;
    health_free(health);
    if (status != STATUS_ERROR)
        tell_doubts(model);
    model_release(model);
    return status;
}

static const Option options[] = {
    {"strict", NULL, "exit with 1 for warnings too", 0},
    OPTION_JSON,
    {0},
};

const Command command_check = {"check", "SOURCE", "look for NaN, damage and odd weights", options,
                               run};
