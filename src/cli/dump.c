#include "cli/command.h"
#include "model/document.h"

static Status report(const Request *request, const Model *model, Error *error) {
    int64_t inline_values = 16;
    return status_of(request_int(request, "inline", 0, 1 << 24, &inline_values, error) &&
                     document_write(&(JsonWriter){.file = stdout}, model, inline_values, error));
}

static Status run(const Request *request, Error *error) {
    return request_report(request, report, error);
}

static const Option options[] = {
    {"inline", "N", "include the values of tensors that have at most this many (16)", 0},
    {"json", NULL, "accepted, as the document is JSON anyway", 0},
    {0},
};

const Command command_dump = {"dump", "SOURCE", "the model document: JSON that opens as a SOURCE",
                              options, run};
