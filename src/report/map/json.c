#include "report/describe.h"
#include "report/map/figures.h"
#include "report/stamp.h"

static void add_place(cJSON *json, const ModelMap *map, const MapCell *cell) {
    const MapRow *row = &map->rows.items[cell->row];
    json_add(json, "layer", int_or_null(row->layer));
    json_add_text(json, "role", slot_role_name(cell->slot));
    if (cell->expert != NONE)
        json_add_int(json, "expert", cell->expert);
    if (map->sections.items[row->section].title) {
        json_add_text(json, "stack", map->sections.items[row->section].title);
        json_add_text(json, "column", map->columns.items[cell->column].label);
    }
}

static cJSON *cell_to_json(const MapScores *scores, int cell, Text *scratch) {
    const ModelMap *map = scores->readings->map;
    const MapReading *reading = &scores->readings->cells[cell];
    const Tensor *typed = map_typed_tensor(map, cell);
    cJSON *json = cJSON_CreateObject();
    json_add_text(json, "path", tensor_peek_path(model_map_tensor(map, cell), scratch));
    add_place(json, map, &map->cells.items[cell]);
    json_add(json, "value", figure_to_json(scores->cells[cell].value));
    if (scores->metric == METRIC_BITS && typed)
        json_add_text(json, "dtype", dtype_name(tensor_form(typed)->dtype));
    if (reading->is_broken)
        json_add_bool(json, "nonfinite", true);
    if (reading->note)
        json_add_text(json, reading->failed ? "error" : "note", reading->note);
    return json;
}

void map_to_json(JsonWriter *writer, const MapScores *scores) {
    const ModelMap *map = scores->readings->map;
    Text scratch = {0};
    json_begin_object(writer, NULL);
    json_write(writer, "metric", json_new_text(metric_names[scores->metric]));
    json_begin_array(writer, "cells");
    for (int cell = 0; cell < map->cells.count; cell++)
        json_write(writer, NULL, cell_to_json(scores, cell, &scratch));
    json_end(writer);
    if (scores->readings->step != NONE)
        json_write(writer, "step", json_new_int(scores->readings->step));
    stamp_to_json(writer, "steps", map->model);
    if (map->diff)
        json_write(writer, "added", json_new_int(map->added));
    if (scores->readings->pass == MAP_PASS_DIFF)
        doubts_to_json(writer, &map->diff->doubts);
    else
        caveats_to_json(writer, map->model);
    json_end(writer);
    text_free(&scratch);
}
