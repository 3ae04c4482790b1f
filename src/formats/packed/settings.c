#include "formats/packed/settings.h"

static const Meta *first_of(const Meta *group, const char *const *keys) {
    for (; *keys; keys++) {
        const Meta *found = meta_find(group, *keys);
        if (found && found->kind != META_NULL)
            return found;
    }
    return NULL;
}

static const char *first_text(const Meta *group, const char *const *keys) {
    const Meta *found = first_of(group, keys);
    return found && found->kind == META_TEXT ? found->text : NULL;
}

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void read_sizes(Settings *settings, const Meta *quantization) {
    /* compressed-tensors has groups of settings. The first is a hint, used where it fits. */
    const Meta *groups = meta_find(quantization, "config_groups");
    const Meta *sizes = groups ? meta_find(groups->first, "weights") : quantization;
    settings->group_size = meta_int(sizes, "group_size", meta_int(sizes, "q_group_size", 0));
    const Meta *block = first_of(sizes, KEYS("weight_block_size", "block_structure"));
    const Meta *size = block ? block->first : NULL;
    for (int axis = 0; axis < 2 && size && size->kind == META_NUMBER; axis++, size = size->next)
        text_to_int(size->text, &settings->block[axis]);
}

static void name_size(Settings *settings, const Meta *value) {
    int64_t size = 0;
    if (value->kind != META_NUMBER || !text_to_int(value->text, &size) || size < 1) {
        settings->whole_rows = true;
        return;
    }
    for (int i = 0; i < MIN(settings->size_count, MOST_GROUP_SIZES); i++)
        if (settings->sizes[i] == size)
            return;
    if (settings->size_count < MOST_GROUP_SIZES)
        settings->sizes[settings->size_count] = size;
    settings->size_count++;
}

/* Libraries choose layers by patterns of their own, so a layer may have whatever is named. */
static void gather_choices(Settings *settings, const Meta *group) {
    for (const Meta *item = group ? group->first : NULL; item; item = item->next) {
        const char *key = item->key ? item->key : "";
        int64_t bits = 0;
        bool is_size = text_index(key, KEYS("group_size", "q_group_size", "weight_block_size",
                                            "block_structure")) != NONE;
        if (is_size && item->kind == META_LIST) {
            for (const Meta *size = item->first; size; size = size->next)
                name_size(settings, size);
        } else if (is_size && item->kind != META_NULL) {
            name_size(settings, item);
        } else if (text_index(key, KEYS("bits", "num_bits", "w_bit")) != NONE) {
            if (item->kind == META_NUMBER && text_to_int(item->text, &bits) && bits > 0 &&
                bits < 64)
                settings->widths |= 1ULL << bits;
        } else if (text_equal(key, "strategy")) {
            settings->whole_rows |=
                text_equal(item->text, "channel") || text_equal(item->text, "tensor");
        } else if (text_equal(key, "sym")) {
            settings->has_asymmetry |= text_equal(item->text, "false");
        } else if (!text_ends(key, "activations") && !text_starts(key, "kv_cache")) {
            gather_choices(settings, item);
        }
    }
}

const Meta *settings_parse(Arena *arena, const char *text) {
    Error ignored;
    const cJSON *json = text ? json_parse(arena, text, strlen(text), &ignored) : NULL;
    return json ? meta_add_json(arena, arena_new(arena, Meta), NULL, json) : NULL;
}

static void add_layer(Settings *settings, LayerTable table, const Meta *layer) {
    if (!layer->key)
        return;
    *map_entry(&settings->layers_by_name, (int)table, layer->key, strlen(layer->key)) =
        settings->layers.count;
    vec_push(&settings->layers, layer);
}

static void add_layers(Settings *settings, LayerTable table, const Meta *group) {
    for (const Meta *layer = group ? group->first : NULL; layer; layer = layer->next)
        add_layer(settings, table, layer);
}

const Meta *settings_of_layer(const Settings *settings, LayerTable table, const char *path) {
    if (text_starts(path, settings->prefix))
        path += strlen(settings->prefix);
    int found = map_find(&settings->layers_by_name, (int)table, path, strlen(path));
    return found == NONE ? NULL : settings->layers.items[found];
}

/* What the files beside a part's weights say. Each may be NULL. */
typedef struct {
    const Meta *config;
    const Meta *side; /* settings in a file of their own */
    const Meta *quanto_map;
} Configs;

/* NULL if it has none. */
static const Configs *find_configs(const ModelPart *part, Arena *arena) {
    Configs configs = {
        part->config,
        first_of(part->metadata, KEYS("quantize_config", "quant_config", "hf_quant_config")),
        first_of(part->metadata, KEYS("quanto_qmap", "quantization_map"))};
    bool has_any = configs.config || configs.side || configs.quanto_map;
    return has_any ? arena_copy(arena, &configs, 1, sizeof configs) : NULL;
}

/* Not the "none" or false of a model that is not quantized. */
static bool says_something(const Meta *found) {
    return found && (found->first || (found->kind == META_TEXT && *found->text &&
                                      strcasecmp(found->text, "none") != 0));
}

static void read_method(Settings *settings, const Meta *found) {
    const char *method = first_text(found, KEYS("quant_method"));
    if (text_equal(meta_text(meta_find(found, "producer"), "name"), "modelopt") ||
        (method ? text_starts(method, "modelopt")
                : meta_find(found, "quant_algo") ||
                      meta_find(meta_find(found, "quantization"), "quant_algo")))
        method = "modelopt";
    settings->method = text_equal(method, "intel/auto-round") ? "auto-round" : method;
}

static void read_configs(Settings *settings, const Configs *configs, const Meta *in_header) {
    const Meta *config = configs->config;
    const Meta *text = meta_find(config, "text_config");
    const char *const *names = KEYS("quantization_config", "compression_config", "quantization");
    const Meta *found[] = {first_of(config, names), first_of(text, names), configs->side,
                           in_header};
    for (int i = 0; i < COUNT_OF(found); i++) {
        if (!settings->quantization && says_something(found[i]))
            settings->quantization = found[i];
        if (!settings->method)
            read_method(settings, found[i]);
        if (!settings->layout)
            settings->layout = first_text(
                found[i], KEYS("checkpoint_format", "packing_format", "version", "format"));
    }
    const Meta *quantization = settings->quantization;
    settings->present = quantization || configs->quanto_map;
    read_sizes(settings, quantization);
    settings->hidden_size = meta_int(config, "hidden_size", meta_int(text, "hidden_size", 0));
    gather_choices(settings, quantization);
    const Meta *holders[] = {config, text, quantization};
    for (int i = 0; i < COUNT_OF(holders); i++) {
        settings->fp4_experts |= text_equal(meta_text(holders[i], "expert_dtype"), "fp4");
        if (!settings->mlx && meta_find(meta_find(holders[i], "quantization"), "bits"))
            settings->mlx = meta_find(holders[i], "quantization");
    }
    if (!settings->mlx && !settings->method && meta_find(quantization, "bits"))
        settings->mlx = quantization;
    const Meta *writer = meta_find(meta_find(quantization, "meta"), "quantizer");
    if (writer && writer->kind == META_LIST)
        writer = writer->first;
    settings->by_gptqmodel = writer && writer->text && text_starts(writer->text, "gptqmodel");
    add_layers(settings, TABLE_MLX, settings->mlx);
    add_layers(settings, TABLE_QUANTO, configs->quanto_map);
}

/* Each shard may have a list of its own under the same key. */
static void read_header(Settings *settings, const Meta *header, Arena *arena) {
    for (const Meta *item = header ? header->first : NULL; item; item = item->next) {
        if (item->kind != META_TEXT || !item->key)
            continue;
        if (text_equal(item->key, "_quantization_metadata")) {
            settings->comfy_header = true;
            add_layers(settings, TABLE_COMFY,
                       meta_find(settings_parse(arena, item->text), "layers"));
        } else if (text_starts(item->text, "{") && strstr(item->text, "\"_tensor_data_names\"")) {
            add_layer(settings, TABLE_TORCHAO, item);
        } else if (strcasestr(item->key, "quantiz") && says_something(item)) {
            settings->present |=
                text_index(item->text, KEYS("None", "null", "false", "False")) == NONE;
        }
    }
}

static void free_settings(void *object) {
    Settings *settings = object;
    map_free(&settings->layers_by_name);
    vec_free(&settings->layers);
}

static const Settings *read_settings(const ModelPart *part, const Configs *configs, Arena *arena) {
    Settings *settings = arena_new(arena, Settings);
    arena_defer(arena, free_settings, settings);
    settings->prefix = part->prefix;
    bool graph_decodes = part->graph && !text_equal(part->format, "Keras");
    settings->left_alone = graph_decodes || text_equal(part->format, "GGUF");
    if (settings->left_alone)
        return settings;
    const Meta *header = meta_find(part->metadata, "safetensors");
    const Meta *in_header = settings_parse(arena, meta_text(header, "quantization_config"));
    read_configs(settings, configs, in_header);
    read_header(settings, header, arena);
    settings->modelopt_header = in_header && text_equal(settings->method, "modelopt");
    add_layers(settings, TABLE_TORCHAO, meta_find(part->metadata, "torchao"));
    return settings;
}

/* A part with no config of its own has that of the nearest part around it. */
const Settings **packed_settings(const Model *model, Arena *arena) {
    int count = model_module_count(model);
    const ModelPart **parts = mem_array(const ModelPart *, count);
    const Configs **configs = mem_array(const Configs *, count);
    configs[ROOT_MODULE] = &(Configs){0};
    for (int i = 0; i < model->parts.count; i++) {
        const ModelPart *part = model->parts.items[i];
        int module = i ? model_find_module(model, part->prefix) : ROOT_MODULE;
        if (module == NONE)
            continue;
        const Configs *own = find_configs(part, arena);
        parts[module] = part;
        if (own)
            configs[module] = own;
    }
    const Settings **settings = arena_array(arena, const Settings *, count);
    for (int i = ROOT_MODULE; i < count; i++) {
        int parent = model_module(model, i)->parent;
        if (!configs[i])
            configs[i] = configs[parent];
        settings[i] = parts[i] ? read_settings(parts[i], configs[i], arena) : settings[parent];
    }
    free(parts);
    free(configs);
    return settings;
}
