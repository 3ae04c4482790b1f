#include "report/map/figures.h"

#include <math.h>

static const struct {
    const char *title, *worst;
    MapDigits digits;
    bool is_fraction;
} metrics[METRIC_COUNT] = {
    [METRIC_ERROR] = {"error, in %", "Worst", {5, 4, 3}, true},
    [METRIC_COSINE] = {"cosine", "Worst", {7, 6, 5}, false},
    [METRIC_RMS] = {"rms", "Most unusual", {6, 5, 4}, false},
    [METRIC_ABSMAX] = {"absmax", "Most unusual", {5, 4, 3}, false},
    [METRIC_KURTOSIS] = {"kurtosis", "Highest", {5, 4, 3}, false},
    [METRIC_ZEROS] = {"zeros, in %", "Most zeros", {5, 4, 3}, true},
    [METRIC_BITS] = {"bits", "Fewest bits", {4, 4, 3}, false},
    [METRIC_PARAMS] = {"params", "Largest", {5, 4, 4}, false},
    [METRIC_GRADIENT] = {"gradient rms", "Most unusual", {6, 6, 4}, false},
    [METRIC_UPDATE] = {"update, estimated", "Most unusual", {6, 6, 4}, false},
};

const char *map_metric_title(Metric metric) {
    return metrics[metric].title;
}

const char *map_worst_title(Metric metric) {
    return metrics[metric].worst;
}

MapDigits map_digits(const MapScores *scores) {
    MapDigits digits = metrics[scores->metric].digits;
    for (int i = 0; i < scores->type_count; i++)
        digits.most = digits.usual = MAX(digits.most, (int)strlen(scores->types[i].name));
    return digits;
}

static bool fits(Digits digits, int width) {
    return text_columns(digits.text) <= width;
}

static Digits without_leading_zero(Digits digits) {
    return text_starts(digits.text, "0.") ? digits_printf("%s", digits.text + 1) : digits;
}

/* Each has `precision` digits: ".021", "12k" and "2.1e-5". */

static Digits in_decimals(double value, int precision) {
    Digits rounded = digits_printf("%.*e", precision - 1, value); /* .09999 is .100, not .1000 */
    int decimals = precision - 1 - (int)strtol(strchr(rounded.text, 'e') + 1, NULL, 10);
    return without_leading_zero(digits_printf("%.*f", CLAMP(decimals, 0, 40), value));
}

static Digits in_thousands(double value, int precision) {
    int thousands = CLAMP((int)floor(log10(value) / 3), 1, 4);
    return digits_printf("%s%c", in_decimals(value / pow(1000, thousands), precision).text,
                         " kMBT"[thousands]);
}

static Digits with_exponent(double value, int precision) {
    Digits digits = digits_printf("%.*e", precision - 1, value);
    char *exponent = strchr(digits.text, 'e');
    *exponent = '\0';
    return digits_printf("%se%ld", digits.text, strtol(exponent + 1, NULL, 10));
}

/* It is 1 only if nothing has turned. */
static Digits cosine_figure(double value, int width) {
    if (value >= 1)
        return digits_printf("1");
    int decimals = CLAMP(width - (value < 0 ? 3 : 1), 1, 9);
    return without_leading_zero(
        digits_printf("%.*f", decimals, fmin(value, 1 - pow(10, -decimals))));
}

Digits map_number(Metric metric, double value, int width) {
    if (metric == METRIC_COSINE)
        return cosine_figure(value, width);
    value *= metrics[metric].is_fraction ? 100 : 1;
    if (value == 0 || isinf(value))
        return digits_printf("%s", value == 0 ? "0" : "Inf");
    if (value < 1000 && value == floor(value))
        return digits_printf("%.0f", value);
    for (int precision = 3; precision > 0; precision--) {
        Digits plain = value < 1e4 ? in_decimals(value, precision) : in_thousands(value, precision);
        if (fits(plain, width))
            return plain;
        if (value >= 1000 && fits(in_thousands(value, precision), width))
            return in_thousands(value, precision);
        if (fits(with_exponent(value, precision), width))
            return with_exponent(value, precision);
    }
    return digits_printf("%s", value < 1 ? "~0" : "big");
}

static const char *type_of(const Tensor *tensor) {
    return dtype_name(tensor_form(tensor)->dtype);
}

Digits map_figure(const MapScores *scores, int cell, int width) {
    const MapScore *score = &scores->cells[cell];
    if (score->state != SCORE_KNOWN)
        return digits_printf("%s", score->state == SCORE_BROKEN ? "NaN" : map_glyph(score));
    if (scores->metric == METRIC_BITS && width >= map_digits(scores).usual) {
        Digits name = digits_printf("%s", type_of(map_typed_tensor(scores->readings->map, cell)));
        if (fits(name, width))
            return name;
    }
    return map_number(scores->metric, score->value, width);
}

const char *map_glyph(const MapScore *score) {
    static const char *const others[] = {
        [SCORE_PENDING] = "·", [SCORE_UNKNOWN] = "?", [SCORE_BROKEN] = "N"};
    static const char *const above[MAP_SHADES + 1] = {".", ".", ":", ":", "+", "+", "*", "#", "@"};
    static const char *const below[MAP_SHADES + 1] = {".", ".", ",", ",", "-", "-", "=", "%", "W"};
    if (score->state != SCORE_KNOWN)
        return others[score->state];
    if (score->value == 0 && score->shade < 0)
        return "0";
    return score->shade < 0 ? below[-score->shade] : above[score->shade];
}

Style map_style(const MapScore *score) {
    if (score->state != SCORE_KNOWN)
        return score->state == SCORE_BROKEN ? STYLE_ERROR : STYLE_DIM;
    if (score->shade <= -MAP_SHADES / 2)
        return STYLE_ACCENT;
    if (score->shade >= MAP_SHADES - 1)
        return STYLE_WARNING;
    return score->shade >= MAP_SHADES / 2 ? STYLE_DTYPE : STYLE_PLAIN;
}

const char *map_add_cell_name(Text *text, const ModelMap *map, int cell) {
    tensor_add_name(text, model_map_tensor(map, cell));
    if (map->cells.items[cell].is_stacked)
        text_addf(text, "[%d]", map->cells.items[cell].expert);
    return text_string(text);
}

static void add_types(Line *line, const ModelMap *map, int cell) {
    const Tensor *typed = map_typed_tensor(map, cell);
    line_addf(line, STYLE_DTYPE, "  %s", type_of(model_map_tensor(map, cell)));
    if (map->diff && typed)
        line_addf(line, STYLE_DTYPE, " → %s", type_of(typed));
}

void map_describe_cell(Line *line, const MapScores *scores, int cell, int width) {
    const ModelMap *map = scores->readings->map;
    const MapScore *score = &scores->cells[cell];
    Line facts = {0};
    add_types(&facts, map, cell);
    if (score->state >= SCORE_KNOWN && !isnan(score->value)) {
        Digits value = scores->metric == METRIC_PARAMS
                           ? number_grouped((int64_t)score->value)
                           : number_rounded(score->value, scores->metric == METRIC_COSINE ? 8 : 4);
        line_addf(&facts, STYLE_BOLD, "  %s %s", metric_names[scores->metric], value.text);
    }
    if (score->state == SCORE_BROKEN)
        line_add(&facts, STYLE_ERROR, "  has NaN or Inf");
    if (score->state != SCORE_PENDING && scores->readings->cells[cell].note)
        line_addf(&facts, STYLE_WARNING, "  %s", scores->readings->cells[cell].note);
    Text name = {0};
    line_add_tail(line, STYLE_PLAIN, map_add_cell_name(&name, map, cell),
                  MAX(width - facts.width, width / 3));
    line_add_line(line, &facts);
    text_free(&name);
    line_free(&facts);
}

/* As in "dec 3 down", or "12 #200 e_up" for an expert. */
static void add_place(Text *text, const ModelMap *map, const MapCell *cell) {
    const MapRow *row = &map->rows.items[cell->row];
    const MapSection *section = &map->sections.items[row->section];
    const MapColumn *column = &map->columns.items[cell->column];
    if (section->tag && map->stack_count > 1)
        text_addf(text, "%s ", section->tag);
    text_add(text, row->label);
    if (cell->expert != NONE)
        text_addf(text, " #%d", cell->expert);
    if (section->title || cell->column != section->first_column)
        text_addf(text, " %s", column->label);
}

void map_add_worst(Line *line, const MapScores *scores, int cell, int width) {
    enum { ROOM_FOR_NAMES = 48, ROOM_FOR_DIGITS = 22 };
    const ModelMap *map = scores->readings->map;
    MapDigits all = map_digits(scores);
    int digits = width >= ROOM_FOR_DIGITS ? all.most : MAX(all.fewest, 4);
    Line facts = {0};
    line_space(&facts, 1);
    line_add_right(&facts, STYLE_BOLD, map_figure(scores, cell, digits).text, 1 + digits);
    if (map->diff && width >= ROOM_FOR_DIGITS && map_typed_tensor(map, cell))
        line_addf(&facts, STYLE_DTYPE, " %-7s", type_of(map_typed_tensor(map, cell)));
    int room = MAX(width - facts.width, 1);
    int end = line->width + room;
    Text name = {0};
    if (width >= ROOM_FOR_NAMES)
        map_add_cell_name(&name, map, cell);
    else
        add_place(&name, map, &map->cells.items[cell]);
    const MapRow *row = &map->rows.items[map->cells.items[cell].row];
    bool is_path = width >= ROOM_FOR_NAMES || !map->sections.items[row->section].title;
    line_add_tail(line, STYLE_PLAIN, text_string(&name), is_path ? room : INT32_MAX);
    line_fit(line, end);
    line_add_line(line, &facts);
    text_free(&name);
    line_free(&facts);
}

void map_describe_gaps(Line *line, const MapScores *scores) {
    const ModelMap *map = scores->readings->map;
    bool of_both = map->diff && metric_pass(scores->metric) != MAP_PASS_STATS;
    if (scores->unknown)
        line_add_fact(line, STYLE_WARNING, "%s without a figure",
                      number_counted(scores->unknown, "cell").text);
    if (of_both && map->added)
        line_add_fact(line, STYLE_WARNING, "%s only in the second",
                      number_counted(map->added, "tensor").text);
}

void map_describe_losses(Line *line, const MapScores *scores) {
    for (int i = 0; i < scores->loss_count && scores->losses[i].median > 0; i++) {
        if (i)
            line_add(line, STYLE_DIM, ",");
        else
            line_add_fact(line, STYLE_DIM, "median");
        line_addf(line, STYLE_DTYPE, " %s", scores->losses[i].type);
        line_addf(line, STYLE_PLAIN, " %s",
                  map_number(METRIC_ERROR, scores->losses[i].median, 3).text);
    }
}
