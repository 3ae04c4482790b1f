#include "cli/command.h"
#include "cli/output.h"
#include "report/run/processes.h"

static Status run(const Request *request, Error *error) {
    LiveOffers offers = {0};
    bool ok = live_list(&offers, NULL, error);
    if ((ok || offers.count) && request_has(request, "json")) {
        processes_to_json(&(JsonWriter){.file = stdout}, &offers);
    } else if (ok && !offers.count) {
        output_message(LIVE_NONE_ON_OFFER);
    } else if (offers.count) {
        Table *table = processes_table_new(&offers);
        output_outline(&table->outline);
        outline_free(&table->outline);
    }
    vec_free(&offers);
    return status_of(ok);
}

static const Option options[] = {OPTION_JSON, {0}};

const Command command_ps = {"ps", "", "the live processes that can be attached to", options, run};
