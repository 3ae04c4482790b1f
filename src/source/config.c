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

static const char *const stems[] = {"config",          "model_index",     "adapter_config",
                                    "quantize_config", "quant_config",    "hf_quant_config",
                                    "quanto_qmap",     "quantization_map"};

static int first_stem(const Opening *opening) {
    bool is_replaced = opening->options->config && opening->part == model_whole(opening->model);
    return is_replaced ? 1 : 0;
}

static const char *config_path(const Opening *opening, const char *folder, const char *stem) {
    Arena *scratch = &opening->memory->scratch;
    return path_join(scratch, folder, arena_printf(scratch, "%s.json", stem));
}

void expect_config(const Opening *opening, const char *folder) {
    for (int i = first_stem(opening); i < COUNT_OF(stems); i++)
        store_expect(opening->store, config_path(opening, folder, stems[i]), 0, LIMIT_HEADER_BYTES);
}

static void read_one(const Opening *opening, const char *folder, const char *stem) {
    Model *model = opening->model;
    ModelPart *part = opening->part;
    Error error = {.kind = ERROR_MISSING};
    const cJSON *json = read_json(opening, config_path(opening, folder, stem), &error);
    if (json) {
        if (!meta_find(part->metadata, stem)) /* an only subfolder's comes first, and stays */
            meta_add_json(&model->arena, part->metadata, stem, json);
        classes_from_config(model, part, json);
    } else if (error.kind != ERROR_MISSING) {
        model_add_note(model, "%s; it is ignored", error.text);
    }
}

void read_config(const Opening *opening, const char *folder) {
    for (int i = first_stem(opening); i < COUNT_OF(stems); i++)
        read_one(opening, folder, stems[i]);
}

static void remove_key(Meta *group, const char *key) {
    group->last = NULL;
    for (Meta **link = &group->first; *link;) {
        if (text_equal((*link)->key, key)) {
            *link = (*link)->next;
            group->count--;
        } else {
            group->last = *link;
            link = &(*link)->next;
        }
    }
}

bool read_given_config(const Opening *opening, Error *error) {
    Model *model = opening->model;
    ModelPart *whole = model_whole(model);
    if (!whole->format && model->parts.count > 1)
        return fail(error, "%s has several parts, and --config is for one; open that one",
                    model->source);
    const char *path = opening->options->config;
    if (source_is_remote(path)) /* it is not repeated, since it may hold a secret */
        return fail(error, "--config names a local file, and no URL; download it first");
    Opening here = *opening;
    here.store = opening->memory->local;
    if (store_has_folder(here.store, path))
        path = path_join(&opening->memory->scratch, path, "config.json");
    const cJSON *json = read_json(&here, path, error);
    if (!json) {
        error_prefix(error, "--config");
        return false;
    }
    if (!cJSON_IsObject(json))
        return fail(error, "--config: %s: not a JSON object, as a config.json is", path);
    remove_key(whole->metadata, "config");
    meta_add_json(&model->arena, whole->metadata, "config", json);
    classes_from_config(model, whole, json);
    return true;
}
