#include "report/summary.h"

#include "cli/globs.h"
#include "cli/output.h"

static bool print_rows(const Request *request, const Model *model, int glob_count, Error *error) {
    Subject subject = {.model = model};
    Table *table = summary_new(&subject, NULL, 0);
    const char *sort = request_text(request, "sort");
    int column = NONE;
    IntVec tensors = {0};
    bool ok = (!sort || table_find_column(table, sort, &column, error)) &&
              tensors_matching(model, request->arguments + 1, glob_count, &tensors, error);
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
    return globs_report(request, print_rows, error);
}

static const Option options[] = {
    {"sort", "COLUMN", "sort by a column: names from A, numbers from the largest", 0},
    {"reverse", NULL, "turn the order round", 0},
    OPTION_JSON,
    {0},
};

const Command command_summary = {"summary", "SOURCE [GLOB...]", "a row for each tensor, and totals",
                                 options, run};
