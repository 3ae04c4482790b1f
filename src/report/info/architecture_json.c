#include "report/describe.h"
#include "report/info/architecture.h"
#include "report/info/convolutions.h"
#include "report/info/figures.h"

static void add_number(cJSON *json, const char *key, int64_t number) {
    json_add(json, key, int_or_null(number));
}

static void add_stack_keys(cJSON *json, const BlueprintStack *stack) {
    add_number(json, "layers", stack->layer_count ? stack->layer_count : NONE);
    add_number(json, "width", stack->width);
    add_number(json, "heads", stack->heads);
    add_number(json, "kv_heads", stack->kv_heads);
    add_number(json, "head_size", stack->key_size);
    add_number(json, "context", stack->context);
    add_number(json, "vocabulary", stack->vocabulary);
    add_number(json, "experts", stack->experts);
    add_number(json, "active_experts", stack->active_experts);
}

static cJSON *stacks_to_json(const Blueprint *blueprint) {
    cJSON *list = cJSON_CreateArray();
    for (int i = 0; blueprint->main && i < blueprint->stacks.count; i++) {
        const BlueprintStack *stack = &blueprint->stacks.items[i];
        cJSON *json = cJSON_CreateObject();
        json_add(json, "path", module_path_to_json(blueprint->layout->model, stack->module));
        json_add_text(json, "kind", form_names[stack->form]);
        json_add_text(json, "modality", stack_modality_names[stack->modality]);
        json_add_text(json, "family", stack->settings->type);
        add_stack_keys(json, stack);
        cJSON_AddItemToArray(list, json);
    }
    return list;
}

static cJSON *cache_to_json(const Blueprint *blueprint) {
    const BlueprintStack *main = blueprint->main;
    if (!main || main->form != FORM_DECODER || blueprint_cache(main).per_token == NONE)
        return cJSON_CreateNull();
    CacheSize cache = blueprint_cache(main);
    cJSON *json = cJSON_CreateObject();
    json_add_text(json, "dtype", dtype_name(blueprint->cache_dtype));
    add_number(json, "bytes_per_token", overview_cache_bytes(blueprint, cache.per_token));
    add_number(json, "window", cache.window ? cache.window : NONE);
    add_number(json, "bytes_per_token_past_window",
               overview_cache_bytes(blueprint, cache.past_window));
    add_number(json, "bytes_per_encoder_token",
               overview_cache_bytes(blueprint, cache.per_source_token));
    add_number(json, "state_bytes", overview_state_bytes(blueprint, &cache));
    return json;
}

static cJSON *blueprint_to_json(const Blueprint *blueprint) {
    BlueprintStack whole = {.width = NONE,
                            .heads = NONE,
                            .kv_heads = NONE,
                            .key_size = NONE,
                            .context = NONE,
                            .vocabulary = NONE,
                            .experts = NONE,
                            .active_experts = NONE};
    if (blueprint->main && blueprint->main->is_stage) {
        Stages stages = overview_stages(blueprint);
        whole.layer_count = (int)stages.layers;
        whole.width = stages.narrowest == stages.widest ? stages.widest : NONE;
    } else if (blueprint->main) {
        whole = *blueprint->main;
    }
    cJSON *json = cJSON_CreateObject();
    json_add_text(json, "family", blueprint->family);
    add_stack_keys(json, &whole);
    add_number(json, "active_params", blueprint->active_params);
    json_add_text(json, "kind", form_names[blueprint->form]);
    json_add(json, "cache", cache_to_json(blueprint));
    json_add(json, "stacks", stacks_to_json(blueprint));
    json_add(json, "convolutions", convolutions_to_json(blueprint));
    return json;
}

void architecture_to_json(JsonWriter *writer, const Model *model, const Blueprints *parts) {
    cJSON *json = blueprint_to_json(parts->items[0]);
    cJSON *list = parts->count > 1 ? cJSON_AddArrayToObject(json, "parts") : NULL;
    for (int i = 0; list && i < parts->count; i++) {
        cJSON *own = blueprint_to_json(parts->items[i]);
        json_add(own, "path", module_path_to_json(model, parts->items[i]->layout->root));
        cJSON_AddItemToArray(list, own);
    }
    json_write(writer, "architecture", json);
}
