#include "report/describe.h"
#include "report/tree/nodes.h"

static void write_cost(JsonWriter *writer, Cost cost) {
    json_write(writer, "flops", json_new_real(cost.flops, false));
    json_write(writer, "activation_bytes", json_new_int(cost.bytes));
    json_write(writer, "lower_bound",
               cJSON_CreateBool(cost.flops_lower_bound || cost.bytes_lower_bound));
}

/* As with `params`, a folded run has the figures of one member: here, their mean. */
static void write_profile(JsonWriter *writer, Tree *tree, int node) {
    int count;
    ModuleProfile profile = tree_profile(tree, node, &count);
    profile.forward_ms /= count;
    profile.backward_ms /= count;
    if (profile.saved_bytes != NONE)
        profile.saved_bytes /= count;
    cJSON *figures = cJSON_CreateObject();
    profile_to_json(figures, profile);
    members_to_json(writer, figures);
    const Meta *about = meta_find(&tree->outline.subject->model->metadata, "profile");
    Error unread;
    cJSON *json = node == 0 && about ? meta_to_json(about, &unread) : NULL;
    if (json)
        json_write(writer, "profile", json);
}

static void write_node(JsonWriter *writer, Outline *outline, int node, Text *text) {
    const Tree *tree = (const Tree *)outline;
    const Model *model = outline->subject->model;
    const Node *own = &outline->nodes.items[node];
    if (own->kind == NODE_TENSOR) {
        json_write(writer, NULL, tensor_to_json(model, model_tensor(model, own->ref)));
        return;
    }
    json_begin_object(writer, NULL);
    text_clear(text);
    tree_add_label(tree, node, text);
    json_write(writer, "name", json_new_text(text_string(text)));
    Target target = outline_target(outline, node);
    if (target.kind == TARGET_MODULE) {
        const Module *module = model_module(model, target.index);
        json_write(writer, "path", module_path_to_json(model, target.index));
        json_write(writer, "type", json_new_text(module->type));
        json_write(writer, "type_guessed", cJSON_CreateBool(module->type_guessed));
        json_write(writer, "repeat", json_new_int(tree_run(tree, node)));
        json_write(writer, "frozen", cJSON_CreateBool(totals_frozen(module->totals)));
        json_write(writer, "totals", totals_to_json(module->totals));
        if (outline->subject->costs)
            write_cost(writer, outline->subject->costs->modules[target.index]);
        if (model_is_profiled(model))
            write_profile(writer, (Tree *)outline, node);
    }
    int64_t params = own->kind == NODE_HEADING ? tree->headings.items[own->ref].elements
                                               : model_module(model, own->ref)->totals->elements;
    json_write(writer, "params", json_new_int(params));
    if (node == 0)
        caveats_to_json(writer, model);
    json_begin_array(writer, "children");
    if (own->open)
        for (int at = node + 1; at < own->end; at = outline->nodes.items[at].end)
            write_node(writer, outline, at, text);
    json_end(writer);
    json_end(writer);
}

void tree_to_json(JsonWriter *writer, Outline *tree) {
    Text text = {0};
    write_node(writer, tree, 0, &text);
    text_free(&text);
}
