#include "agent/ggml/document.h"

typedef struct {
    const char *op, *name;
    int param;
    bool is_real;
} Attribute;

/* Where ggml keeps them among an op's parameters. */
static const Attribute attributes[] = {
    {"RMS_NORM", "eps", 0, true},
    {"NORM", "eps", 0, true},
    {"L2_NORM", "eps", 0, true},
    {"SCALE", "scale", 0, true},
    {"CLAMP", "min", 0, true},
    {"CLAMP", "max", 1, true},
    {"SOFT_MAX", "scale", 0, true},
    {"SOFT_MAX", "max_bias", 1, true},
    {"FLASH_ATTN_EXT", "scale", 0, true},
    {"FLASH_ATTN_EXT", "max_bias", 1, true},
    {"FLASH_ATTN_EXT", "logit_softcap", 2, true},
    {"ROPE", "n_dims", 1, false},
    {"ROPE", "mode", 2, false},
    {"ROPE", "freq_base", 5, true},
    {"ROPE", "freq_scale", 6, true},
};

static void write_attributes(Output *out, const Node *node) {
    out_object(out, "attributes");
    for (const Attribute *one = attributes; one < attributes + COUNT_OF(attributes); one++) {
        if (strcmp(one->op, node->op) != 0)
            continue;
        float real;
        memcpy(&real, &node->params[one->param], sizeof real);
        if (one->is_real)
            out_float(out, one->name, real);
        else
            out_int(out, one->name, node->params[one->param]);
    }
    out_end_object(out);
}

static void write_op(Output *out, const Graph *graph, const Node *node) {
    out_object(out, NULL);
    out_text(out, "name", node->name);
    out_text(out, "type", node->op);
    out_text(out, "domain", "ggml");
    out_text(out, "module", node->module);
    if (*node->device)
        out_text(out, "device", node->device);
    out_list(out, "inputs");
    for (int i = 0; i < node->input_count; i++)
        out_text(out, NULL,
                 node->inputs[i] == NONE ? "" : graph->nodes.items[node->inputs[i]].name);
    out_end_list(out);
    out_list(out, "outputs");
    out_text(out, NULL, node->name);
    out_end_list(out);
    write_attributes(out, node);
    out_end_object(out);
}

static void write_value(Output *out, const Node *node) {
    out_object(out, NULL);
    out_text(out, "name", node->name);
    form_write_stored_type(out, "dtype", &node->form);
    form_write_shape(out, &node->form);
    if (*node->device)
        out_text(out, "device", node->device);
    out_end_object(out);
}

static void write_provenance(Output *out, const Graph *graph, bool is_next) {
    char stage[96];
    stage_describe(&graph->stage, stage, sizeof stage);
    const char *remark = is_next ? "" : ", since no step is under way";
    out_text(out, "origin", "recorded");
    if (graph->step)
        out_textf(out, "provenance", "of step %lld (%s)%s", (long long)graph->step, stage, remark);
    else
        out_textf(out, "provenance", "of %s%s", stage, remark);
}

void document_write_graph(Output *out, const Graph *graph, bool is_next) {
    const Node *nodes = graph->nodes.items, *end = vec_end(&graph->nodes);
    out_object(out, "graph");
    write_provenance(out, graph, is_next);
    out_list(out, "inputs");
    for (const Node *node = nodes; node < end; node++)
        if (node->kind == NODE_LEAF)
            out_text(out, NULL, node->name);
    out_end_list(out);
    out_list(out, "outputs");
    out_text(out, NULL, nodes[graph->output].name);
    out_end_list(out);
    out_list(out, "values");
    for (const Node *node = nodes; node < end; node++)
        if (node->kind != NODE_WEIGHT)
            write_value(out, node);
    out_end_list(out);
    out_list(out, "ops");
    for (const Node *node = nodes; node < end; node++)
        if (node->kind == NODE_OP)
            write_op(out, graph, node);
    out_end_list(out);
    out_end_object(out);
}
