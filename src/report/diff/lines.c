/* How the rows of a diff read. */
#include "report/describe.h"
#include "report/diff/merge.h"
#include "report/diff/nodes.h"
#include "report/diff/pass.h"
#include "report/doubts.h"
#include "report/stamp.h"
#include "report/summary/stats.h"

#include <math.h>

enum { FIGURES = DIFF_BY_PATH, FIGURE_WIDTH = 11 };
enum {
    WIDEST_PATH = 100,
    ROOMY_PATH = 36,
    NARROWEST_PATH = 28,
    NARROWEST_BAR = 4,
    WIDEST_BAR = 24
};

static const char *const status_words[] = {
    "removed", "added", "reshaped", "not compared", "in both", "the same", "within the tolerance",
    "changed",
};
static const Style status_styles[DIFF_STATUSES] = {
    [DIFF_REMOVED] = STYLE_ERROR,    [DIFF_ADDED] = STYLE_GOOD,   [DIFF_RESHAPED] = STYLE_WARNING,
    [DIFF_UNREADABLE] = STYLE_ERROR, [DIFF_CHANGED] = STYLE_BOLD,
};

static const Tensor *tensor_of(const Diff *diff, const DiffEntry *entry) {
    return entry->first == NONE ? model_tensor(diff->second, entry->second)
                                : model_tensor(diff->first, entry->first);
}

/* The path from module `above`, which holds it. */
static void add_path(Text *text, const Diff *diff, const Node *node, int above) {
    if (node->kind == NODE_MODULE) {
        model_add_path(text, diff->first, above, node->ref);
        return;
    }
    const DiffEntry *entry = &diff->entries.items[node->ref];
    const Tensor *tensor = tensor_of(diff, entry);
    if (above == ROOT_MODULE || tensor->label_is_path) {
        tensor_add_name(text, tensor);
    } else {
        model_add_path(text, diff->first, above, tensor->module);
        text_addf(text, "%s%s", tensor->module == above ? "" : ".", tensor->label);
    }
    const char *part = entry->parts[entry->first == NONE ? 1 : 0];
    if (part)
        text_addf(text, *part == '[' ? "%s" : " (%s)", part);
}

static void add_heading(Text *text, const Diff *diff, DiffStatus status) {
    text_addf(text, "%s (%s)", status_words[status], number_grouped(diff->counts[status]).text);
    if (status == DIFF_REMOVED || status == DIFF_ADDED)
        text_addf(text, ": only in the %s", status == DIFF_ADDED ? "second" : "first");
}

static void add_rename(Text *text, const Rename *rename) {
    text_addf(text, "renamed '%s' to '%s' in %s%s", rename->old, rename->new,
              number_counted(rename->tensors, "tensor").text,
              rename->inferred ? " (inferred)" : "");
}

void diff_name(Outline *outline, int index, Text *text) {
    const Diff *diff = ((DiffReport *)outline)->diff;
    const Node *node = &outline->nodes.items[index];
    if (node->kind == NODE_GROUP)
        add_heading(text, diff, node->ref);
    else if (node->kind == NODE_RENAME)
        add_rename(text, &diff->renames.items[node->ref]);
    else if (node->kind == NODE_NOTE)
        text_add(text, ((DiffReport *)outline)->notes.items[node->ref]);
    else if (node->kind == NODE_REASON)
        text_add(text, ((DiffReport *)outline)->reasons.items[node->ref]);
    else
        add_path(text, diff, node, ROOT_MODULE);
}

static int types_width(const DiffReport *report) {
    return report->outline.width ? report->types_width : 0;
}

/* On a narrow screen the types take the place of a figure, which says little when they differ. */
static DiffOrder hidden_figure(const DiffReport *report) {
    int room = report->outline.width - types_width(report) - FIGURES * FIGURE_WIDTH;
    if (!types_width(report) || room >= MIN(report->path_width, ROOMY_PATH))
        return DIFF_ORDERS;
    return report->layout.order == DIFF_BY_CHANGED ? DIFF_BY_GAP : DIFF_BY_CHANGED;
}

/* On a screen, a bar for the L2 error lies between the path and the figures. */
static int bar_width(const DiffReport *report) {
    int width = CLAMP((report->outline.width - types_width(report) - 60) / 4, 0, WIDEST_BAR);
    return report->has_figures && width >= NARROWEST_BAR ? width : 0;
}

static int path_width(const DiffReport *report) {
    if (!report->outline.width)
        return report->path_width;
    int figures = hidden_figure(report) == DIFF_ORDERS ? FIGURES : FIGURES - 1;
    int room =
        report->outline.width - types_width(report) - bar_width(report) - figures * FIGURE_WIDTH;
    return MIN(report->path_width, MAX(room, NARROWEST_PATH));
}

static TypePair types_of(const Diff *diff, const DiffEntry *entry) {
    return (TypePair){dtype_name(tensor_form(model_tensor(diff->first, entry->first))->dtype),
                      dtype_name(tensor_form(model_tensor(diff->second, entry->second))->dtype)};
}

/* "bf16 → q4_k", or their one type. */
static void add_types(TypePair types, Line *line) {
    line_add(line, STYLE_DTYPE, types.first);
    if (!text_equal(types.first, types.second))
        line_addf(line, STYLE_DTYPE, " → %s", types.second);
}

static Digits figure_text(double figure, DiffOrder order) {
    Digits digits = order == DIFF_BY_CHANGED ? number_percent(figure) : stats_figure(figure);
    if (order == DIFF_BY_COSINE && !isnan(figure) && figure < 1) /* never 1 by rounding */
        snprintf(digits.text, sizeof digits.text, "%.6f", fmin(figure, 0.999999));
    return digits;
}

/* The errors of a pass run from rounding to nonsense, so each power of ten gets the same room. */
static double bar_fraction(const DiffReport *report, double error) {
    enum { POWERS = 8 };
    return report->diff->pass ? fmax(1 + log10(error) / POWERS, 0) : error / report->largest_error;
}

static void add_figures(const DiffReport *report, const Node *node, int column, Line *line) {
    const DiffChange *change = diff_node_change(report->diff, node);
    double error = change_error(change);
    bool agrees =
        report->diff->pass && report->diff->entries.items[node->ref].status != DIFF_CHANGED;
    Style bar_style = isinf(error) ? STYLE_ERROR : STYLE_ACCENT;
    line_pad(line, column);
    if (bar_width(report)) {
        line_space(line, 1);
        line_add_bar(line, agrees ? STYLE_DIM : bar_style, bar_fraction(report, error),
                     bar_width(report) - 1);
    }
    column += bar_width(report);
    for (DiffOrder order = 0; order < DIFF_BY_PATH; order++) {
        if (order == hidden_figure(report))
            continue;
        Style style = change->broken ? STYLE_ERROR : STYLE_PLAIN;
        if (agrees || !change->changed)
            style = STYLE_DIM;
        if (style == STYLE_PLAIN && order == report->layout.order)
            style = STYLE_BOLD;
        column += FIGURE_WIDTH;
        line_space(line, 1);
        line_add_right(line, style, figure_text(diff_figure(change, order), order).text, column);
    }
}

static void add_details(const DiffReport *report, const DiffEntry *entry, Line *line) {
    const Diff *diff = report->diff;
    const Array *own = tensor_array(tensor_of(diff, entry));
    const Array *other = entry->first == NONE || entry->second == NONE
                             ? NULL
                             : tensor_array(model_tensor(diff->second, entry->second));
    line_space(line, 2);
    if (entry->status < DIFF_SAME)
        describe_array(line, own);
    bool is_unlike = !entry->other || entry->transposed || (other && own->dtype != other->dtype);
    if (entry->status < DIFF_SAME && other && is_unlike) {
        line_add(line, STYLE_DIM, " → ");
        describe_array(line, other);
    } else if (other && own->dtype != other->dtype && !types_width(report)) {
        add_types(types_of(diff, entry), line);
    }
    if (entry->change.broken && own->dtype->repr != REPR_TEXT)
        line_addf(line, STYLE_ERROR, " %s with NaN or Inf",
                  number_counted(entry->change.broken, "change").text);
    merge_describe_entry(line, diff, entry);
    if (entry->transposed)
        line_add(line, STYLE_DIM, line->width > 2 ? " transposed" : "transposed");
    if (entry->note)
        line_addf(line, STYLE_DIM, "  %s", entry->note);
    line_trim(line);
    if (entry - diff->entries.items == diff->divergence &&
        (!report->outline.width || report->layout.is_printed))
        line_add(line, STYLE_ERROR, "  ← first divergence");
    if (diff->pass)
        pass_describe_entry(line, diff, entry);
}

static Style style_of_path(const DiffReport *report, const Node *node) {
    if (!is_entry(node))
        return STYLE_BOLD;
    return node->ref == report->diff->divergence ? STYLE_ERROR : STYLE_PLAIN;
}

/* On a screen, where the words after the figures may not fit. */
static void add_gutter(const DiffReport *report, const Node *node, Line *line) {
    if (report->diff->pass && report->outline.width)
        line_add(line, STYLE_ERROR, node->ref == report->diff->divergence ? "→ " : "  ");
}

static Style style_of_remark(const DiffReport *report, const Node *node) {
    if (node->kind == NODE_NOTE && node->ref < report->warnings)
        return STYLE_WARNING;
    if (node->kind == NODE_GROUP)
        return status_styles[node->ref];
    if (node->kind == NODE_REASON)
        return node->ref ? STYLE_PLAIN : STYLE_WARNING;
    return STYLE_ACCENT;
}

/* On a screen a path starts at the row above it; printed, it is whole, so that grep finds it. */
void diff_line(Outline *outline, int index, Line *line) {
    const DiffReport *report = (DiffReport *)outline;
    const Node *node = &outline->nodes.items[index];
    int end = line->width + path_width(report);
    Text text = {0};
    bool is_flat = report->layout.flat && node->kind == NODE_TENSOR;
    if (node->kind < NODE_RENAME && !is_flat)
        outline_add_indent(outline, index, line);
    if (is_flat)
        add_gutter(report, node, line);
    if (is_entry(node) || node->kind == NODE_MODULE) {
        add_path(&text, report->diff, node, outline->width ? node->aux : ROOT_MODULE);
        line_add_tail(line, style_of_path(report, node), text_string(&text),
                      outline->width ? MAX(end - line->width, 4) : INT32_MAX);
        line_pad(line, end);
    } else {
        diff_name(outline, index, &text);
        line_add(line, style_of_remark(report, node), text.data);
    }
    if (types_width(report) && report->types[index].first) {
        line_space(line, 2);
        add_types(report->types[index], line);
    }
    if (node->kind == NODE_MODULE || node->kind == NODE_TENSOR)
        add_figures(report, node, end + types_width(report), line);
    Line details = {0};
    const DiffEntry *entry = is_entry(node) ? &report->diff->entries.items[node->ref] : NULL;
    if (entry)
        add_details(report, entry, &details);
    /* Where there is no room, a note is not worth cutting the last figure for. */
    bool fits = !outline->width || report->layout.is_printed ||
                line->width + details.width <= outline->width;
    if (entry && (fits || node->kind != NODE_TENSOR || entry->change.broken))
        line_add_line(line, &details);
    line_free(&details);
    text_free(&text);
}

void diff_head(Outline *outline, Line *line) {
    static const char *const titles[] = {"rel. L2", "cosine", "max diff", "changed"};
    const DiffReport *report = (DiffReport *)outline;
    int column = line->width + path_width(report);
    if (!report->has_figures)
        return;
    line_add(line, STYLE_DIM, "path");
    if (types_width(report)) {
        line_pad(line, column + 2);
        line_add(line, STYLE_DIM, "dtype");
    }
    column += types_width(report) + bar_width(report);
    for (DiffOrder order = 0; order < DIFF_BY_PATH; order++) {
        if (order == hidden_figure(report))
            continue;
        bool marked = outline->width && order == report->layout.order;
        column += FIGURE_WIDTH;
        line_add_right(line, marked ? STYLE_ACCENT : STYLE_DIM, titles[order],
                       marked ? column - 1 : column);
        if (marked)
            line_add(line, STYLE_ACCENT, diff_ascends(report->layout) ? "↑" : "↓");
    }
}

static void add_verdict(const Diff *diff, Line *line) {
    if (!diff->compared) {
        line_add(line, STYLE_GOOD, "the keys match; ");
        return;
    }
    bool is_partial = doubts_count(&diff->doubts, DOUBT_LEFT_OUT);
    const char *same = diff->graphs_differ ? "equal tensors" : "no difference";
    line_addf(line, diff->doubts.list.count ? STYLE_WARNING : STYLE_GOOD, "%s%s; ",
              diff->counts[DIFF_CLOSE] ? "close enough" : same,
              is_partial ? " in what was opened" : "");
}

static void add_doubts(const Diff *diff, Line *line) {
    Doubts doubts = diff->doubts;
    doubts.counts[DOUBT_NOT_COMPARED] -= diff->counts[DIFF_UNREADABLE]; /* the counts have those */
    describe_doubts_of_verdict(line, &doubts);
}

static void add_total(const Diff *diff, Line *line, bool is_brief) {
    double error = change_error(&diff->total);
    const char *scope = is_brief ? "" : " in all";
    if (diff->has_weights)
        scope = is_brief ? " in the weights" : " in the weights, without the training state";
    if (diff->total.changed && !isnan(error))
        line_addf(line, STYLE_PLAIN, "; %s %s%s", is_brief ? "rel. L2" : "relative L2 error",
                  stats_figure(error).text, scope);
    else if (!diff->total.changed && diff->modules[ROOT_MODULE].changed)
        line_add(line, STYLE_PLAIN, "; only training state has changed values");
}

/* Then a fault is in what it computes. */
static bool is_faithful_export(const Diff *diff) {
    bool has_one_onnx =
        text_equal(diff->first->format, "ONNX") != text_equal(diff->second->format, "ONNX");
    return has_one_onnx && diff->compared && diff->counts[DIFF_SAME] && !diff->counts[DIFF_CHANGED];
}

void diff_foot(Outline *outline, Line *line) {
    const Diff *diff = ((DiffReport *)outline)->diff;
    if (diff->pass) {
        pass_describe(line, diff, outline->width);
        return;
    }
    if (!merge_has_verdict(diff)) {
        if (!diff_differs(diff) && !diff->counts[DIFF_UNREADABLE])
            add_verdict(diff, line);
    } else if (outline->width) { /* in print it has a line of its own */
        merge_describe(line, diff);
        line_add(line, STYLE_PLAIN, "; ");
    }
    line_add(line, STYLE_PLAIN, number_counted(diff->entries.count, "tensor").text);
    const char *separator = ": ";
    for (int status = DIFF_STATUSES - 1; status >= 0; status--)
        if (diff->counts[status]) {
            line_add(line, STYLE_PLAIN, separator);
            line_addf(line, status_styles[status], "%s %s",
                      number_grouped(diff->counts[status]).text, status_words[status]);
            separator = ", ";
        }
    add_total(diff, line, outline->width);
    add_doubts(diff, line);
    stamp_describe_pair(line, diff->first, diff->second);
    if (diff->graphs_differ)
        line_addf(line, STYLE_WARNING, "; the graphs differ%s",
                  outline->width ? "" : " (see --graph)");
    if (!outline->width && is_faithful_export(diff))
        line_add(line, STYLE_DIM, "; if the outputs differ, add '*@output'");
}

static const char *common_type(const char *so_far, const char *more) {
    return !so_far || text_equal(so_far, more) ? more : "mixed";
}

/* A tree of one type throughout has no need of the column. */
static void measure_types(DiffReport *report) {
    const Outline *outline = &report->outline;
    bool is_needed = report->layout.flat && !report->diff->pass;
    int width = 0;
    Line line = {0};
    report->types = arena_array(&report->arena, TypePair, outline->nodes.count);
    for (int i = outline->nodes.count - 1; i >= 0; i--) {
        const Node *node = &outline->nodes.items[i];
        TypePair *types = &report->types[i];
        if (node->kind == NODE_TENSOR)
            *types = types_of(report->diff, &report->diff->entries.items[node->ref]);
        if (!types->first)
            continue;
        if (node->parent != NONE) {
            TypePair *above = &report->types[node->parent];
            above->first = common_type(above->first, types->first);
            above->second = common_type(above->second, types->second);
        }
        is_needed |= !text_equal(types->first, types->second);
        line_clear(&line);
        add_types(*types, &line);
        width = MAX(width, MAX(line.width, (int)strlen("dtype")) + 2);
    }
    line_free(&line);
    report->types_width = is_needed ? width : 0;
}

void diff_measure(DiffReport *report) {
    measure_types(report);
    Text path = {0};
    for (int i = 0; i < report->outline.nodes.count; i++) {
        const Node *node = &report->outline.nodes.items[i];
        text_clear(&path);
        double error = node->kind == NODE_MODULE || node->kind == NODE_TENSOR
                           ? change_error(diff_node_change(report->diff, node))
                           : 0;
        if (isfinite(error))
            report->largest_error = fmax(report->largest_error, error);
        if (is_entry(node) || node->kind == NODE_MODULE)
            add_path(&path, report->diff, node, ROOT_MODULE);
        int width = 2 * node->depth + 2 + text_columns(text_string(&path));
        report->path_width = CLAMP(width, MAX(report->path_width, 6), WIDEST_PATH);
    }
    text_free(&path);
}
