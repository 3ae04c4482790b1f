#include "report/graph/dot.h"

#include "analysis/graph/plumbing.h"
#include "report/graph/ops.h"

enum { WIDEST_LABEL = 200 };

typedef struct {
    FILE *file;
    const Subject *subject;
    const Graph *graph;
    bool *hidden;  /* by op */
    bool *written; /* by value, for those that are nodes */
    Line label;
} Dot;

/* Nodes are named by number, so a user's text is only ever inside a quoted label. */
static void write_label_line(Dot *dot, const char *end) {
    line_truncate(&dot->label, WIDEST_LABEL);
    for (const char *at = text_string(&dot->label.text); *at; at++)
        fprintf(dot->file, *at == '&' ? "&amp;" : *at == '"' || *at == '\\' ? "\\%c" : "%c", *at);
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

static void write_edge(Dot *dot, int index, const char *prefix, int to) {
    const Value *value = index == NONE ? NULL : &dot->graph->values.items[index];
    bool from_op = value && value->producer != NONE && !dot->hidden[value->producer];
    bool weight = value && value_weight(dot->graph, index) != NONE;
    if (!value || (!from_op && !weight && value->producer != NONE))
        return;
    if (!from_op && !dot->written[index])
        write_value_node(dot, index, "v", weight ? "shape=note, color=gray50" : "shape=ellipse");
    dot->written[index] = true;
    fprintf(dot->file, "  %s%d -> %s%d [label=\"", from_op ? "op" : "v",
            from_op ? value->producer : index, prefix, to);
    describe_value_type(&dot->label, type_of_value(dot->subject, index));
    write_label_line(dot, "\"];\n");
}

static void write_ops(Dot *dot, const Block *block) {
    for (int i = 0; i < block->ops.count; i++) {
        int index = block->ops.items[i];
        const Op *op = &dot->graph->ops.items[index];
        const char *name;
        if (dot->hidden[index])
            continue;
        fprintf(dot->file, "  op%d [%slabel=\"", index, op->backward ? "color=darkorange, " : "");
        write_text(dot, op->type, *op->name ? "\\n" : "");
        write_text(dot, op->name, "\"];\n");
        for (int k = 0, inner; (inner = op_subgraph(op, k, &name)) != NONE; k++) {
            fprintf(dot->file, "  subgraph cluster_%d {\n  label=\"", inner);
            write_text(dot, name, "\";\n");
            write_ops(dot, &dot->graph->blocks.items[inner]);
            fputs("  }\n", dot->file);
        }
    }
}

/* After all ops, since Graphviz would pull a node that a cluster's edge names into the cluster. */
static void write_edges(Dot *dot, const Block *block) {
    for (int i = 0; i < block->ops.count; i++) {
        int index = block->ops.items[i];
        const Op *op = &dot->graph->ops.items[index];
        for (int k = 0; !dot->hidden[index] && k < op->inputs.count; k++)
            write_edge(dot, op->inputs.items[k], "op", index);
        for (int k = 0, inner; !dot->hidden[index] && (inner = op_subgraph(op, k, NULL)) != NONE;
             k++)
            write_edges(dot, &dot->graph->blocks.items[inner]);
    }
    for (int i = 0; i < block->outputs.count; i++) {
        int output = block->outputs.items[i];
        if (output != NONE && block->owner == NONE)
            write_value_node(dot, output, "out", "shape=ellipse, peripheries=2");
        write_edge(dot, output, block->owner == NONE ? "out" : "op",
                   block->owner == NONE ? output : block->owner);
    }
}

void dot_write(FILE *file, const Subject *subject, const LanesOptions *options) {
    const Graph *graph = subject->model->graph;
    Dot dot = {.file = file,
               .subject = subject,
               .graph = graph,
               .written = mem_array(bool, graph->values.count),
               .hidden = options->plumbing ? mem_array(bool, graph->ops.count)
                                           : plumbing_find(subject->model)};
    for (int i = 0; i < graph->ops.count; i++)
        dot.hidden[i] |= options->no_backward && graph->ops.items[i].backward;
    fputs("digraph model {\n  node [shape=box, style=rounded, fontname=Helvetica, fontsize=11];\n"
          "  edge [fontname=Helvetica, fontsize=9, fontcolor=gray40];\n",
          file);
    write_ops(&dot, &graph->blocks.items[MAIN_BLOCK]);
    write_edges(&dot, &graph->blocks.items[MAIN_BLOCK]);
    fputs("}\n", file);
    line_free(&dot.label);
    free(dot.hidden);
    free(dot.written);
}
