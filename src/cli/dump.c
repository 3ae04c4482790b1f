#include "cli/meter.h"
#include "cli/provenance.h"
#include "cli/recording.h"
#include "live/live.h"
#include "model/document/document.h"

/* They lie all over the files, and would take a round trip each. */
static void expect_inline_values(const Model *model, int64_t inline_values) {
    Needs needs = {0};
    for (int i = 0; i < model_tensor_count(model); i++)
        if (tensor_form(model_tensor(model, i))->count <= inline_values)
            array_add_needs(tensor_array(model_tensor(model, i)), NULL, &needs);
    needs_expect(&needs);
    vec_free(&needs);
}

static bool write_document(const Model *model, int64_t inline_values, Error *error) {
    Work work = {.doing = "dumping",
                 .download = download_of_document(model, inline_values),
                 .cheaper = "lower --inline",
                 .prints = true};
    Meter meter;
    if (!meter_start(&meter, work, error))
        return false;
    if (work.download)
        expect_inline_values(model, inline_values);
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
    {"inline", "N", "include the values of tensors that have at most this many (default: 16)", 0},
    OPTION_RECORD,
    {"json", NULL, "changes nothing: the output is always JSON", 0},
    {0},
};

static const Example examples[] = {
    {"keep the structure without the weights", "dump model > model.json"},
    {0},
};

const Command command_dump = {
    .name = "dump",
    .arguments = "SOURCE",
    .topic = TOPIC_MODEL,
    .summary = "the structure, as JSON that opens as a SOURCE",
    .options = options,
    .examples = examples,
    .run = run,
};
