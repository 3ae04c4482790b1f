#include "report/summary/stats.h"

#include "analysis/values/scan.h"
#include "cli/fitted.h"
#include "cli/meter.h"
#include "cli/rows.h"
#include "live/live.h"
#include "model/select.h"
#include "report/describe.h"
#include "report/stamp.h"
#include "source/run/saved.h"

typedef struct {
    const Model *model;
    const Stats **stats; /* by tensor, as are the failures */
    const char **failures;
    Arena arena;
} Results;

static void keep(void *context, int tensor, const Scanned *scanned) {
    Results *results = context;
    if (scanned->failure)
        results->failures[tensor] = arena_string(&results->arena, scanned->failure);
    else
        results->stats[tensor] = arena_copy(&results->arena, &scanned->stats, 1, sizeof(Stats));
}

static bool scan(Results *results, const IntVec *tensors, Error *error) {
    Work work = {.doing = "reading",
                 .download = download_of_tensors(results->model, tensors->items, tensors->count),
                 .cheaper = tensors->count > 1 ? "name fewer tensors" : "take a slice"};
    Meter meter;
    if (!meter_start(&meter, work, error))
        return false;
    bool ok = scan_tensors(results->model, tensors->items, tensors->count, keep, results,
                           &meter.progress, error);
    meter_stop(&meter);
    return ok;
}

static cJSON *row_to_json(const Results *results, int index) {
    const Tensor *tensor = model_tensor(results->model, index);
    cJSON *json = cJSON_CreateObject();
    Text path = {0};
    json_add_text(json, "path", tensor_peek_path(tensor, &path));
    text_free(&path);
    alias_to_json(json, "alias", tensor);
    stats_to_json(json, tensor_form(tensor), results->stats[index]);
    if (model_is_live(results->model) && live_stamp(tensor).last != NONE)
        json_add_int(json, "step", live_stamp(tensor).last);
    if (saved_step(results->model) != NONE && !results->failures[index])
        json_add_int(json, "step", saved_step(results->model));
    if (results->failures[index])
        json_add_text(json, "error", results->failures[index]);
    if (tensor_note(tensor))
        json_add_text(json, "note", tensor_note(tensor));
    return json;
}

static void print_json(const Results *results, const Outline *rows) {
    JsonWriter writer = {.file = stdout};
    json_begin_object(&writer, NULL);
    json_begin_array(&writer, "tensors");
    for (int row = 0; row < rows->nodes.count; row++)
        json_write(&writer, NULL, row_to_json(results, rows->nodes.items[row].ref));
    json_end(&writer);
    stamp_to_json(&writer, "steps", results->model);
    caveats_to_json(&writer, results->model);
    json_end(&writer);
}

/* A damaged source has its own message, which says more. */
static bool check_all_read(const Results *results, Error *error) {
    const Model *model = results->model;
    if (model->problems.count)
        return true;
    for (int i = 0; i < model_tensor_count(model); i++)
        if (results->failures[i]) {
            error_set(error, "%s", results->failures[i]);
            return select_blame(model, model_tensor(model, i), error);
        }
    return true;
}

/* In a narrow terminal, a column of NaNs or infinities always stays if it has any. Otherwise it is
 * the first to go, since the last line says that there are none. */
static void print_table(Table *table) {
    for (Column *column = table->columns; column < table->columns + table->column_count; column++) {
        if (!text_equal(column->title, "nan") && !text_equal(column->title, "inf"))
            continue;
        column->dispensable = INT32_MAX;
        for (int row = 0; row < table->outline.nodes.count; row++)
            if (column->number(table, table->outline.nodes.items[row].ref) > 0)
                column->dispensable = 0;
    }
    fitted_figures(table);
}

static bool print_stats(const Request *request, const Model *model, int glob_count, Error *error) {
    Results results = {.model = model};
    results.stats = arena_array(&results.arena, const Stats *, model_tensor_count(model));
    results.failures = arena_array(&results.arena, const char *, model_tensor_count(model));
    Subject subject = {.model = model, .stats = results.stats};
    Table *table = stats_table_new(&subject);
    IntVec tensors = {0};
    int column;
    bool ok = rows_choose(request, table, glob_count, &tensors, &column, error) &&
              scan(&results, &tensors, error);
    if (ok) {
        table_set_items(table, &tensors, column, request_has(request, "reverse"));
        if (request_has(request, "json"))
            print_json(&results, &table->outline);
        else
            print_table(table);
        ok = check_all_read(&results, error);
    }
    vec_free(&tensors);
    outline_free(&table->outline);
    arena_free(&results.arena);
    return ok;
}

static Status run(const Request *request, Error *error) {
    return rows_report(request, print_stats, error);
}

static const Example examples[] = {
    {"some tensors", "stats model '*.q_proj.*'"},
    {"those with the largest values first", "stats model --sort absmax"},
    {0},
};

const Command command_stats = {
    .name = "stats",
    .arguments = "SOURCE [GLOB...]",
    .topic = TOPIC_VALUES,
    .summary = "exact statistics of each tensor",
    .options = rows_options,
    .examples = examples,
    .run = run,
};
