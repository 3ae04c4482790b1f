/* Which nodes a diff has, and in what order. */
#include "report/diff/nodes.h"
#include "report/diff/pass.h"

#include <math.h>

const char *const diff_order_names[] = {"error", "cosine", "max", "changed", "path", NULL};

double diff_figure(const DiffChange *change, DiffOrder order) {
    if (order == DIFF_BY_ERROR)
        return change_error(change);
    if (order == DIFF_BY_COSINE)
        return change_cosine(change);
    return order == DIFF_BY_GAP ? change->widest_gap : change_fraction(change);
}

int diff_compare_changes(const DiffChange *a, const DiffChange *b, DiffLayout layout) {
    if (layout.order == DIFF_BY_PATH)
        return 0;
    double left = diff_figure(a, layout.order);
    double right = diff_figure(b, layout.order);
    if (isnan(left) || isnan(right))
        return !!isnan(left) - !!isnan(right);
    return diff_ascends(layout) ? COMPARE(left, right) : COMPARE(right, left);
}

const DiffEntry *diff_outline_entry(const Outline *outline, int node) {
    const Node *own = &outline->nodes.items[node];
    return is_entry(own) ? &((const DiffReport *)outline)->diff->entries.items[own->ref] : NULL;
}

const DiffChange *diff_node_change(const Diff *diff, const Node *node) {
    return node->kind == NODE_MODULE ? &diff->modules[node->ref]
                                     : &diff->entries.items[node->ref].change;
}

static Target target_of(Outline *outline, int node) {
    const DiffEntry *entry = diff_outline_entry(outline, node);
    const Diff *diff = ((DiffReport *)outline)->diff;
    if (diff->pass) {
        int module = entry ? pass_module_of(diff, entry) : NONE;
        return module == NONE ? (Target){0} : TARGET(MODULE, module);
    }
    if (outline->nodes.items[node].kind == NODE_MODULE)
        return TARGET(MODULE, outline->nodes.items[node].ref);
    if (!entry || entry->first == NONE)
        return (Target){0};
    return (Target){TARGET_TENSOR, entry->first, .element = diff_widest_position(entry) + 1};
}

typedef struct {
    DiffReport *report;
    int *entries; /* by tensor of the first model: its first entry that is shown, or NONE */
    int *next; /* by entry: the next of the same tensor, which a shared or converted one may have */
    int *shown; /* by module: how many tensors inside are */
} Builder;

typedef VEC(Node) Nodes;

static Nodes children_of(const Builder *builder, int index) {
    const Model *model = builder->report->diff->first;
    const Module *module = model_module(model, index);
    Nodes children = {0};
    for (int at = module->first; at < module->own; at++)
        for (int entry = builder->entries[model->order[at]]; entry != NONE;
             entry = builder->next[entry])
            vec_push(&children, {.kind = NODE_TENSOR, .ref = entry});
    for (int i = 0; i < module->child_count; i++)
        if (builder->shown[module->children[i]])
            vec_push(&children, {.kind = NODE_MODULE, .ref = module->children[i]});
    return children;
}

/* A module with one child to show gives its row to that child. */
static Node skip_chain(const Builder *builder, Node node) {
    for (bool single = true; single && node.kind == NODE_MODULE;) {
        Nodes children = children_of(builder, node.ref);
        single = children.count == 1;
        if (single)
            node = children.items[0];
        vec_free(&children);
    }
    return node;
}

typedef struct {
    const DiffReport *report;
    const Node *nodes;
} Sorting;

static bool stands_aside(const Diff *diff, const Node *node) {
    if (node->kind == NODE_MODULE)
        return diff->has_weights && !diff->has_weights[node->ref];
    return diff_stands_aside(diff, &diff->entries.items[node->ref]);
}

static int by_layout(int a, int b, void *context) {
    const Sorting *sorting = context;
    const DiffReport *report = sorting->report;
    int aside = stands_aside(report->diff, &sorting->nodes[a]) -
                stands_aside(report->diff, &sorting->nodes[b]);
    if (aside)
        return aside;
    if (report->layout.order == DIFF_BY_PATH)
        return report->layout.reversed ? COMPARE(b, a) : 0;
    return diff_compare_changes(diff_node_change(report->diff, &sorting->nodes[a]),
                                diff_node_change(report->diff, &sorting->nodes[b]), report->layout);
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

static bool is_shown(const DiffReport *report, const DiffEntry *entry) {
    bool shows_all = report->layout.all || report->diff->pass;
    return entry->status >= (shows_all ? DIFF_SAME : DIFF_CHANGED);
}

static void add_flat_changes(DiffReport *report) {
    Nodes nodes = {0};
    IntVec order = {0};
    for (int i = 0; i < report->diff->entries.count; i++)
        if (is_shown(report, &report->diff->entries.items[i])) {
            vec_push(&order, nodes.count);
            vec_push(&nodes, {.kind = NODE_TENSOR, .ref = i});
        }
    if (order.count)
        sort_indices(order.items, order.count, by_layout, &(Sorting){report, nodes.items});
    for (int i = 0; i < order.count; i++)
        outline_add(&report->outline, NODE_TENSOR, nodes.items[order.items[i]].ref, ROOT_MODULE);
    report->has_figures = order.count;
    vec_free(&order);
    vec_free(&nodes);
}

/* The top rows are the children of the innermost module that holds every change. */
static void add_changes(DiffReport *report) {
    const Diff *diff = report->diff;
    const Model *model = diff->first;
    Builder builder = {report, mem_array(int, model_tensor_count(model)),
                       mem_array(int, diff->entries.count),
                       mem_array(int, model_module_count(model))};
    for (int i = 0; i < model_tensor_count(model); i++)
        builder.entries[i] = NONE;
    for (int i = diff->entries.count - 1; i >= 0; i--) {
        const DiffEntry *entry = &diff->entries.items[i];
        if (is_shown(report, entry)) {
            builder.next[i] = builder.entries[entry->first];
            builder.entries[entry->first] = i;
            builder.shown[model_tensor(model, entry->first)->module]++;
        }
    }
    for (int module = model_module_count(model) - 1; module > ROOT_MODULE; module--)
        builder.shown[model_module(model, module)->parent] += builder.shown[module];
    Node top = skip_chain(&builder, (Node){.kind = NODE_MODULE, .ref = ROOT_MODULE});
    add_children(&builder, top.kind == NODE_MODULE ? top.ref : ROOT_MODULE, ROOT_MODULE);
    report->has_figures = builder.shown[ROOT_MODULE];
    free(builder.entries);
    free(builder.next);
    free(builder.shown);
}

static void add_group(DiffReport *report, DiffStatus status) {
    outline_begin(&report->outline, NODE_GROUP, status, ROOT_MODULE, true);
    for (int i = 0; i < report->diff->entries.count; i++)
        if (report->diff->entries.items[i].status == status)
            outline_add(&report->outline, NODE_LISTED, i, ROOT_MODULE);
    outline_end(&report->outline);
}

/* Returns the rows that show. */
static int open_levels(Outline *outline, int levels, int longest_list) {
    for (int at = 0; at < outline->nodes.count; at++) {
        Node *node = &outline->nodes.items[at];
        node->open =
            node->kind == NODE_GROUP ? node->end - at - 1 <= longest_list : node->depth < levels;
    }
    outline_refresh(outline);
    return outline->rows.count;
}

void diff_open_to_fit(Outline *outline, int rows) {
    enum { DEEPEST = 12 };
    int longest_list = ((DiffReport *)outline)->has_figures ? rows / 4 : rows / 2;
    int levels = 0;
    for (int shown = open_levels(outline, 0, longest_list); levels < DEEPEST; levels++) {
        int more = open_levels(outline, levels + 1, longest_list);
        if (more > rows && shown > rows / 4)
            break;
        shown = more;
    }
    open_levels(outline, levels, longest_list);
}

int diff_list_notes(const Diff *diff, Arena *arena, Messages *notes) {
    int warnings = diff->pass ? pass_list_notes(diff, arena, notes) : 0;
    for (int i = 0; i < diff->notes.count; i++)
        vec_push(notes, diff->notes.items[i]);
    return warnings;
}

/* A note sums up what only one side of a pass has. */
static bool is_listed(const DiffReport *report, DiffStatus status) {
    if (report->layout.all)
        return status <= DIFF_PAIRED;
    return status <= DIFF_UNREADABLE && !(report->diff->pass && status <= DIFF_ADDED);
}

static void add_notes(DiffReport *report) {
    for (int i = 0; i < report->diff->renames.count; i++)
        outline_add(&report->outline, NODE_RENAME, i, 0);
    for (int i = 0; i < report->notes.count; i++)
        outline_add(&report->outline, NODE_NOTE, i, 0);
}

static void done(Outline *outline) {
    vec_free(&((DiffReport *)outline)->reasons);
    vec_free(&((DiffReport *)outline)->notes);
    arena_free(&((DiffReport *)outline)->arena);
}

Outline *diff_outline_new(const Subject *subject, const Diff *diff, DiffLayout layout) {
    static const OutlineOps ops = {.line = diff_line,
                                   .name = diff_name,
                                   .target = target_of,
                                   .head = diff_head,
                                   .foot = diff_foot,
                                   .done = done};
    DiffReport *report = outline_new(sizeof(DiffReport), &ops, subject);
    report->diff = diff;
    report->layout = layout;
    report->layout.flat |= diff->pass != NULL;
    report->warnings = diff_list_notes(diff, &report->arena, &report->notes);
    diff_explain_unpaired(diff, &report->arena, &report->reasons);
    for (int i = 0; i < report->reasons.count; i++)
        outline_add(&report->outline, NODE_REASON, i, 0);
    if (report->reasons.count)
        add_notes(report);
    for (DiffStatus status = 0; status < DIFF_STATUSES; status++)
        if (diff->counts[status] && is_listed(report, status))
            add_group(report, status);
    if (report->layout.flat)
        add_flat_changes(report);
    else
        add_changes(report);
    if (!report->reasons.count)
        add_notes(report);
    diff_measure(report);
    outline_refresh(&report->outline);
    return &report->outline;
}
