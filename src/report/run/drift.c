#include "report/run/drift.h"

#include "base/number.h"
#include "report/describe.h"

#include <math.h>

enum { FIGURE_COLUMNS = 9, LEAST_NAME = 16, LEAST_SPARKLINE = 5, WIDEST_SPARKLINE = 48 };
enum { WIDEST_CELL = 3, PRINTED_COLUMNS = 120 };

typedef struct {
    Outline outline;
    Drift *drift;
    int *modules; /* the drift's, by those of the subject */
    int shown;
    int name_columns; /* that would show every name and type */
} Rows;

static const struct {
    const char *title, *key;
    int digits;
    double least_factor; /* that a sparkline spans, so that next to nothing looks like nothing */
} measures[DRIFT_MEASURES] = {{"weight", "norm", 4, 1.1}, {"change", "change", 3, 4}};

static int checkpoint_count(const Rows *rows) {
    return rows->drift->model->snapshots.count;
}

static int width_of(const Rows *rows) {
    int printed = MAX(PRINTED_COLUMNS, rows->name_columns + PRINTED_COLUMNS / 2);
    return rows->outline.width ? rows->outline.width : printed;
}

/* Few checkpoints get the same few columns each. */
static int sparkline_columns(const Rows *rows) {
    int count = checkpoint_count(rows);
    int names = MIN(rows->name_columns, width_of(rows) * 2 / 5);
    int room = (width_of(rows) - names) / DRIFT_MEASURES - FIGURE_COLUMNS - 2;
    room = CLAMP(room, LEAST_SPARKLINE, WIDEST_SPARKLINE);
    return count > room ? room : count * MIN(room / count, WIDEST_CELL);
}

/* Where a measure's figure starts. */
static int column_of(const Rows *rows, DriftMeasure measure) {
    int each = FIGURE_COLUMNS + 2 + sparkline_columns(rows);
    int first = MIN(rows->name_columns, width_of(rows) - DRIFT_MEASURES * each);
    return MAX(first, LEAST_NAME) + (int)measure * each + 1;
}

/* The largest of these checkpoints' figures; NaN if one is not finite. */
static double largest_of(const Rows *rows, int module, DriftMeasure measure, int first, int end) {
    double largest = DRIFT_UNKNOWN;
    for (int i = first; i < end; i++) {
        double figure = drift_figure(rows->drift, i, module, measure);
        if (!isfinite(figure))
            return NAN;
        largest = fmax(largest, figure);
    }
    return largest;
}

static int first_in_column(const Rows *rows, int column) {
    return (int)((int64_t)column * checkpoint_count(rows) / sparkline_columns(rows));
}

static int end_of_column(const Rows *rows, int column) {
    return MAX(first_in_column(rows, column + 1), first_in_column(rows, column) + 1);
}

/* On a logarithmic scale of its own. The checkpoint whose figures are shown stands out. */
static void add_sparkline(const Rows *rows, int module, DriftMeasure measure, Line *line) {
    int width = sparkline_columns(rows);
    double figures[WIDEST_SPARKLINE];
    double low = INFINITY;
    double high = 0;
    for (int i = 0; i < width; i++) {
        figures[i] =
            largest_of(rows, module, measure, first_in_column(rows, i), end_of_column(rows, i));
        if (figures[i] > 0) {
            low = fmin(low, figures[i]);
            high = fmax(high, figures[i]);
        }
    }
    double range = log(high / low);
    double span = fmax(range, log(measures[measure].least_factor));
    for (int i = 0; i < width; i++) {
        bool is_shown =
            rows->shown >= first_in_column(rows, i) && rows->shown < end_of_column(rows, i);
        double height = figures[i] > 0 ? (log(figures[i] / low) + (span - range) / 4) / span : 0;
        if (isnan(figures[i]))
            line_add(line, STYLE_ERROR, "×");
        else if (figures[i] == DRIFT_UNKNOWN)
            line_space(line, 1);
        else
            line_add_level(line, is_shown ? STYLE_BOLD : STYLE_ACCENT, 1.0 / 16 + height * 0.75);
    }
}

static void add_figure(const Rows *rows, int module, DriftMeasure measure, Line *line) {
    double figure = drift_figure(rows->drift, rows->shown, module, measure);
    int end = column_of(rows, measure) + FIGURE_COLUMNS;
    Style style = figure == 0 ? STYLE_FROZEN : STYLE_PLAIN;
    if (figure == DRIFT_UNKNOWN)
        line_add_right(line, STYLE_DIM, rows->drift->columns[rows->shown].is_ready ? "-" : "…",
                       end);
    else
        line_add_right(line, isfinite(figure) ? style : STYLE_ERROR,
                       number_rounded(figure, measures[measure].digits).text, end);
}

static void add_line(Outline *outline, int node, Line *line) {
    const Rows *rows = (const Rows *)outline;
    int index = outline->nodes.items[node].ref;
    const Module *module = model_module(outline->subject->model, index);
    int own = rows->modules[index];
    int room = column_of(rows, 0) - 1;
    bool is_finite = isfinite(drift_figure(rows->drift, rows->shown, own, DRIFT_NORM));
    outline_add_indent(outline, node, line);
    line_add(line, is_finite ? STYLE_PLAIN : STYLE_ERROR, module->label);
    if (index != ROOT_MODULE && module->type &&
        line->width + 2 + text_columns(module->type) <= room) {
        line_space(line, 1);
        describe_type(line, module);
    }
    line_truncate(line, room);
    for (DriftMeasure measure = 0; measure < DRIFT_MEASURES; measure++) {
        add_figure(rows, own, measure, line);
        line_space(line, 1);
        add_sparkline(rows, own, measure, line);
    }
}

static void add_head(Outline *outline, Line *line) {
    line_add(line, STYLE_DIM, outline->width ? "  module" : "module");
    for (DriftMeasure measure = 0; measure < DRIFT_MEASURES; measure++)
        line_add_right(line, STYLE_DIM, measures[measure].title,
                       column_of((const Rows *)outline, measure) + FIGURE_COLUMNS);
}

static void add_path(Outline *outline, int node, Text *text) {
    const Model *model = outline->subject->model;
    int module = outline->nodes.items[node].ref;
    if (module == ROOT_MODULE)
        text_add(text, model_module(model, ROOT_MODULE)->label);
    else
        model_add_path(text, model, ROOT_MODULE, module);
}

static Target target_of(Outline *outline, int node) {
    return TARGET(MODULE, outline->nodes.items[node].ref);
}

static void done(Outline *outline) {
    drift_release(((Rows *)outline)->drift);
    free(((Rows *)outline)->modules);
}

/* For each module, whether there is anything in it to measure. The caller frees it. */
static bool *find_measured(const Model *model) {
    bool *is_measured = mem_array(bool, model_module_count(model));
    is_measured[ROOT_MODULE] = true;
    for (int i = 0; i < model_tensor_count(model); i++) {
        const Tensor *tensor = model_tensor(model, i);
        if (!drift_counts(model, tensor))
            continue;
        for (int at = tensor->module; !is_measured[at]; at = model_module(model, at)->parent)
            is_measured[at] = true;
    }
    return is_measured;
}

static void add_modules(Rows *rows, const bool *is_measured, int index) {
    const Module *module = model_module(rows->outline.subject->model, index);
    int type_columns = module->type && index != ROOT_MODULE ? 2 + text_columns(module->type) : 0;
    rows->name_columns =
        MAX(rows->name_columns, 2 * module->depth + 2 + text_columns(module->label) + type_columns);
    outline_begin(&rows->outline, 0, index, 0, index == ROOT_MODULE);
    for (int i = 0; i < module->child_count; i++)
        if (is_measured[module->children[i]])
            add_modules(rows, is_measured, module->children[i]);
    outline_end(&rows->outline);
}

Outline *drift_rows_new(const Subject *subject, Drift *drift) {
    static const OutlineOps ops = {
        .line = add_line, .name = add_path, .target = target_of, .head = add_head, .done = done};
    const Model *model = subject->model;
    Rows *rows = outline_new(sizeof *rows, &ops, subject);
    rows->drift = drift_retain(drift);
    rows->modules = drift_match_modules(model, drift->model);
    drift_rows_show(&rows->outline, model->snapshot);
    bool *is_measured = find_measured(model);
    add_modules(rows, is_measured, ROOT_MODULE);
    free(is_measured);
    outline_refresh(&rows->outline);
    return &rows->outline;
}

void drift_rows_show(Outline *outline, int snapshot) {
    Rows *rows = (Rows *)outline;
    rows->shown = snapshot == NONE ? checkpoint_count(rows) - 1 : snapshot;
}

void drift_rows_explain(Outline *outline, Line *line) {
    const Rows *rows = (const Rows *)outline;
    const Drift *drift = rows->drift;
    const Snapshot *shown = &drift->model->snapshots.items[rows->shown];
    const DriftColumn *column = &drift->columns[rows->shown];
    int ready = drift_count_ready(drift);
    line_addf(line, STYLE_DIM, "weight: L2 norm at step %s", number_grouped(shown->step).text);
    if (column->is_ready && column->failure)
        line_add_fact(line, STYLE_ERROR, "%s", column->failure);
    else if (rows->shown)
        line_add_fact(line, STYLE_DIM, "change: relative, since %s",
                      number_grouped(shown[-1].step).text);
    if (ready < checkpoint_count(rows))
        line_add_fact(line, STYLE_ACCENT, "%d of %d read", ready, checkpoint_count(rows));
}

static cJSON *module_to_json(const Drift *drift, int module) {
    cJSON *json = cJSON_CreateObject();
    json_add(json, "path", module_path_to_json(drift->model, module));
    for (DriftMeasure measure = 0; measure < DRIFT_MEASURES; measure++) {
        cJSON *list = json_add(json, measures[measure].key, cJSON_CreateArray());
        for (int i = 0; i < drift->model->snapshots.count; i++) {
            double figure = drift_figure(drift, i, module, measure);
            cJSON_AddItemToArray(list, figure == DRIFT_UNKNOWN ? cJSON_CreateNull()
                                                               : json_new_real(figure, true));
        }
    }
    return json;
}

static void modules_to_json(JsonWriter *writer, const Drift *drift, const bool *is_measured,
                            int index) {
    const Module *module = model_module(drift->model, index);
    json_write(writer, NULL, module_to_json(drift, index));
    for (int i = 0; i < module->child_count; i++)
        if (is_measured[module->children[i]])
            modules_to_json(writer, drift, is_measured, module->children[i]);
}

void drift_to_json(JsonWriter *writer, const Drift *drift) {
    const Model *model = drift->model;
    bool *is_measured = find_measured(model);
    json_begin_array(writer, "modules");
    modules_to_json(writer, drift, is_measured, ROOT_MODULE);
    json_end(writer);
    free(is_measured);
}
