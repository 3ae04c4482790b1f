#include "report/graph/dot.h"

#include "report/graph/ops.h"

enum { WIDEST_LABEL = 200 };

typedef struct {
    FILE *file;
    const Subject *subject;
    const Graph *graph;
    Folded *folded;
    bool *written; /* by value, for those that are nodes */
    Line label;
} Dot;

/* Nodes are named by number, so a user's text is only ever inside a quoted label. */
static void write_label_line(Dot *dot, const char *end) {
    line_truncate(&dot->label, WIDEST_LABEL);
    for (const char *at = text_string(&dot->label.text); *at; at++) {
        if (*at == '"' || *at == '\\')
            fputc('\\', dot->file);
        fputc(*at, dot->file);
        if (*at == '&')
            fputs("amp;", dot->file);
    }
    fputs(end, dot->file);
    line_clear(&dot->label);
}

static void write_text(Dot *dot, const char *text, const char *end) {
    line_add(&dot->label, STYLE_PLAIN, text);
    write_label_line(dot, end);
}

static void write_value_node(Dot *dot, int value, const char *prefix, const char *look) {
    fprintf(dot->file, "  %s%d [%s, label=\"", prefix, value, look);
    write_text(dot, dot->graph->values.items[value].name, "\"];\n");
}

static void write_edge(Dot *dot, int used, const char *prefix, int to) {
    if (used == NONE)
        return;
    int index = dot->folded->sources[used];
    const Value *value = &dot->graph->values.items[index];
    bool from_op = value->producer != NONE && !dot->folded->hidden[value->producer];
    bool weight = value->tensor != NONE;
    if (!from_op && !weight && value->producer != NONE)
        return;
    if (!from_op && !dot->written[index])
        write_value_node(dot, index, "v", weight ? "shape=note, color=gray50" : "shape=ellipse");
    dot->written[index] = true;
    fprintf(dot->file, "  %s%d -> %s%d [label=\"", from_op ? "op" : "v",
            from_op ? value->producer : index, prefix, to);
    describe_value_type(&dot->label, type_of_value(dot->subject, used));
    write_label_line(dot, "\"];\n");
}

static bool is_cluster(const FoldedNode *node) {
    return node->kind == FOLDED_MODULE || node->kind == FOLDED_PATTERN ||
           node->kind == FOLDED_SUBGRAPH;
}

static void begin_cluster(Dot *dot, int index) {
    const FoldedNode *node = folded_node(dot->folded, index);
    Text title = {0};
    folded_add_title(&title, dot->folded, index);
    if (node->kind == FOLDED_SUBGRAPH)
        text_add(&title, subgraph_attribute(dot->graph, node->ref, node->count));
    if (title.length && node->module != node->ancestor)
        text_add(&title, " ");
    folded_add_path(&title, dot->folded, node->ancestor, index);
    fprintf(dot->file, "  subgraph cluster_%d {\n  label=\"", index);
    write_text(dot, text_string(&title), "\";\n");
    text_free(&title);
}

static void write_nodes(Dot *dot) {
    const Folded *folded = dot->folded;
    for (int index = 1; index < folded->nodes.count; index++) {
        const FoldedNode *node = folded_node(folded, index);
        if (node->kind == FOLDED_OP) {
            const Op *op = &dot->graph->ops.items[node->ref];
            fprintf(dot->file, "  op%d [%slabel=\"", node->ref,
                    op->backward ? "color=darkorange, " : "");
            Text type = {0};
            write_text(dot, op_add_short_type(&type, op), *op->name ? "\\n" : "");
            text_free(&type);
            write_text(dot, op->name, "\"];\n");
        } else if (is_cluster(node)) {
            begin_cluster(dot, index);
        }
        for (int at = index; at && folded_node(folded, at)->end == index + 1;
             at = folded_node(folded, at)->parent)
            if (is_cluster(folded_node(folded, at)))
                fputs("  }\n", dot->file);
    }
}

/* A subgraph's outputs lead to its op. */
static void write_output(Dot *dot, const FoldedNode *node) {
    const FoldedNode *around = folded_node(dot->folded, node->parent);
    if (around->kind == FOLDED_OUTPUTS)
        around = folded_node(dot->folded, around->parent);
    if (around->kind == FOLDED_SUBGRAPH) {
        write_edge(dot, node->ref, "op", dot->graph->blocks.items[around->ref].owner);
        return;
    }
    write_value_node(dot, node->ref, "out", "shape=ellipse, peripheries=2");
    write_edge(dot, node->ref, "out", node->ref);
}

/* After all ops, since Graphviz would pull a node that a cluster's edge names into the cluster. */
static void write_edges(Dot *dot) {
    for (int index = 1; index < dot->folded->nodes.count; index++) {
        const FoldedNode *node = folded_node(dot->folded, index);
        Indices uses = folded_uses(dot->folded, index);
        for (int i = 0; node->kind == FOLDED_OP && i < uses.count; i++)
            write_edge(dot, uses.items[i], "op", node->ref);
        if (node->kind == FOLDED_OUTPUT)
            write_output(dot, node);
    }
}

void dot_write(FILE *file, const Subject *subject, const FoldOptions *options) {
    const Graph *graph = subject->model->graph;
    Dot dot = {.file = file,
               .subject = subject,
               .graph = graph,
               .folded = folded_new(subject->model, options),
               .written = mem_array(bool, graph->values.count)};
    fputs("digraph model {\n  node [shape=box, style=rounded, fontname=Helvetica, fontsize=11];\n"
          "  edge [fontname=Helvetica, fontsize=9, fontcolor=gray40];\n"
          "  graph [style=rounded, color=gray60, fontname=Helvetica, labeljust=l];\n",
          file);
    write_nodes(&dot);
    write_edges(&dot);
    fputs("}\n", file);
    line_free(&dot.label);
    folded_free(dot.folded);
    free(dot.written);
}
