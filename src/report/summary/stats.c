#include "report/summary/stats.h"

#include "report/describe.h"
#include "report/stamp.h"
#include "report/summary/summary.h"

#include <math.h>

enum { COUNT_WIDTH = 7 };

Digits stats_figure(double number) {
    if (isnan(number))
        return (Digits){"-"};
    bool whole = number == trunc(number) && fabs(number) < 1e7;
    Digits digits = number_rounded(number == 0 ? 0 : number, whole ? 7 : 4);
    return strlen(digits.text) > STATS_FIGURE_WIDTH ? number_rounded(number, 3) : digits;
}

static const Stats *stats_at(const Table *table, int item) {
    const Subject *subject = table->outline.subject;
    return subject->stats ? subject->stats[item] : NULL;
}

static const char *figure_text(double figure, Style style, Cell *cell) {
    cell->style = isnan(figure) ? STYLE_DIM : style;
    return cell_set(cell, stats_figure(figure).text);
}

/* Exact, unless that is too wide. */
static const char *count_text(double count, Style style, Cell *cell) {
    Digits digits = number_grouped((int64_t)count);
    cell->style = count ? style : STYLE_DIM;
    return cell_set(cell,
                    strlen(digits.text) > COUNT_WIDTH ? number_scaled(count).text : digits.text);
}

#define FIELD(field, format, style)                                                           \
    static double field##_number(const Table *table, int item) {                              \
        return stats_at(table, item) ? (double)stats_at(table, item)->field : NAN;            \
    }                                                                                         \
    static const char *field##_text(const Table *table, int item, Cell *cell) {               \
        return stats_at(table, item) ? format(field##_number(table, item), style, cell) : ""; \
    }

FIELD(min, figure_text, STYLE_PLAIN)
FIELD(max, figure_text, STYLE_PLAIN)
FIELD(mean, figure_text, STYLE_PLAIN)
FIELD(std, figure_text, STYLE_PLAIN)
FIELD(l2, figure_text, STYLE_PLAIN)
FIELD(absmax, figure_text, STYLE_PLAIN)
FIELD(kurtosis, figure_text, STYLE_PLAIN)
FIELD(nan, count_text, STYLE_ERROR)
FIELD(inf, count_text, STYLE_ERROR)
FIELD(zeros, count_text, STYLE_PLAIN)

const Column stats_columns[STATS_COLUMNS] = {
    {"min", min_text, min_number, STYLE_PLAIN, STATS_FIGURE_WIDTH, 2},
    {"max", max_text, max_number, STYLE_PLAIN, STATS_FIGURE_WIDTH, 2},
    {"mean", mean_text, mean_number, STYLE_PLAIN, STATS_FIGURE_WIDTH, 3},
    {"std", std_text, std_number, STYLE_PLAIN, STATS_FIGURE_WIDTH - 1, 1},
    {"l2", l2_text, l2_number, STYLE_PLAIN, STATS_FIGURE_WIDTH - 1, 6},
    {"nan", nan_text, nan_number, STYLE_PLAIN, COUNT_WIDTH, 1},
    {"inf", inf_text, inf_number, STYLE_PLAIN, COUNT_WIDTH, 3},
    {"zeros", zeros_text, zeros_number, STYLE_PLAIN, COUNT_WIDTH, 5},
    {"absmax", absmax_text, absmax_number, STYLE_PLAIN, STATS_FIGURE_WIDTH - 1, 12},
    {"kurtosis", kurtosis_text, kurtosis_number, STYLE_PLAIN, STATS_FIGURE_WIDTH - 1, 11},
};

static void add_foot(Outline *outline, Line *line) {
    Stats total = stats_none();
    const Model *model = outline->subject->model;
    Totals totals = {0};
    int unread = 0;
    for (int i = 0; i < outline->nodes.count; i++) {
        totals_add_tensor(&totals, model_tensor(model, outline->nodes.items[i].ref));
        const Stats *stats = stats_at((Table *)outline, outline->nodes.items[i].ref);
        if (stats)
            stats_merge(&total, stats);
        else
            unread++;
    }
    line_add(line, STYLE_BOLD, number_counted(outline->nodes.count - unread, "tensor").text);
    line_addf(line, STYLE_PLAIN, ", %s%s, ", number_counted(total.count, "value").text,
              totals.undecoded ? "*" : "");
    line_addf(line, total.nan ? STYLE_ERROR : STYLE_PLAIN, "%s NaN",
              number_grouped(total.nan).text);
    line_add(line, STYLE_PLAIN, ", ");
    line_addf(line, total.inf ? STYLE_ERROR : STYLE_PLAIN, "%s Inf",
              number_grouped(total.inf).text);
    if (unread)
        line_addf(line, STYLE_WARNING, "; %s not read", number_counted(unread, "tensor").text);
    describe_doubts(line, &model->doubts, &totals, "; ");
    stamp_describe(line, model);
}

Table *stats_table_new(const Subject *subject) {
    static const OutlineOps ops = {.line = table_line,
                                   .name = tensor_row_name,
                                   .target = tensor_row_target,
                                   .head = table_head,
                                   .foot = add_foot,
                                   .done = table_done};
    const Column columns[] = {
        tensor_path_column,
        {"dtype", tensor_dtype_text, NULL, STYLE_DTYPE, 0, 7},
        {"count", tensor_count_text, tensor_count_number, STYLE_PLAIN, 0, 8},
    };
    Table *table = outline_new(sizeof(Table), &ops, subject);
    table_add_columns(table, columns, COUNT_OF(columns));
    table_add_columns(table, stats_columns, STATS_COLUMNS);
    return table;
}

/* A double rounds an integer past 2^53, so that is read again from its place. */
static cJSON *extreme_to_json(const Array *array, double extreme, int64_t position) {
    Repr repr = array->dtype ? array->dtype->repr : REPR_NONE;
    bool may_be_rounded = (repr == REPR_I64 || repr == REPR_U64) && fabs(extreme) >= 0x1p53;
    if (!may_be_rounded || position == NONE)
        return figure_to_json(extreme);
    int64_t value;
    if (array->reader->ops->stats || !array_read_run(array, position, 1, &value, &(Error){0}))
        return figure_to_json(extreme);
    return repr_to_json(repr, &value, 0);
}

void stats_to_json(cJSON *json, const Array *array, const Stats *stats) {
    Stats known = stats ? *stats : stats_none();
    int64_t count = stats ? stats->count : array->count;
    json_add(json, "count", int_or_null(array->rank == NONE ? NONE : count));
    json_add(json, "min", extreme_to_json(array, known.min, known.min_at));
    json_add(json, "max", extreme_to_json(array, known.max, known.max_at));
    json_add(json, "mean", figure_to_json(known.mean));
    json_add(json, "std", figure_to_json(known.std));
    json_add(json, "l2", figure_to_json(known.l2));
    json_add(json, "absmax", figure_to_json(known.absmax));
    json_add(json, "kurtosis", figure_to_json(known.kurtosis));
    json_add(json, "nan", stats ? json_new_int(known.nan) : cJSON_CreateNull());
    json_add(json, "inf", stats ? json_new_int(known.inf) : cJSON_CreateNull());
    json_add(json, "zeros", stats ? json_new_int(known.zeros) : cJSON_CreateNull());
    json_add(json, "min_at", position_to_json(array, known.min_at));
    json_add(json, "max_at", position_to_json(array, known.max_at));
    json_add(json, "nan_at", position_to_json(array, known.nan_at));
    json_add(json, "inf_at", position_to_json(array, known.inf_at));
}
