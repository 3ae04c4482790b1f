#include "cli/command.h"
#include "cli/meter.h"
#include "cli/output.h"
#include "cli/provenance.h"
#include "io/remote/traffic.h"
#include "report/health/health.h"

static Status print_health(const Request *request, const Health *health) {
    if (request_has(request, "json")) {
        health_to_json(&(JsonWriter){.file = stdout}, health);
    } else {
        Subject subject = {.model = health->model};
        output_and_free(health_outline_new(&subject, health));
    }
    int count =
        request_has(request, "strict") ? health->findings.count : health->counts[SEVERITY_ERROR];
    return count ? STATUS_FINDING : STATUS_FINE;
}

/* A tensor that could not be read for the limit's sake is no finding. */
static bool check_within_limit(const Health *health, Error *error) {
    for (int i = 0; i < health->findings.count; i++)
        if (traffic_is_refusal(health->findings.items[i].text))
            return fail(error, "%s", health->findings.items[i].text);
    return true;
}

static Health *check_model(const Model *model, Error *error) {
    Meter meter;
    if (!meter_start(&meter, (Work){.doing = "checking", .download = download_of_check(model)},
                     error))
        return NULL;
    Health *health = health_check(model, &meter.progress, error);
    meter_stop(&meter);
    if (!health || check_within_limit(health, error))
        return health;
    health_free(health);
    return NULL;
}

/* The report has said which other checkpoints it read. */
static bool has_told_all(const Health *health) {
    return health->course.judged && !has_doubts_of_its_own(health->model);
}

static Status run(const Request *request, Error *error) {
    Model *model = request_open(request, 0, error);
    if (!model)
        return STATUS_ERROR;
    Health *health = check_model(model, error);
    Status status = health ? print_health(request, health) : STATUS_ERROR;
    if (status != STATUS_ERROR && !has_told_all(health))
        tell_doubts(model);
    health_free(health);
    model_release(model);
    return status;
}

static const Option options[] = {
    {"strict", NULL, "exit with 1 for warnings too", 0},
    OPTION_JSON,
    {0},
};

static const Example examples[] = {
    {"one model", "check model"},
    {"the last sound checkpoint of a run, and what broke", "check output_dir"},
    {0},
};

const Command command_check = {
    .name = "check",
    .arguments = "SOURCE",
    .topic = TOPIC_CHECKING,
    .summary = "look for NaN, damage and odd weights",
    .options = options,
    .examples = examples,
    .run = run,
};
