#include "architecture/axes/selection.h"
#include "cli/command.h"
#include "cli/meter.h"
#include "cli/output.h"
#include "cli/provenance.h"
#include "report/tensor/values.h"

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

static bool prepare(Printer *printer, const Array *array, const PrintOptions *options,
                    Error *error) {
    Work work = {.doing = "printing",
                 .download = download_of_print(array, options, true),
                 .cheaper = "take a slice"};
    Meter meter;
    if (!meter_start(&meter, work, error))
        return false;
    bool ok = printer_prepare(printer, options, &meter.progress, error);
    meter_stop(&meter);
    return ok;
}

static bool print_json(const Selection *selection, Error *error) {
    Work work = {.doing = "printing",
                 .download = download_of_array(selection->array),
                 .cheaper = "take a slice",
                 .prints = true};
    Meter meter;
    if (!meter_start(&meter, work, error))
        return false;
    bool ok = values_to_json(&(JsonWriter){.file = stdout}, selection, error);
    meter_stop(&meter);
    return ok;
}

static bool print_values(const Selection *selection, const PrintOptions *options, Line *line,
                         Error *error) {
    Printer *printer = printer_new(selection->array);
    Text text = {0};
    bool ok = prepare(printer, selection->array, options, error);
    for (int64_t i = 0; ok && i < printer_line_count(printer); i++) {
        text_clear(&text);
        ok = printer_line(printer, i, &text, error);
        values_style(line, text_string(&text));
        if (ok && !output_line(line))
            break;
    }
    text_free(&text);
    printer_free(printer);
    if (ok)
        values_footer(line, selection);
    return ok;
}

static bool print_selection(const Request *request, const Selection *selection,
                            const PrintOptions *options, Error *error) {
    if (request_has(request, "json"))
        return print_json(selection, error);
    Line line = {0};
    bool ok = request_has(request, "brief") ? values_brief(&line, selection, error)
                                            : print_values(selection, options, &line, error);
    if (ok)
        output_line(&line);
    line_free(&line);
    return ok;
}

static bool show_tensor(const Request *request, const Model *model, const PrintOptions *options,
                        Error *error) {
    Selection selection;
    if (!select_tensor(model, request->arguments[1], request->arena, &selection, error))
        return false;
    if (!print_selection(request, &selection, options, error))
        return select_blame(model, selection.tensor, error);
    tell_provenance(selection.tensor);
    return true;
}

static Status run(const Request *request, Error *error) {
    PrintOptions options;
    if (!read_print_options(request, &options, error))
        return STATUS_ERROR;
    Model *model = request_open(request, 0, error);
    if (!model)
        return STATUS_ERROR;
    bool ok = show_tensor(request, model, &options, error);
    model_release(model);
    return status_of(ok);
}

static const Option options[] = {
    {"precision", "N", "digits after the point (4)", 0},
    {"threshold", "N", "show only the edges of a tensor with more values than this (1000)", 0},
    {"edge-items", "N", "values shown at each end of an axis (3)", 0},
    {"line-width", "N", "columns before a row wraps (80)", 0},
    {"sci", "auto|on|off", "scientific notation (auto)", 0},
    {"preset", "default|short|full", "set all of these at once; single options override it", 0},
    {"brief", NULL, "print one line", 0},
    OPTION_JSON,
    {0},
};

const Command command_show = {"show", "SOURCE TENSOR", "a tensor's values, as PyTorch prints them",
                              options, run};
