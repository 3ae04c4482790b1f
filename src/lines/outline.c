#include "lines/outline.h"

void *outline_new(size_t size, const OutlineOps *ops, const Subject *subject) {
    Outline *outline = mem_zeroed(1, size);
    *outline = (Outline){.ops = ops, .subject = subject, .building = NONE};
    return outline;
}

int outline_add(Outline *outline, int kind, int ref, int aux) {
    int parent = outline->building;
    int node = outline->nodes.count;
    int depth = parent == NONE ? 0 : outline->nodes.items[parent].depth + 1;
    vec_push(
        &outline->nodes,
        {.parent = parent, .end = node + 1, .ref = ref, .aux = aux, .depth = depth, .kind = kind});
    return node;
}

int outline_begin(Outline *outline, int kind, int ref, int aux, bool open) {
    outline->building = outline_add(outline, kind, ref, aux);
    vec_last(&outline->nodes)->open = open;
    return outline->building;
}

void outline_end(Outline *outline) {
    Node *node = &outline->nodes.items[outline->building];
    node->end = outline->nodes.count;
    outline->building = node->parent;
}

void outline_refresh(Outline *outline) {
    const Node *nodes = outline->nodes.items;
    outline->rows.count = 0;
    for (int at = 0; at < outline->nodes.count; at = nodes[at].open ? at + 1 : nodes[at].end)
        vec_push(&outline->rows, at);
    if (outline->ops->rows_changed)
        outline->ops->rows_changed(outline);
}

void outline_free(Outline *outline) {
    if (!outline)
        return;
    if (outline->ops->done)
        outline->ops->done(outline);
    vec_free(&outline->nodes);
    vec_free(&outline->rows);
    free(outline);
}

static bool is_last_child(const Outline *outline, int node) {
    const Node *nodes = outline->nodes.items;
    int parent = nodes[node].parent;
    if (parent == NONE)
        return nodes[node].end == outline->nodes.count;
    bool cut = outline->ops->is_cut && outline->ops->is_cut((Outline *)outline, parent);
    return !cut && nodes[node].end == nodes[parent].end;
}

int nodes_count_children(const Node *nodes, int node) {
    int count = 0;
    for (int at = node + 1; at < nodes[node].end; at = nodes[at].end)
        count++;
    return count;
}

void outline_set_open(Outline *outline, int node, bool open, bool all_inside) {
    Node *nodes = outline->nodes.items;
    int end = all_inside ? nodes[node].end : node + 1;
    for (int at = node; at < end; at++)
        nodes[at].open = open;
    outline_refresh(outline);
}

void outline_open_to_depth(Outline *outline, int depth) {
    for (int at = 0; at < outline->nodes.count; at++)
        outline->nodes.items[at].open = outline->nodes.items[at].depth + 1 < depth;
    outline_refresh(outline);
}

void outline_open_to_fit(Outline *outline, int rows) {
    enum { DEEPEST = 16 };
    int at_depth[DEEPEST + 1] = {0};
    for (int at = 0; at < outline->nodes.count; at++)
        at_depth[MIN(outline->nodes.items[at].depth, DEEPEST)]++;
    int shown = at_depth[0];
    int depth = 1;
    while (depth < DEEPEST) {
        bool overflows = shown + at_depth[depth] > rows;
        if (overflows && shown > 1) /* a lone row opens anyway */
            break;
        shown += at_depth[depth];
        depth++;
    }
    outline_open_to_depth(outline, depth);
}

int outline_reveal(Outline *outline, int node) {
    Node *nodes = outline->nodes.items;
    bool hidden = false;
    for (int at = nodes[node].parent; at != NONE; at = nodes[at].parent) {
        if (!nodes[at].open)
            hidden = true;
        nodes[at].open = true;
    }
    if (hidden)
        outline_refresh(outline);
    return outline_row_of(outline, node);
}

int outline_row_of(const Outline *outline, int node) {
    int low = 0;
    int high = outline->rows.count;
    while (high - low > 1) {
        int middle = low + (high - low) / 2;
        if (outline->rows.items[middle] <= node)
            low = middle;
        else
            high = middle;
    }
    return low;
}

void outline_name(Outline *outline, int node, Text *text) {
    if (outline->ops->name) {
        outline->ops->name(outline, node, text);
        return;
    }
    Line line = {0};
    int width = outline->width;
    outline->width = 0;
    outline->ops->line(outline, node, &line);
    outline->width = width;
    line_trim(&line);
    text_add(text, text_string(&line.text) + strspn(text_string(&line.text), " "));
    line_free(&line);
}

Target outline_target(Outline *outline, int node) {
    return outline->ops->target ? outline->ops->target(outline, node) : (Target){0};
}

int outline_find_target(Outline *outline, Target target) {
    for (int node = 0; node < outline->nodes.count; node++) {
        Target own = outline_target(outline, node);
        if (own.kind == target.kind && own.index == target.index && own.run == target.run)
            return node;
    }
    return NONE;
}

static void add_marker(const Outline *outline, int node, const char *for_leaf, Line *line) {
    if (!outline->width)
        return;
    if (outline_has_children(outline, node))
        line_add(line, STYLE_DIM, outline->nodes.items[node].open ? "▾ " : "▸ ");
    else
        line_add(line, STYLE_DIM, for_leaf);
}

void outline_add_indent(const Outline *outline, int node, Line *line) {
    int columns = 2 * outline->nodes.items[node].depth;
    line_space(line, outline->width ? MIN(columns, outline->width / 3) : columns);
    add_marker(outline, node, "  ", line);
}

static void add_level(Line *line, const char *start, const char *fill, int indent) {
    line_add(line, STYLE_DIM, start);
    for (int column = 1; column < indent; column++)
        line_add(line, STYLE_DIM, column < indent - 1 ? fill : " ");
}

void outline_add_branches(const Outline *outline, int node, int indent, Line *line) {
    enum { MOST_LEVELS = 20 };
    int depth = outline->nodes.items[node].depth;
    int levels = depth ? (depth - 1) % MOST_LEVELS + 1 : 0;
    if (depth > levels)
        line_addf(line, STYLE_ACCENT, "+%d ", depth - levels);
    int chain[MOST_LEVELS]; /* the node, then its ancestors */
    int at = node;
    for (int i = 0; i < levels; i++) {
        chain[i] = at;
        at = outline->nodes.items[at].parent;
    }
    for (int i = levels - 1; i >= 0; i--) {
        bool last = is_last_child(outline, chain[i]);
        if (i > 0)
            add_level(line, last ? " " : "│", " ", indent);
        else
            add_level(line, last ? "└" : "├", "─", indent);
    }
    add_marker(outline, node, "", line);
}
