#include "architecture/axes/selection.h"
#include "cli/command.h"
#include "cli/meter.h"
#include "cli/output.h"
#include "cli/provenance.h"
#include "report/tensor/labels.h"
#include "report/tensor/top.h"
#include "report/tensor/values.h"

typedef struct {
    const Request *request;
    PrintOptions print;
    int64_t top;      /* 0 for all values */
    JsonWriter *json; /* NULL for text */
    AxisGuide guide;
    Meter meter;
    bool is_metered;
} Showing;

static void stop_meter(Showing *showing) {
    if (showing->is_metered)
        meter_stop(&showing->meter);
    showing->is_metered = false;
}

static bool read_print_options(const Request *request, PrintOptions *options, Error *error) {
    int preset = PRESET_DEFAULT;
    int sci = SCI_AUTO;
    if (!request_choice(request, "preset", preset_names, &preset, error) ||
        !request_choice(request, "sci", sci_mode_names, &sci, error))
        return false;
    *options = print_presets[preset];
    options->sci = sci;
    return request_int(request, "precision", 0, LIMIT_PRECISION, &options->precision, error) &&
           request_int(request, "threshold", 0, INT64_MAX, &options->threshold, error) &&
           request_int(request, "edge-items", 0, LIMIT_ELEMENTS, &options->edge_items, error) &&
           request_int(request, "line-width", 1, LIMIT_LINE_WIDTH, &options->line_width, error);
}

/* The bar of a lone tensor is shown until its first line is. */
static bool put_line(void *context, Line *line) {
    Showing *showing = context;
    if (!showing->meter.work.prints)
        stop_meter(showing);
    return output_line(line);
}

static bool print_values(Showing *showing, const Selection *selection, Line *line, Error *error) {
    Printer *printer = printer_new(selection->array);
    Text text = {0};
    bool ok = printer_prepare(printer, &showing->print, &showing->meter.progress, error);
    for (int64_t i = 0; ok && i < printer_line_count(printer); i++) {
        text_clear(&text);
        ok = printer_line(printer, i, &text, error);
        values_style(line, text_string(&text));
        if (ok && !put_line(showing, line))
            break;
    }
    text_free(&text);
    printer_free(printer);
    if (ok)
        values_footer(line, selection);
    return ok;
}

/* The values are worth listing even if the tokenizer cannot be read. */
static bool print_top(Showing *showing, const Selection *selection, Error *error) {
    Selection whole;
    if (!select_slice(&showing->guide, selection->tensor, "", showing->request->arena, &whole,
                      error))
        return false;
    Error unread;
    if (!labels_read(whole.meanings, &unread)) {
        error_prefix(&unread, "tokens have no labels");
        output_message(unread.text);
    }
    Progress *progress = &showing->meter.progress;
    if (showing->json)
        return top_to_json(showing->json, selection, &whole, (int)showing->top, progress, error);
    return top_to_lines((LineSink){put_line, showing}, selection, &whole, (int)showing->top,
                        progress, error);
}

static bool print_json(Showing *showing, const Selection *selection, Error *error) {
    if (!array_check_readable(selection->array, error))
        return false;
    values_begin_json(showing->json, selection);
    bool ok = showing->top ? print_top(showing, selection, error)
                           : values_to_json(showing->json, selection->array, error);
    values_end_json(showing->json, selection);
    return ok;
}

static bool print_selection(Showing *showing, const Selection *selection, Error *error) {
    if (showing->json)
        return print_json(showing, selection, error);
    if (showing->top)
        return print_top(showing, selection, error);
    Line line = {0};
    bool ok = request_has(showing->request, "brief")
                  ? values_brief(&line, selection, error)
                  : print_values(showing, selection, &line, error);
    if (ok)
        put_line(showing, &line);
    line_free(&line);
    return ok;
}

static void print_name(const Selection *selection, bool is_first) {
    Line line = {0};
    Text name = {0};
    if (!is_first)
        output_line(&line);
    line_addf(&line, STYLE_BOLD, "%s%s", tensor_add_name(&name, selection->tensor),
              selection->slice);
    output_line(&line);
    text_free(&name);
    line_free(&line);
}

static bool print_all(Showing *showing, const Selections *found, Error *error) {
    bool is_list = showing->json && found->are_of_glob;
    if (is_list) {
        json_begin_object(showing->json, NULL);
        json_begin_array(showing->json, "tensors");
    }
    bool ok = true;
    for (int i = 0; ok && i < found->count && !output_has_no_reader(); i++) {
        const Selection *selection = &found->items[i];
        if (found->are_of_glob && !showing->json)
            print_name(selection, i == 0);
        ok = print_selection(showing, selection, error) ||
             select_blame(showing->guide.model, selection->tensor, error);
        if (ok)
            tell_provenance(selection->tensor);
    }
    if (is_list) {
        json_end(showing->json);
        json_end(showing->json);
    }
    return ok;
}

static int64_t download_of(const Showing *showing, const Array *array) {
    if (showing->top)
        return download_in_order(array);
    if (showing->json)
        return download_of_array(array);
    if (request_has(showing->request, "brief"))
        return 0;
    return download_of_print(array, &showing->print, true);
}

static Work work_of(const Showing *showing, const Selections *found) {
    Work work = {.doing = "printing",
                 .cheaper = "take a slice",
                 .prints = showing->json || found->are_of_glob};
    int64_t labels = 0;
    for (const Selection *one = found->items; one < vec_end(found); one++) {
        work.download = capped_add(work.download, download_of(showing, one->array));
        if (showing->top && !labels)
            labels = labels_download(one->meanings);
    }
    work.download = capped_add(work.download, labels);
    return work;
}

static bool show(Showing *showing, const Model *model, Error *error) {
    const Request *request = showing->request;
    Selections found;
    if (!select_many(model, request->arguments[1], false, request->arena, &found, error))
        return false;
    if (!meter_start(&showing->meter, work_of(showing, &found), error))
        return found.are_of_glob ? false : select_blame(model, found.items->tensor, error);
    showing->is_metered = true;
    showing->guide.model = model;
    bool ok = print_all(showing, &found, error);
    axes_guide_free(&showing->guide);
    stop_meter(showing);
    return ok;
}

static Status run(const Request *request, Error *error) {
    JsonWriter writer = {.file = stdout};
    Showing showing = {request, .json = request_has(request, "json") ? &writer : NULL};
    if (!read_print_options(request, &showing.print, error) ||
        !request_int(request, "top", 1, LIMIT_TOP, &showing.top, error))
        return STATUS_ERROR;
    Model *model = request_open(request, 0, error);
    if (!model)
        return STATUS_ERROR;
    bool ok = show(&showing, model, error);
    model_release(model);
    return status_of(ok);
}

static const Option options[] = {
    {"precision", "N", "digits after the point (default: 4)", 0},
    {"threshold", "N", "show only the edges of a tensor with more values than this (default: 1000)",
     0},
    {"edge-items", "N", "values shown at each end of an axis (default: 3)", 0},
    {"line-width", "N", "columns before a row wraps (default: 80)", 0},
    {"sci", "auto|on|off", "scientific notation (default: auto)", 0},
    {"preset", "default|short|full", "set all of these at once; single options override it", 0},
    {"top", "N", "list the values of largest magnitude; of logits, the likeliest tokens", 0},
    {"brief", NULL, "print one line", 0},
    OPTION_JSON,
    {0},
};

static const Example examples[] = {
    {"a slice", "show model 'lm_head.weight[:2, :8]' --precision 8"},
    {"the largest values", "show model lm_head.weight --top 5"},
    {0},
};

const Command command_show = {
    .name = "show",
    .arguments = "SOURCE TENSOR",
    .topic = TOPIC_VALUES,
    .summary = "a tensor's values, as PyTorch prints them",
    .options = options,
    .examples = examples,
    .run = run,
};
