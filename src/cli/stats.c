#include "report/stats.h"

#include "analysis/scan.h"
#include "cli/command.h"
#include "cli/meter.h"
#include "cli/output.h"
#include "model/select.h"
#include "report/describe.h"
#include "report/summary.h"

/* The tensors asked for. A live one such as PATH@grad is not among the model's, so the table is
 * given a model that lists just these. */
typedef struct {
    Model listed;
    Arena arena;
    const Stats **stats;
    const char **failures;
} Job;

static bool add_matching(Job *job, const Model *model, char *const *globs, int count,
                         Error *error) {
    IntVec found = {0};
    bool ok = tensors_matching(model, globs, count, &found, error);
    for (int i = 0; i < found.count; i++)
        vec_push(&job->listed.tensors, model->tensors.items[found.items[i]]);
    vec_free(&found);
    return ok;
}

/* GLOB@SUFFIX. A tensor that has no such thing, as a frozen one has no gradient, is left out,
 * unless that leaves none. A name that matches no tensor is the process's to look up. */
static bool add_derived(Job *job, const Model *model, const char *argument, Error *error) {
    const char *suffix = strrchr(argument, '@');
    char *glob = arena_substring(&job->arena, argument, suffix - argument);
    IntVec found = {0};
    bool ok = tensors_matching(model, &glob, 1, &found, error) || !strpbrk(glob, "*?[");
    int before = job->listed.tensors.count;
    for (int i = 0; ok && i < MAX(found.count, 1); i++) {
        const char *base = found.count ? model->tensors.items[found.items[i]].path : glob;
        const char *path = arena_printf(&job->arena, "%s%s", base, suffix);
        const Tensor *tensor = model->origin->find(model, path, &job->arena, error);
        if (tensor)
            vec_push(&job->listed.tensors, *tensor);
    }
    vec_free(&found);
    return job->listed.tensors.count > before;
}

static bool list_tensors(Job *job, const Request *request, const Model *model, Error *error) {
    char **globs = arena_array(&job->arena, char *, request->argument_count);
    int count = 0;
    for (int i = 1; i < request->argument_count; i++) {
        char *argument = request->arguments[i];
        if (!model->origin || !strchr(argument, '@') || model_find_tensor(model, argument) != NONE)
            globs[count++] = argument;
        else if (!add_derived(job, model, argument, error))
            return false;
    }
    return (!count && request->argument_count > 1) || add_matching(job, model, globs, count, error);
}

static void keep(void *context, int index, const Scanned *scanned) {
    Job *job = context;
    if (scanned->failure)
        job->failures[index] = arena_string(&job->arena, scanned->failure);
    else
        job->stats[index] = arena_copy(&job->arena, &scanned->stats, 1, sizeof(Stats));
}

static void print_json(const Job *job, const Model *model, const Outline *rows) {
    JsonWriter writer = {.file = stdout};
    json_begin_object(&writer, NULL);
    json_begin_array(&writer, "tensors");
    for (int row = 0; row < rows->nodes.count; row++) {
        int index = rows->nodes.items[row].ref;
        const Tensor *tensor = &job->listed.tensors.items[index];
        cJSON *json = cJSON_CreateObject();
        json_add_text(json, "path", tensor->path);
        stats_to_json(json, &tensor->array, job->stats[index]);
        if (job->failures[index])
            json_add_text(json, "error", job->failures[index]);
        if (tensor->note)
            json_add_text(json, "note", tensor->note);
        json_write(&writer, NULL, json);
    }
    json_end(&writer);
    problems_to_json(&writer, model);
    json_end(&writer);
}

/* A damaged source has its own message, which says more. */
static bool check_all_read(const Job *job, const Model *model, Error *error) {
    for (int i = 0; i < job->listed.tensors.count && !model->problems.count; i++)
        if (job->failures[i]) {
            error_set(error, "%s", job->failures[i]);
            return select_blame(model, &job->listed.tensors.items[i], error);
        }
    return true;
}

static bool scan_and_print(Job *job, const Request *request, const Model *model, Error *error) {
    IntVec all = {0};
    for (int i = 0; i < job->listed.tensors.count; i++)
        vec_push(&all, i);
    job->stats = arena_array(&job->arena, const Stats *, all.count);
    job->failures = arena_array(&job->arena, const char *, all.count);
    Subject subject = {.model = &job->listed, .stats = job->stats};
    Table *table = stats_table_new(&subject);
    const char *sort = request_text(request, "sort");
    int column = NONE;
    Meter meter;
    Progress *progress = meter_start(&meter, "reading");
    bool ok = (!sort || table_find_column(table, sort, &column, error)) &&
              scan_tensors(&job->listed, all.items, all.count, keep, job, progress, error);
    meter_stop(&meter);
    if (ok)
        table_set_items(table, &all, column, request_has(request, "reverse"));
    if (ok && request_has(request, "json"))
        print_json(job, model, &table->outline);
    else if (ok)
        output_outline(&table->outline);
    outline_free(&table->outline);
    vec_free(&all);
    return ok && check_all_read(job, model, error);
}

static Status report(const Request *request, const Model *model, Error *error) {
    Job job = {0};
    bool ok =
        list_tensors(&job, request, model, error) && scan_and_print(&job, request, model, error);
    vec_free(&job.listed.tensors);
    arena_free(&job.arena);
    return status_of(ok);
}

static Status run(const Request *request, Error *error) {
    return request_report(request, report, error);
}

static const Option options[] = {
    {"sort", "COLUMN", "sort by a column: names from A, numbers from the largest", 0},
    {"reverse", NULL, "turn the order round", 0},
    OPTION_JSON,
    {0},
};

const Command command_stats = {"stats", "SOURCE [GLOB...]", "exact statistics of each tensor",
                               options, run};
