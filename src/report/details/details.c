#include "report/details/details.h"

#include "report/describe.h"
#include "report/run/live.h"
#include "report/summary/stats.h"
#include "report/tensor/values.h"

enum { PREVIEW_LINES = 40, WIDEST_SPARKLINE = 60 };

static bool print_preview(Page *page, Printer *printer, const PrintOptions *options, int *widest,
                          Error *error) {
    Text text = {0};
    bool ok = printer_prepare(printer, options, NULL, error);
    for (int i = 0; ok && i < MIN(printer_line_count(printer), PREVIEW_LINES); i++) {
        text_clear(&text);
        ok = printer_line(printer, i, &text, error);
        values_style(page_add(page), text_string(&text));
        *widest = MAX(*widest, (int)text.length);
    }
    text_free(&text);
    return ok;
}

PrintOptions details_preview_options(const Array *array, const PrintOptions *options, int width) {
    PrintOptions preview = {
        .precision = options->precision, .line_width = LIMIT_LINE_WIDTH, .sci = options->sci};
    if (array->rank < 2) {
        preview.threshold = 24;
        preview.edge_items = 6;
        preview.line_width = width;
    } else if (array->rank <= 3) {
        preview.edge_items = 3;
    } else if (array->rank <= 6) {
        preview.edge_items = 2;
    } else if (array->rank <= 12) { /* past that, the corners alone would be thousands of reads */
        preview.edge_items = 1;
    }
    return preview;
}

Page *details_preview(const Array *array, const PrintOptions *options, int width, Error *error) {
    PrintOptions preview = details_preview_options(array, options, width);
    Printer *printer = printer_new(array);
    Page *page = NULL;
    while (true) {
        int widest = 0;
        page = page_new(NULL);
        bool printed = print_preview(page, printer, &preview, &widest, error);
        if (printed && (widest <= width || preview.edge_items <= 1))
            break;
        outline_free(&page->outline);
        page = NULL;
        if (!printed)
            break;
        preview.edge_items--;
    }
    printer_free(printer);
    return page;
}

static void add_figure(Line *line, int column, const char *label, Style style, const char *text) {
    line_pad(line, column);
    line_addf(line, STYLE_DIM, "%-6s", label);
    line_add(line, style, text);
}

/* `stats` is NULL while they are on their way, so that nothing moves when they come. */
static void add_stats(Page *page, const Stats *stats) {
    enum { SECOND_COLUMN = 19 };
    const Stats *known = stats ? stats : &(Stats){0};
    const struct {
        const char *label;
        double figure;
        const char *count_label;
        int64_t count;
        Style alarm;
    } rows[] = {
        {"min", known->min, "NaN", known->nan, STYLE_ERROR},
        {"max", known->max, "Inf", known->inf, STYLE_ERROR},
        {"mean", known->mean, "zeros", known->zeros, STYLE_PLAIN},
    };
    for (int i = 0; i < COUNT_OF(rows); i++) {
        Line *line = page_add(page);
        add_figure(line, 0, rows[i].label, STYLE_PLAIN,
                   stats ? stats_figure(rows[i].figure).text : "…");
        add_figure(line, SECOND_COLUMN, rows[i].count_label,
                   rows[i].count ? rows[i].alarm : STYLE_PLAIN,
                   stats ? number_grouped(rows[i].count).text : "…");
    }
    Line *line = page_add(page);
    add_figure(line, 0, "std", STYLE_PLAIN, stats ? stats_figure(known->std).text : "…");
    add_figure(line, SECOND_COLUMN, "L2", STYLE_PLAIN, stats ? stats_figure(known->l2).text : "…");
    line = page_add(page);
    add_figure(line, 0, "|max|", STYLE_PLAIN, stats ? stats_figure(known->absmax).text : "…");
    add_figure(line, SECOND_COLUMN, "kurt.", STYLE_PLAIN,
               stats ? stats_figure(known->kurtosis).text : "…");
}

/* Two rows of bars, and the range under them. */
static void add_histogram(Page *page, const Histogram *histogram, int width) {
    Bin bins[WIDEST_SPARKLINE];
    width = CLAMP(width, 1, WIDEST_SPARKLINE);
    int count = histogram ? histogram_bins(histogram, SCALE_LINEAR, bins, width) : 0;
    int each = count ? width / count : 0;
    int64_t tallest = 1;
    for (int i = 0; i < count; i++)
        tallest = MAX(tallest, bins[i].count);
    for (int row = 1; row >= 0; row--) {
        Line *line = page_add(page);
        for (int i = 0; i < count; i++)
            for (int column = 0; column < each; column++)
                line_add_level(line, STYLE_ACCENT,
                               2 * (double)bins[i].count / (double)tallest - row);
    }
    Line *line = page_add(page);
    if (count) {
        line_add(line, STYLE_DIM, number_rounded(bins[0].low, 3).text);
        line_add_right(line, STYLE_DIM, number_rounded(bins[count - 1].high, 3).text, count * each);
    }
}

static void add_relative(Page *page, const char *relation, int tensor, int width) {
    Line *line = page_add_link(page, TARGET(TENSOR, tensor));
    line_add(line, STYLE_DIM, relation);
    Text scratch = {0};
    const char *path =
        tensor_peek_name(model_tensor(page->outline.subject->model, tensor), &scratch);
    line_add_tail(line, STYLE_PLAIN, path, width - line->width);
    text_free(&scratch);
}

static void add_tensor_facts(Page *page, int index, int width) {
    static const char *const trainable[] = {NULL, "frozen", "trainable"};
    const Model *model = page->outline.subject->model;
    const Tensor *tensor = model_tensor(model, index);
    Text name = {0};
    page_add_wrapped(page, STYLE_BOLD, tensor_add_name(&name, tensor), width);
    text_free(&name);
    if (tensor->aliased)
        page_add_wrapped(page, STYLE_DIM, tensor_path(tensor), width);
    details_add_role(page, TARGET(TENSOR, index));
    Line *line = page_add_link(page, TARGET(TENSOR, index));
    describe_array(line, tensor_form(tensor));
    if (tensor_is_sized(tensor))
        line_add_fact(line, STYLE_PLAIN, "%s", number_bytes(tensor_bytes(tensor)).text);
    line = page_add(page);
    line_add(line, STYLE_PLAIN, kind_names[tensor->kind]);
    line_add(line, STYLE_DIM, tensor->kind_guessed ? "?" : "");
    if (tensor->trainable && tensor->kind == KIND_PARAMETER)
        line_add_fact(line, tensor->trainable == TRAINABLE_NO ? STYLE_FROZEN : STYLE_PLAIN, "%s",
                      trainable[tensor->trainable]);
    if (tensor_form(tensor)->rank != NONE)
        line_add_fact(line, STYLE_PLAIN, "%s",
                      number_counted(tensor_form(tensor)->count, "value").text);
    if (tensor_device(tensor))
        line_add_fact(line, STYLE_PLAIN, "%s", tensor_device(tensor));
    if (tensor->tied_to != NONE)
        add_relative(page, "tied to ", tensor->tied_to, width);
    if (tensor->piece_of != NONE)
        add_relative(page, "a piece of ", tensor->piece_of, width);
    const Module *module = model_module(model, tensor->module);
    for (int at = module->first; at < module->own; at++)
        if (model_tensor(model, model->order[at])->piece_of == index)
            add_relative(page, "stored as ", model->order[at], width);
    if (tensor->file != NONE && model->files.count > 1)
        line_add_tail(page_add_field(page, "in", 3), STYLE_DIM,
                      text_after_last(model->files.items[tensor->file].path, '/'), width - 3);
    page_add_wrapped(page, STYLE_DIM, tensor_note(tensor) ? tensor_note(tensor) : "", width);
    page_add(page);
}

static void add_stamp(Page *page, LiveStamp stamp, int width) {
    Text text = {0};
    live_stamp_describe(&text, stamp);
    page_add_wrapped(page, live_stamp_style(stamp), text.length ? text.data : "step …", width);
    text_free(&text);
}

static void add_question(Page *page, const char *question, int width) {
    page_add_wrapped(page, STYLE_WARNING, question, width);
    Line *line = page_add(page);
    line_add(line, STYLE_ACCENT, "d");
    line_add(line, STYLE_DIM, " download");
}

static void add_tensor(Page *page, int index, const Insight *insight, int width) {
    const Subject *subject = page->outline.subject;
    const Stats *stats = subject->stats ? subject->stats[index] : NULL;
    Error error;
    add_tensor_facts(page, index, width);
    bool readable = array_check_readable(tensor_array(model_tensor(subject->model, index)), &error);
    if (!readable || insight->failure) {
        page_add_wrapped(page, STYLE_ERROR, readable ? insight->failure : error.text, width);
        return;
    }
    if (model_is_live(subject->model))
        add_stamp(page, insight->stamp, width);
    if (stats || !insight->question)
        add_stats(page, stats);
    if (insight->question)
        add_question(page, insight->question, width);
    if (insight->histogram || insight->scanning)
        add_histogram(page, insight->histogram, width);
    page_add(page);
    if (!insight->preview)
        return;
    for (int i = 0; i < insight->preview->entries.count; i++)
        line_add_line(page_add_link(page, TARGET(TENSOR, index)),
                      &insight->preview->entries.items[i].line);
}

Page *details_new(const Subject *subject, Target target, const Insight *insight, int width,
                  int rows) {
    Page *page = page_new(subject);
    if (target.kind == TARGET_MODULE)
        details_add_module(page, target.index, MAX(target.run, 1), width, rows);
    else if (target.kind == TARGET_TENSOR)
        add_tensor(page, target.index, insight, width);
    else if (target.kind == TARGET_OP)
        details_add_op(page, target.index, width, rows);
    else if (target.kind == TARGET_VALUE)
        details_add_value(page, target.index, width, rows);
    outline_refresh(&page->outline);
    return page;
}
