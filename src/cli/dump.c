#include "cli/meter.h"
#include "cli/provenance.h"
#include "cli/recording.h"
#include "live/live.h"
#include "model/document/document.h"

static bool write_document(const Model *model, int64_t inline_values, Error *error) {
    Work work = {.doing = "dumping",
                 .download = download_of_document(model, inline_values),
                 .cheaper = "lower --inline",
                 .prints = true};
    Meter meter;
    if (!meter_start(&meter, work, error))
        return false;
    bool ok = document_write(&(JsonWriter){.file = stdout}, model, inline_values, error);
    meter_stop(&meter);
    return ok;
}

static Status report(const Request *request, const Model *model, Error *error) {
    int64_t inline_values = 16;
    if (!request_int(request, "inline", 0, 1 << 24, &inline_values, error))
        return STATUS_ERROR;
    bool records = request_has(request, "record") && model_is_live(model);
    Model *dumped = records ? live_record(model, NULL, error) : model_retain(model);
    if (!dumped)
        return STATUS_ERROR;
    bool ok = write_document(dumped, inline_values, error);
    if (ok)
        tell_steps(dumped);
    model_release(dumped);
    return status_of(ok);
}

static Status run(const Request *request, Error *error) {
    return request_report(request, report, error);
}

static const Option options[] = {
    {"inline", "N", "include the values of tensors that have at most this many (16)", 0},
    OPTION_RECORD,
    {"json", NULL, "accepted, as the document is JSON anyway", 0},
    {0},
};

const Command command_dump = {"dump", "SOURCE", "the model document: JSON that opens as a SOURCE",
                              options, run};
