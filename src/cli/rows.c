#include "cli/rows.h"

#include "live/live.h"
#include "report/search.h"
#include "report/summary.h"

const Option rows_options[] = {
    {"filter", "WORDS", "keep the rows that have each in their path, dtype, kind or shape", 0},
    {"sort", "COLUMN", "sort by a column: names from A, numbers from the largest", 0},
    {"reverse", NULL, "turn the order round", 0},
    OPTION_JSON,
    {0},
};

Status rows_report(const Request *request,
                   bool (*print)(const Request *, const Model *, int glob_count, Error *),
                   Error *error) {
    char *const *globs = request->arguments + 1;
    int count = request->argument_count - 1;
    Model *model = request_open(request, 0, error);
    bool captures = false;
    for (int i = 0; model && model->origin && i < count; i++)
        captures |= strchr(globs[i], '@') != NULL;
    if (!captures)
        return request_conclude(model, status_of(model && print(request, model, count, error)),
                                error);
    Model *captured = live_select(model, globs, count, NULL, error);
    Status status = status_of(captured && print(request, captured, 0, error));
    return request_conclude(model, request_conclude(captured, status, error), error);
}

bool rows_choose(const Request *request, const Table *table, int glob_count, IntVec *tensors,
                 int *column, Error *error) {
    const Model *model = table->outline.subject->model;
    const char *sort = request_text(request, "sort"), *filter = request_text(request, "filter");
    *column = NONE;
    if ((sort && !table_find_column(table, sort, column, error)) ||
        !tensors_matching(model, request->arguments + 1, glob_count, tensors, error))
        return false;
    if (filter)
        tensors_filter(model, filter, tensors);
    return !filter || tensors->count ||
           fail(error, "%s: no tensor has '%s' in its path, dtype, kind or shape", model->source,
                filter);
}
