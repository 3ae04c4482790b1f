#include "report/diff.h"

#include "report/describe.h"
#include "report/stamp.h"
#include "report/stats.h"

#include <math.h>

enum { NODE_GROUP, NODE_LISTED, NODE_MODULE, NODE_TENSOR, NODE_RENAME, NODE_NOTE };
enum { FIGURES = DIFF_BY_PATH, FIGURE_WIDTH = 11, WIDEST_PATH = 100, NARROWEST_PATH = 28 };

const char *const diff_order_names[] = {"error", "cosine", "max", "changed", "path", NULL};

static const char *const status_words[] = {
    "removed", "added", "reshaped", "not compared", "in both", "the same", "within the tolerance",
    "changed",
};
static const Style status_styles[DIFF_STATUSES] = {
    [DIFF_REMOVED] = STYLE_ERROR,    [DIFF_ADDED] = STYLE_GOOD,   [DIFF_RESHAPED] = STYLE_WARNING,
    [DIFF_UNREADABLE] = STYLE_ERROR, [DIFF_CHANGED] = STYLE_BOLD,
};

typedef struct {
    Outline outline;
    const Diff *diff;
    DiffLayout layout;
    int path_width;
    bool has_figures;
} Report;

static double figure_of(const DiffChange *change, DiffOrder order) {
    return order == DIFF_BY_ERROR    ? change_error(change)
           : order == DIFF_BY_COSINE ? change_cosine(change)
           : order == DIFF_BY_GAP    ? change->widest_gap
                                     : change_fraction(change);
}

int diff_compare_changes(const DiffChange *a, const DiffChange *b, DiffLayout layout) {
    if (layout.order == DIFF_BY_PATH)
        return 0;
    double left = figure_of(a, layout.order), right = figure_of(b, layout.order);
    if (isnan(left) || isnan(right))
        return !!isnan(left) - !!isnan(right);
    return COMPARE(right, left) * ((layout.order == DIFF_BY_COSINE) != layout.reversed ? -1 : 1);
}

static bool is_entry(const Node *node) {
    return node->kind == NODE_LISTED || node->kind == NODE_TENSOR;
}

const DiffEntry *diff_outline_entry(const Outline *outline, int node) {
    const Node *own = &outline->nodes.items[node];
    return is_entry(own) ? &((const Report *)outline)->diff->entries.items[own->ref] : NULL;
}

static const Tensor *tensor_of(const Diff *diff, const DiffEntry *entry) {
    return entry->first == NONE ? &diff->second->tensors.items[entry->second]
                                : &diff->first->tensors.items[entry->first];
}

static const DiffChange *change_of(const Diff *diff, const Node *node) {
    return node->kind == NODE_MODULE ? &diff->modules[node->ref]
                                     : &diff->entries.items[node->ref].change;
}

/* The path from module `above`, which holds it. */
static void add_path(Text *text, const Diff *diff, const Node *node, int above) {
    if (node->kind == NODE_MODULE) {
        model_add_path(text, diff->first, above, node->ref);
        return;
    }
    const Tensor *tensor = tensor_of(diff, &diff->entries.items[node->ref]);
    if (above == ROOT_MODULE || tensor->label == tensor->path) {
        text_add(text, tensor->path);
        return;
    }
    model_add_path(text, diff->first, above, tensor->module);
    text_addf(text, "%s%s", tensor->module == above ? "" : ".", tensor->label);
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

static void add_name(Outline *outline, int index, Text *text) {
    const Diff *diff = ((Report *)outline)->diff;
    const Node *node = &outline->nodes.items[index];
    if (node->kind == NODE_GROUP)
        add_heading(text, diff, node->ref);
    else if (node->kind == NODE_RENAME)
        add_rename(text, &diff->renames.items[node->ref]);
    else if (node->kind == NODE_NOTE)
        text_add(text, diff->notes.items[node->ref]);
    else
        add_path(text, diff, node, ROOT_MODULE);
}

static int path_width(const Report *report) {
    int width = report->outline.width;
    return width ? MIN(report->path_width, MAX(width - FIGURES * FIGURE_WIDTH, NARROWEST_PATH))
                 : report->path_width;
}

static Digits figure_text(double figure, DiffOrder order) {
    Digits digits = order == DIFF_BY_CHANGED ? number_percent(figure) : stats_figure(figure);
    if (order == DIFF_BY_COSINE && !isnan(figure) && figure < 1) /* never 1 by rounding */
        snprintf(digits.text, sizeof digits.text, "%.6f", fmin(figure, 0.999999));
    return digits;
}

static void add_figures(const Report *report, const DiffChange *change, int column, Line *line) {
    for (DiffOrder order = 0; order < DIFF_BY_PATH; order++) {
        Style style = !change->changed ? STYLE_DIM : change->broken ? STYLE_ERROR : STYLE_PLAIN;
        line_space(line, 1);
        line_add_right(line,
                       style == STYLE_PLAIN && order == report->layout.order ? STYLE_BOLD : style,
                       figure_text(figure_of(change, order), order).text, column += FIGURE_WIDTH);
    }
}

static void add_details(const Diff *diff, const DiffEntry *entry, Line *line) {
    const Array *own = &tensor_of(diff, entry)->array;
    const Array *other = entry->first == NONE || entry->second == NONE
                             ? NULL
                             : &diff->second->tensors.items[entry->second].array;
    line_space(line, 2);
    if (entry->status < DIFF_SAME)
        describe_array(line, own);
    if (entry->status < DIFF_SAME && other && (!entry->other || own->dtype != other->dtype)) {
        line_add(line, STYLE_DIM, " → ");
        describe_array(line, other);
    } else if (other && own->dtype != other->dtype) {
        line_addf(line, STYLE_DTYPE, "%s → %s", dtype_name(own->dtype), dtype_name(other->dtype));
    }
    if (entry->change.broken && own->dtype->repr != REPR_TEXT)
        line_addf(line, STYLE_ERROR, " %s with NaN or Inf",
                  number_counted(entry->change.broken, "change").text);
    if (entry->note)
        line_addf(line, STYLE_DIM, "  %s", entry->note);
    line_trim(line);
}

/* On a screen a path starts at the row above it; printed, it is whole, so that grep finds it. */
static void add_line(Outline *outline, int index, Line *line) {
    const Report *report = (Report *)outline;
    const Node *node = &outline->nodes.items[index];
    int end = line->width + path_width(report);
    Text text = {0};
    if (node->kind < NODE_RENAME)
        outline_add_indent(outline, index, line);
    if (is_entry(node) || node->kind == NODE_MODULE) {
        add_path(&text, report->diff, node, outline->width ? node->aux : ROOT_MODULE);
        line_add_tail(line, is_entry(node) ? STYLE_PLAIN : STYLE_BOLD, text_string(&text),
                      outline->width ? MAX(end - line->width, 4) : INT32_MAX);
        line_pad(line, end);
    } else {
        add_name(outline, index, &text);
        line_add(line, node->kind == NODE_GROUP ? status_styles[node->ref] : STYLE_ACCENT,
                 text.data);
    }
    if (node->kind == NODE_MODULE || node->kind == NODE_TENSOR)
        add_figures(report, change_of(report->diff, node), end, line);
    Line details = {0};
    const DiffEntry *entry = is_entry(node) ? &report->diff->entries.items[node->ref] : NULL;
    if (entry)
        add_details(report->diff, entry, &details);
    /* Where there is no room, a change of type is not worth cutting the last figure for. */
    bool fits = !outline->width || line->width + details.width <= outline->width;
    if (entry && (fits || node->kind != NODE_TENSOR || entry->change.broken))
        line_add_line(line, &details);
    line_free(&details);
    text_free(&text);
}

static Target target_of(Outline *outline, int node) {
    const DiffEntry *entry = diff_outline_entry(outline, node);
    if (outline->nodes.items[node].kind == NODE_MODULE)
        return TARGET(MODULE, outline->nodes.items[node].ref);
    if (!entry || entry->first == NONE)
        return (Target){0};
    return (Target){TARGET_TENSOR, entry->first,
                    .element = entry->change.changed ? entry->change.widest_at + 1 : 0};
}

static void add_head(Outline *outline, Line *line) {
    static const char *const titles[] = {"L2 error", "cosine", "max diff", "changed"};
    const Report *report = (Report *)outline;
    int column = line->width + path_width(report);
    if (!report->has_figures)
        return;
    line_add(line, STYLE_DIM, "path");
    for (DiffOrder order = 0; order < DIFF_BY_PATH; order++) {
        bool marked = outline->width && order == report->layout.order;
        line_add_right(line, marked ? STYLE_ACCENT : STYLE_DIM, titles[order],
                       (column += FIGURE_WIDTH) - marked);
        if (marked)
            line_add(line, STYLE_ACCENT,
                     (order == DIFF_BY_COSINE) != report->layout.reversed ? "↑" : "↓");
    }
}

static void add_foot(Outline *outline, Line *line) {
    const Diff *diff = ((Report *)outline)->diff;
    const DiffChange *total = &diff->modules[ROOT_MODULE];
    if (!diff_differs(diff) && !diff->counts[DIFF_UNREADABLE])
        line_add(line, STYLE_GOOD,
                 !diff->compared            ? "the keys match; "
                 : diff->counts[DIFF_CLOSE] ? "close enough; "
                                            : "no difference; ");
    line_add(line, STYLE_PLAIN, number_counted(diff->entries.count, "tensor").text);
    const char *separator = ": ";
    for (int status = DIFF_STATUSES - 1; status >= 0; status--)
        if (diff->counts[status]) {
            line_add(line, STYLE_PLAIN, separator);
            line_addf(line, status_styles[status], "%s %s",
                      number_grouped(diff->counts[status]).text, status_words[status]);
            separator = ", ";
        }
    if (total->changed)
        line_addf(line, STYLE_PLAIN, "; L2 error %s in all",
                  stats_figure(change_error(total)).text);
    stamp_describe(line, diff->first);
    stamp_describe(line, diff->second);
}

/* Building. A node's `aux` is the module of the row above it. */

typedef struct {
    Report *report;
    int *entries; /* by tensor of the first model: its entry if it is shown, or NONE */
    int *shown;   /* by module: how many tensors inside are */
} Builder;

typedef VEC(Node) Nodes;

static Nodes children_of(const Builder *builder, int index) {
    const Model *model = builder->report->diff->first;
    const Module *module = &model->modules.items[index];
    Nodes children = {0};
    for (int at = module->first; at < module->own; at++)
        if (builder->entries[model->order[at]] != NONE)
            vec_push(&children, {.kind = NODE_TENSOR, .ref = builder->entries[model->order[at]]});
    for (int i = 0; i < module->child_count; i++)
        if (builder->shown[module->children[i]])
            vec_push(&children, {.kind = NODE_MODULE, .ref = module->children[i]});
    return children;
}

/* A module with one child to show gives its row to that child. */
static Node skip_chain(const Builder *builder, Node node) {
    for (bool single = true; single && node.kind == NODE_MODULE;) {
        Nodes children = children_of(builder, node.ref);
        if ((single = children.count == 1))
            node = children.items[0];
        vec_free(&children);
    }
    return node;
}

typedef struct {
    const Report *report;
    const Node *nodes;
} Sorting;

static int by_layout(int a, int b, void *context) {
    const Sorting *sorting = context;
    const Report *report = sorting->report;
    if (report->layout.order == DIFF_BY_PATH)
        return report->layout.reversed ? COMPARE(b, a) : 0;
    return diff_compare_changes(change_of(report->diff, &sorting->nodes[a]),
                                change_of(report->diff, &sorting->nodes[b]), report->layout);
}

static void add_children(Builder *builder, int module, int above) {
    Outline *outline = &builder->report->outline;
    Nodes children = children_of(builder, module);
    int *order = mem_array(int, children.count);
    for (int i = 0; i < children.count; i++) {
        children.items[i] = skip_chain(builder, children.items[i]);
        order[i] = i;
    }
    sort_indices(order, children.count, by_layout, &(Sorting){builder->report, children.items});
    for (int i = 0; i < children.count; i++) {
        Node child = children.items[order[i]];
        outline_begin(outline, child.kind, child.ref, above, true);
        if (child.kind == NODE_MODULE)
            add_children(builder, child.ref, child.ref);
        outline_end(outline);
    }
    free(order);
    vec_free(&children);
}

/* The top rows are the children of the innermost module that holds every change. */
static void add_changes(Report *report) {
    const Diff *diff = report->diff;
    const Model *model = diff->first;
    Builder builder = {report, mem_array(int, model->tensors.count),
                       mem_array(int, model->modules.count)};
    for (int i = 0; i < model->tensors.count; i++)
        builder.entries[i] = NONE;
    for (int i = 0; i < diff->entries.count; i++) {
        const DiffEntry *entry = &diff->entries.items[i];
        if (entry->status >= (report->layout.all ? DIFF_SAME : DIFF_CHANGED)) {
            builder.entries[entry->first] = i;
            builder.shown[model->tensors.items[entry->first].module]++;
        }
    }
    for (int module = model->modules.count - 1; module > ROOT_MODULE; module--)
        builder.shown[model->modules.items[module].parent] += builder.shown[module];
    Node top = skip_chain(&builder, (Node){.kind = NODE_MODULE, .ref = ROOT_MODULE});
    add_children(&builder, top.kind == NODE_MODULE ? top.ref : ROOT_MODULE, ROOT_MODULE);
    report->has_figures = builder.shown[ROOT_MODULE];
    free(builder.entries);
    free(builder.shown);
}

static void add_group(Report *report, DiffStatus status) {
    outline_begin(&report->outline, NODE_GROUP, status, ROOT_MODULE, true);
    for (int i = 0; i < report->diff->entries.count; i++)
        if (report->diff->entries.items[i].status == status)
            outline_add(&report->outline, NODE_LISTED, i, ROOT_MODULE);
    outline_end(&report->outline);
}

static void measure(Report *report) {
    Text path = {0};
    for (int i = 0; i < report->outline.nodes.count; i++) {
        const Node *node = &report->outline.nodes.items[i];
        text_clear(&path);
        if (node->kind != NODE_GROUP)
            add_path(&path, report->diff, node, ROOT_MODULE);
        int width = 2 * node->depth + 2 + text_columns(text_string(&path));
        report->path_width = CLAMP(width, MAX(report->path_width, 6), WIDEST_PATH);
    }
    text_free(&path);
}

Outline *diff_outline_new(const Subject *subject, const Diff *diff, DiffLayout layout) {
    static const OutlineOps ops = {.line = add_line,
                                   .name = add_name,
                                   .target = target_of,
                                   .head = add_head,
                                   .foot = add_foot};
    Report *report = outline_new(sizeof(Report), &ops, subject);
    report->diff = diff;
    report->layout = layout;
    for (DiffStatus status = 0; status <= (layout.all ? DIFF_PAIRED : DIFF_UNREADABLE); status++)
        if (diff->counts[status])
            add_group(report, status);
    add_changes(report);
    measure(report);
    for (int i = 0; i < diff->renames.count; i++)
        outline_add(&report->outline, NODE_RENAME, i, 0);
    for (int i = 0; i < diff->notes.count; i++)
        outline_add(&report->outline, NODE_NOTE, i, 0);
    outline_refresh(&report->outline);
    return &report->outline;
}
