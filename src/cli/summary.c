#include "report/summary/summary.h"

#include "cli/output.h"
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
        output_outline(&table->outline);
    vec_free(&tensors);
    outline_free(&table->outline);
    return ok;
}

static Status run(const Request *request, Error *error) {
    return rows_report(request, print_rows, error);
}

const Command command_summary = {"summary", "SOURCE [GLOB...]", "a row for each tensor, and totals",
                                 rows_options, run};
