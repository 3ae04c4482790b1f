#include "base/number.h"
#include "model/document/document.h"
#include "report/describe.h"
#include "report/diff/graph.h"

static void add_place(cJSON *json, const EditPlace *place, bool second) {
    json_add_text(json, second ? "second_name" : "name", place->name);
    json_add_text(json, second ? "second_type" : "type", place->type);
    json_add(json, second ? "second_module" : "module",
             module_path_to_json(place->view, place->module));
    if (place->op == NONE)
        return;
    const Graph *graph = place->view->graph;
    const Op *op = &graph->ops.items[place->op];
    json_add(json, second ? "second_inputs" : "inputs", document_value_names(graph, op->inputs));
    json_add(json, second ? "second_outputs" : "outputs", document_value_names(graph, op->outputs));
}

static cJSON *edit_to_json(const Edit *edit) {
    cJSON *json = cJSON_CreateObject();
    if (edit->first.view)
        add_place(json, &edit->first, false);
    if (edit->second.view)
        add_place(json, &edit->second, edit->first.view);
    if (edit->inner_ops)
        json_add_int(json, "inner_ops", edit->inner_ops);
    cJSON *changes = edit->alteration_count ? json_add(json, "changes", cJSON_CreateArray()) : NULL;
    for (int i = 0; i < edit->alteration_count; i++) {
        const Alteration *alteration = &edit->alterations[i];
        cJSON *change = cJSON_CreateObject();
        json_add_text(change, "kind", aspect_names[alteration->aspect]);
        json_add_text(change, "what", alteration->what);
        json_add_text(change, "from", alteration->from);
        json_add_text(change, "to", alteration->to);
        cJSON_AddItemToArray(changes, change);
    }
    return json;
}

static void write_doubts(JsonWriter *writer, const GraphDiff *diff, const Model *first,
                         const Model *second) {
    Doubts doubts = {0};
    Arena arena = {0};
    if (diff->unread)
        doubts_add(&doubts, &arena, DOUBT_NOT_COMPARED, diff->unread,
                   "the values of %s are not in both sources, and were not compared",
                   number_counted(diff->unread, "small constant").text);
    doubts_merge(&doubts, &first->doubts);
    doubts_merge(&doubts, &second->doubts);
    doubts_to_json(writer, &doubts);
    doubts_free(&doubts);
    arena_free(&arena);
}

void graph_diff_to_json(JsonWriter *writer, const GraphDiff *diff, const Model *first,
                        const Model *second) {
    json_begin_object(writer, NULL);
    json_write(writer, "differs", cJSON_CreateBool(diff->edits.count > 0));
    write_doubts(writer, diff, first, second);
    json_begin_object(writer, "graph");
    for (EditKind kind = 0; kind < EDIT_KINDS; kind++) {
        json_begin_array(writer, edit_kind_names[kind]);
        for (int i = 0; i < diff->edits.count; i++)
            if (diff->edits.items[i].kind == kind)
                json_write(writer, NULL, edit_to_json(&diff->edits.items[i]));
        json_end(writer);
    }
    json_write(writer, "same", json_new_int(diff->same_ops));
    json_end(writer);
    json_end(writer);
}
