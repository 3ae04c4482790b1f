#include "ui/tensor/print_options.h"

#include "base/number.h"

enum { WIDTH_STEP = 10, MOST_EDGE_ITEMS = 1000 };

bool print_options_equal(const PrintOptions *a, const PrintOptions *b) {
    return a->precision == b->precision && a->threshold == b->threshold &&
           a->edge_items == b->edge_items && a->line_width == b->line_width && a->sci == b->sci;
}

/* The preset that the options are, or NONE. */
static int preset_of(const PrintOptions *options) {
    for (int preset = 0; preset < PRESET_COUNT; preset++)
        if (print_options_equal(options, &print_presets[preset]))
            return preset;
    return NONE;
}

/* Past any tensor's size, a threshold is as good as none. */
static int64_t step_threshold(int64_t threshold, bool up) {
    const int64_t largest = INT64_C(10000000000);
    if (up)
        return threshold >= largest ? THRESHOLD_NONE : MAX(threshold * 10, 1);
    return threshold == THRESHOLD_NONE ? largest : threshold / 10;
}

bool print_options_act(App *app, Action action) {
    PrintOptions *options = &app->print;
    const struct {
        Action less, more;
        int64_t *option, step, least, most;
    } steps[] = {
        {ACTION_LESS_PRECISION, ACTION_MORE_PRECISION, &options->precision, 1, 0, LIMIT_PRECISION},
        {ACTION_LESS_EDGE, ACTION_MORE_EDGE, &options->edge_items, 1, 0, MOST_EDGE_ITEMS},
        {ACTION_LESS_WIDTH, ACTION_MORE_WIDTH, &options->line_width, WIDTH_STEP, WIDTH_STEP,
         LIMIT_LINE_WIDTH},
    };
    for (int i = 0; i < COUNT_OF(steps); i++)
        if (action == steps[i].less || action == steps[i].more) {
            int64_t change = action == steps[i].more ? steps[i].step : -steps[i].step;
            int64_t next = *steps[i].option + change;
            *steps[i].option = CLAMP(next, steps[i].least, steps[i].most);
            return true;
        }
    if (action == ACTION_LESS_THRESHOLD || action == ACTION_MORE_THRESHOLD)
        options->threshold = step_threshold(options->threshold, action == ACTION_MORE_THRESHOLD);
    else if (action == ACTION_SCI)
        options->sci = (options->sci + 1) % (SCI_OFF + 1);
    else if (action == ACTION_PRESET)
        *options = print_presets[(preset_of(options) + 1) % PRESET_COUNT];
    else
        return false;
    return true;
}

static void add_option(Line *line, const char *keys, const char *name, const char *value) {
    keys_add_hint(line, keys, name);
    line_addf(line, STYLE_PLAIN, " %s", value);
}

void print_options_add_footer(const PrintOptions *options, Line *line, int width) {
    char threshold[24] = "none";
    if (options->threshold != THRESHOLD_NONE)
        snprintf(threshold, sizeof threshold, options->threshold < 1000000 ? "%.0f" : "%.0e",
                 (double)options->threshold);
    int preset = preset_of(options);
    add_option(line, "pP", "precision", number_grouped(options->precision).text);
    add_option(line, "tT", "threshold", threshold);
    add_option(line, "eE", "edge", number_grouped(options->edge_items).text);
    add_option(line, "wW", "width", number_grouped(options->line_width).text);
    add_option(line, "x", "sci", sci_mode_names[options->sci]);
    const char *hint = preset > PRESET_DEFAULT ? preset_names[preset] : "preset";
    if (line->width + (int)strlen("  o   ? help") + (int)strlen(hint) <= width)
        keys_add_hint(line, "o", hint);
    if (line->width + (int)strlen("  ? help  q quit") <= width)
        keys_add_hints(line, IN(TENSOR), width);
    else
        keys_add_fitting_hint(line, "?", "help", width);
}

void print_options_add_flags(const PrintOptions *options, Text *text) {
    const PrintOptions *usual = &print_presets[PRESET_DEFAULT];
    if (options->threshold == THRESHOLD_NONE)
        text_add(text, " --preset full");
    else if (options->threshold != usual->threshold)
        text_addf(text, " --threshold %lld", (long long)options->threshold);
    if (options->precision != usual->precision)
        text_addf(text, " --precision %lld", (long long)options->precision);
    if (options->edge_items != usual->edge_items)
        text_addf(text, " --edge-items %lld", (long long)options->edge_items);
    if (options->line_width != usual->line_width)
        text_addf(text, " --line-width %lld", (long long)options->line_width);
    if (options->sci != usual->sci)
        text_addf(text, " --sci %s", sci_mode_names[options->sci]);
}
