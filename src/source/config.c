/* The configs that lie beside weights. */
#include "architecture/classes.h"
#include "source/opening.h"

const cJSON *read_json(const Opening *opening, const char *path, Error *error) {
    Memory *memory = opening->memory;
    int known = map_get(&memory->json_numbers, path);
    if (known != NONE)
        return memory->json.items[known];
    Bytes *bytes = store_open(opening->store, path, error);
    const cJSON *json = bytes ? json_read(&memory->scratch, bytes, 0, bytes->size, error) : NULL;
    if (json) {
        *map_at(&memory->json_numbers, bytes->name) = memory->json.count;
        vec_push(&memory->json, json);
    }
    return json;
}

static void read_one(const Opening *opening, const char *folder, const char *stem) {
    Model *model = opening->model;
    ModelPart *part = opening->part;
    Arena *scratch = &opening->memory->scratch;
    Error error = {.kind = ERROR_MISSING};
    const char *path = path_join(scratch, folder, arena_printf(scratch, "%s.json", stem));
    const cJSON *json = read_json(opening, path, &error);
    if (json) {
        if (!meta_find(part->metadata, stem)) /* an only subfolder's comes first, and stays */
            meta_add_json(&model->arena, part->metadata, stem, json);
        classes_from_config(model, part, json);
    } else if (error.kind != ERROR_MISSING) {
        model_add_note(model, "%s; it is ignored", error.text);
    }
}

void read_config(const Opening *opening, const char *folder) {
    static const char *const stems[] = {"config",          "model_index",     "adapter_config",
                                        "quantize_config", "quant_config",    "hf_quant_config",
                                        "quanto_qmap",     "quantization_map"};
    for (int i = 0; i < COUNT_OF(stems); i++)
        read_one(opening, folder, stems[i]);
}
