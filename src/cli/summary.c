#include "report/summary/summary.h"

#include "cli/fitted.h"
#include "cli/rows.h"

static bool print_rows(const Request *request, const Model *model, int glob_count, Error *error) {
    Subject subject = {.model = model};
    Table *table = summary_new(&subject, NULL, 0);
    IntVec tensors = {0};
    int column;
    bool ok = rows_choose(request, table, glob_count, &tensors, &column, error);
    if (ok)
        summary_set_tensors(table, &tensors, column, request_has(request, "reverse"));
    if (ok && request_has(request, "json"))
        summary_to_json(&(JsonWriter){.file = stdout}, table);
    else if (ok)
        fitted_table(table);
    vec_free(&tensors);
    outline_free(&table->outline);
    return ok;
}

static Status run(const Request *request, Error *error) {
    return rows_report(request, print_rows, error);
}

static const Example examples[] = {
    {"the largest tensors first", "summary model --sort bytes"},
    {"only some of them", "summary model '*.q_proj.*'"},
    {0},
};

const Command command_summary = {
    .name = "summary",
    .arguments = "SOURCE [GLOB...]",
    .topic = TOPIC_MODEL,
    .summary = "a row for each tensor: shape, dtype and bytes",
    .options = rows_options,
    .examples = examples,
    .run = run,
};
