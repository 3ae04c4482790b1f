#include "cli/command.h"
#include "cli/output.h"
#include "report/run/processes.h"
#include "report/run/ranks.h"

enum { PIPE_COLUMNS = 132 };

/* An agent of the first release has nothing to add to the list. */
static void print_ranks(const LiveOffers *offers, int start) {
    if (!offers->items[start].process.timing.known)
        return;
    LiveRanks ranks = live_ranks_of(offers, start);
    Page *page = page_new(NULL);
    page_add(page);
    line_addf(page_add(page), STYLE_BOLD, "the ranks of %s", ranks.items[0].address);
    ranks_add_lines(page, ranks.items, ranks.count, output_columns(PIPE_COLUMNS), INT32_MAX);
    outline_refresh(&page->outline);
    output_and_free(&page->outline);
    vec_free(&ranks);
}

static Status run(const Request *request, Error *error) {
    LiveOffers offers = {0};
    bool ok = live_list(&offers, NULL, error);
    live_time_ranks(&offers);
    if ((ok || offers.count) && request_has(request, "json")) {
        processes_to_json(&(JsonWriter){.file = stdout}, &offers);
    } else if (ok && !offers.count) {
        output_message(LIVE_NONE_ON_OFFER);
    } else if (offers.count) {
        Table *table = processes_table_new(&offers);
        output_and_free(&table->outline);
        for (int i = 0; i < offers.count; i++)
            if (live_starts_job(&offers, i))
                print_ranks(&offers, i);
    }
    vec_free(&offers);
    return status_of(ok);
}

static const Option options[] = {OPTION_JSON, {0}};

static const Example examples[] = {
    {"their PIDs, steps and states", "ps"},
    {0},
};

const Command command_ps = {
    .name = "ps",
    .arguments = "",
    .topic = TOPIC_RUNS,
    .summary = "list the processes that can be attached to",
    .options = options,
    .examples = examples,
    .run = run,
};
