#include "report/diff/diff.h"

#include "cli/command.h"
#include "cli/diff_graphs.h"
#include "cli/fitted.h"
#include "cli/meter.h"
#include "cli/output.h"
#include "cli/provenance.h"
#include "cli/recording.h"
#include "io/local.h"
#include "report/diff/merge.h"
#include "report/diff/pass.h"
#include "source/adapter/adapter.h"

#include <math.h>

typedef struct {
    DiffOptions options;
    DiffLayout layout;
    int64_t depth;
} Settings;

static bool read_tolerance(const Request *request, double *tolerance, Error *error) {
    const char *text = request_text(request, "tolerance");
    if (!text || diff_parse_tolerance(text, tolerance))
        return true;
    return fail(error, "--tolerance takes a number from 0 up, such as 1e-3, not '%s'", text);
}

static bool read_settings(const Request *request, Settings *settings, Error *error) {
    int order = DIFF_BY_ERROR;
    int count;
    char **renames = request_all(request, "rename", &count);
    settings->options = (DiffOptions){
        request->arguments + 2, request->argument_count - 2, renames, count, NAN, NULL};
    if (!read_tolerance(request, &settings->options.tolerance, error) ||
        !request_choice(request, "sort", diff_order_names, &order, error) ||
        !request_int(request, "depth", 1, INT32_MAX, &settings->depth, error))
        return false;
    settings->layout = (DiffLayout){.order = order,
                                    .reversed = request_has(request, "reverse"),
                                    .all = request_has(request, "all"),
                                    .flat = request_has(request, "flat"),
                                    .is_printed = true};
    return true;
}

/* A script that reads the JSON may not look for them there. */
static void tell_warnings(const Diff *diff) {
    Arena arena = {0};
    Messages notes = {0};
    int warnings = diff->pass ? pass_list_notes(diff, &arena, &notes) : 0;
    for (int i = 0; i < warnings; i++)
        output_message(notes.items[i]);
    vec_free(&notes);
    arena_free(&arena);
}

static void print_merge(const Diff *diff) {
    Line line = {0};
    merge_describe(&line, diff);
    output_line(&line);
    merge_explain(&line, diff);
    if (line.width)
        output_line(&line);
    line_free(&line);
}

static void print_diff(const Request *request, const Diff *diff, const Settings *settings) {
    if (request_has(request, "json")) {
        tell_warnings(diff);
        diff_to_json(&(JsonWriter){.file = stdout}, diff, settings->layout);
        return;
    }
    Subject subject = {.model = diff->pass ? diff->pass->sources[0] : diff->first};
    Outline *outline = diff_outline_new(&subject, diff, settings->layout);
    if (settings->depth)
        outline_open_to_depth(outline, (int)settings->depth);
    fitted_outline(outline);
    outline_free(outline);
    if (merge_has_verdict(diff))
        print_merge(diff);
}

/* A difference that leaves out what could not be read would mislead, so that is an error. */
static bool check_complete(const Diff *diff, Error *error) {
    const Model *damaged = diff->first->problems.count ? diff->first : diff->second;
    if (damaged->problems.count)
        return fail(error, "%s", damaged->problems.items[0]);
    for (int i = 0; i < diff->entries.count; i++) {
        const DiffEntry *entry = &diff->entries.items[i];
        if (entry->status == DIFF_UNREADABLE && entry->other)
            return fail(error, "%s; --keys compares without values", entry->note);
    }
    /* Weights that are not decoded are no damage, but rule out saying that nothing differs. */
    if (diff->counts[DIFF_UNREADABLE] && !diff_differs(diff))
        return fail(error, "%s", diff->doubts.list.items[0].text);
    return true;
}

static bool compare_values(Diff *diff, Error *error) {
    Work work = {.doing = "comparing",
                 .download = download_of_diff(diff),
                 .cheaper = "compare names and shapes with --keys"};
    Meter meter;
    if (!meter_start(&meter, work, error))
        return false;
    bool compared = diff_compare(diff, &meter.progress, error);
    meter_stop(&meter);
    return compared;
}

static Status report(const Request *request, Diff *diff, const Settings *settings, Error *error) {
    if (!request_has(request, "keys") && !compare_values(diff, error))
        return STATUS_ERROR;
    print_diff(request, diff, settings);
    if (!check_complete(diff, error))
        return STATUS_ERROR;
    return diff_differs(diff) ? STATUS_FINDING : STATUS_FINE;
}

static bool names_adapter(const char *word) {
    Model *model =
        local_has(word) ? source_open(word, &(SourceOptions){0}, NULL, &(Error){0}) : NULL;
    bool is_adapter = model && adapter_is_alone(model);
    model_release(model);
    return is_adapter;
}

static Status diff_tensors(const Request *request, const Model *first, const Model *second,
                           const Settings *settings, Error *error) {
    if (!pass_check_sources(first, second, &settings->options, error))
        return STATUS_ERROR;
    Diff *diff = diff_new(first, second, &settings->options, error);
    if (!diff && request->argument_count == 3 && names_adapter(request->arguments[2]))
        error_set(error, "'%s' is an adapter; to check a merge, write --adapter before it",
                  request->arguments[2]);
    if (!diff)
        return STATUS_ERROR;
    diff->graphs_differ = graphs_differ(first, second);
    Status status = report(request, diff, settings, error);
    diff_free(diff);
    return status;
}

static Status diff_pass(const Request *request, const Model *first, const Model *second,
                        Settings *settings, Error *error) {
    if (!request_has(request, "sort"))
        settings->layout.order = DIFF_BY_PATH;
    Pass pass;
    if (!pass_take(&pass, first, second, &settings->options, NULL, error))
        return STATUS_ERROR;
    Diff *diff = pass_diff(&pass, &settings->options, error);
    Status status = diff ? report(request, diff, settings, error) : STATUS_ERROR;
    diff_free(diff);
    pass_free(&pass);
    return status;
}

static Status run(const Request *request, Error *error) {
    Settings settings = {0};
    if (!read_settings(request, &settings, error))
        return STATUS_ERROR;
    Model *first = request_open(request, 0, error);
    Model *second = first ? request_open(request, 1, error) : NULL;
    if (second && !request_check_steps_taken(request, first, second, error))
        return request_close(second, request_close(first, STATUS_ERROR, error), error);
    Status status = STATUS_ERROR;
    if (second && !request_has(request, "keys"))
        pass_choose_default(first, second, &settings.options);
    if (second && request_has(request, "graph"))
        status = diff_graphs(request, first, second, (int)settings.depth, error);
    else if (second && pass_is_named(first, second, &settings.options))
        status = diff_pass(request, first, second, &settings, error);
    else if (second)
        status = diff_tensors(request, first, second, &settings, error);
    if (status != STATUS_ERROR) {
        bool has_step = request_has(request, "step"); /* then the other steps are no news */
        if (!has_step || has_doubts_of_its_own(first))
            tell_doubts(first);
        if (!has_step || has_doubts_of_its_own(second))
            tell_doubts(second);
    }
    model_release(second);
    model_release(first);
    return status;
}

static const Option options[] = {
    {"keys", NULL, "compare names and shapes only, from the headers", 0},
    {"graph", NULL, "compare the graphs' ops, not the tensors", 0},
    {"rename", "OLD=NEW", "replace OLD in the first source's names; may be repeated", 0},
    {"tolerance", "X",
     "the relative L2 error that a tensor may have (default: 0; for outputs it depends on the dtype)",
     0},
    {"sort", "error|cosine|max|changed|path", "the order within each module (default: error)", 0},
    {"reverse", NULL, "reverse the order", 0},
    {"flat", NULL, "list the tensors in one order, without their modules", 0},
    {"depth", "N", "show this many levels", 0},
    {"all", NULL, "list equal tensors too", 0},
    OPTION_RECORD,
    OPTION_JSON,
    {0},
};

static const Example examples[] = {
    {"what a fine-tune changed", "diff base tuned"},
    {"what changed between two checkpoints of a run",
     "diff output_dir output_dir --step 100 --step 200"},
    {"whether a LoRA was merged rightly", "diff base merged --adapter lora"},
    {"the first module whose outputs diverge, in two saved runs",
     "diff torch-run onnx-run '*@output'"},
    {0},
};

const Command command_diff = {
    .name = "diff",
    .arguments = "SOURCE SOURCE [GLOB...]",
    .topic = TOPIC_CHECKING,
    .summary = "what changed between two models",
    .options = options,
    .examples = examples,
    .run = run,
};
