/* The layers that a model's config lists, in the forms of Keras 2 and 3. Nothing in it is run. */
#include "formats/keras/reading.h"
#include "tensor/ml_dtypes.h"

bool config_is_object(const cJSON *json) {
    const cJSON *config = json_get(json, "config");
    return json_string(json, "class_name") && (cJSON_IsObject(config) || cJSON_IsArray(config));
}

const cJSON *config_list(const cJSON *json) {
    if (text_equal(json_string(json, "class_name"), "__tuple__")) {
        const cJSON *items = json_get(json, "items");
        json = items ? items : json_get(json_get(json, "config"), "value");
    }
    return cJSON_IsArray(json) ? json : NULL;
}

const cJSON *config_layers(const Layer *layer) {
    bool is_sequential = layer_is(layer, "Sequential");
    if (is_sequential && cJSON_IsArray(layer->config)) /* before Keras 2.2.3 */
        return layer->config;
    bool is_functional = json_get(layer->config, "input_layers");
    return is_sequential || is_functional ? config_list(json_get(layer->config, "layers")) : NULL;
}

const char *config_policy(const Layer *layer) {
    const char *plain = json_string(layer->config, "dtype");
    const cJSON *policy = json_get(json_get(layer->config, "dtype"), "config");
    if (plain)
        return plain;
    const char *source = json_string(policy, "source_name"); /* of a quantized layer */
    return source ? source : json_string(policy, "name");
}

const DType *config_dtype(const char *name) {
    if (name && text_starts(name, "mixed_"))
        name += strlen("mixed_");
    return text_equal(name, "string") ? DTYPE(STRING) : ml_dtype_named(name);
}

static bool is_of_keras(const char *module) {
    static const char *const packages[] = {"keras", "tf_keras", "tensorflow", NULL};
    size_t length = strcspn(module, ".");
    for (const char *const *package = packages; *package; package++)
        if (strlen(*package) == length && text_starts(module, *package))
            return true;
    return false;
}

/* Only the older format leaves the module out. There an operation is known by what it lacks. */
static LayerSort sort_of(const Layer *layer) {
    static const char *const wrapped_ops[] = {"TFOpLambda",        "SlicingOpLambda",
                                              "TensorFlowOpLayer", "InstanceMethod",
                                              "InstanceProperty",  NULL};
    const char *module = json_string(layer->entry, "module");
    if (layer_is(layer, "InputLayer"))
        return SORT_INPUT;
    if (!layer->parent || layer->is_custom)
        return SORT_LAYER;
    if (text_index(layer->class_name, wrapped_ops) != NONE)
        return SORT_OPERATION;
    if (module)
        return strstr(module, ".ops") ? SORT_OPERATION : SORT_LAYER;
    const cJSON *calls = json_get(layer->entry, "inbound_nodes");
    bool is_of_keras_3 = calls && json_get(calls->child, "args");
    bool has_policy = json_get(layer->config, "dtype") && !layer_is(layer, "Cast");
    bool is_layer = has_policy || json_get(layer->config, "trainable");
    return is_of_keras_3 && !is_layer ? SORT_OPERATION : SORT_LAYER;
}

/* People write their own attention under these names, and the older format records no module. */
static bool is_namesake(const Layer *layer) {
    static const char *const always_given[][2] = {{"Attention", "use_scale"},
                                                  {"AdditiveAttention", "use_scale"},
                                                  {"MultiHeadAttention", "attention_axes"}};
    for (int i = 0; i < COUNT_OF(always_given); i++)
        if (text_equal(layer->class_name, always_given[i][0]))
            return !json_get(layer->config, always_given[i][1]);
    return false;
}

static void describe(Layer *layer, const cJSON *entry) {
    const char *class_name = json_string(entry, "class_name");
    const char *module = json_string(entry, "module");
    layer->entry = entry;
    layer->config = json_get(entry, "config");
    layer->class_name = text_after_last(class_name, '>'); /* registered as "Package>Name" */
    layer->is_custom = layer->class_name != class_name || is_namesake(layer);
    if (json_get(entry, "module") && !(module && is_of_keras(module)))
        layer->is_custom = true;
    layer->sort = sort_of(layer);
}

static void find_same(Keras *keras, Layer *layer) {
    int64_t id = json_int(layer->entry, "shared_object_id", NONE);
    if (id == NONE)
        return;
    const char *key = arena_printf(&keras->arena, "%lld", (long long)id);
    const Layer *first = layer_find(keras, &keras->by_shared_id, keras_root(keras), key);
    if (!first)
        layer_enter(keras, &keras->by_shared_id, keras_root(keras), key, layer);
    else if (text_equal(first->class_name, layer->class_name))
        layer->same_as = first;
}

static void enter_in_ancestors(Keras *keras, const Layer *layer) {
    enum { SEVERAL = -2 };
    for (const Layer *above = layer->parent; above; above = above->parent) {
        int *entry = map_entry(&keras->by_ancestor, above->index, layer->name, strlen(layer->name));
        *entry = *entry == NONE ? layer->index : SEVERAL;
    }
}

static const char *name_of(const cJSON *entry) {
    const char *name = json_string(entry, "name");
    if (!name)
        name = json_string(json_get(entry, "config"), "name");
    return name ? name : json_string(entry, "class_name");
}

static bool read_inner(Keras *keras, Layer *layer, Error *error);

static Layer *add_entry(Keras *keras, Layer *parent, const cJSON *entry, const char *name,
                        Error *error) {
    Layer *layer = layer_add(keras, parent, name, error);
    if (!layer || !keras_spend(keras, layer->depth * (sizeof(MapKey) + strlen(name)), error))
        return NULL;
    describe(layer, entry);
    find_same(keras, layer);
    enter_in_ancestors(keras, layer);
    return read_inner(keras, layer, error) ? layer : NULL;
}

/* The layers of a list are stored under their classes, counted: dense, dense_1. */
static void enter_group(Keras *keras, Map *counts, const char *list, const Layer *layer) {
    const char *snake = class_snake_name(&keras->arena, layer->class_name);
    int number = ++*map_at(counts, snake);
    const char *group = number ? arena_printf(&keras->arena, "%s/%s_%d", list, snake, number)
                               : arena_printf(&keras->arena, "%s/%s", list, snake);
    layer_enter(keras, &keras->by_group, layer->parent, group, layer);
}

static bool read_listed(Keras *keras, Layer *model, const cJSON *list, Error *error) {
    Map counts = {0};
    bool ok = true;
    for (const cJSON *entry = list->child; ok && entry; entry = entry->next) {
        const Layer *layer = NULL;
        if (config_is_object(entry))
            layer = add_entry(keras, model, entry, name_of(entry), error);
        else
            error_set_as(error, ERROR_DAMAGED, "its config lists a layer without a class");
        /* Keras 2 does not count a layer that it has stored already. */
        if (layer && layer->sort != SORT_OPERATION && !(keras->is_keras_2 && layer->same_as))
            enter_group(keras, &counts, "layers", layer);
        ok = layer;
    }
    map_free(&counts);
    return ok;
}

/* Initializers and policies are written as layers are, but cannot be frozen. */
static bool is_layer(const cJSON *json) {
    const cJSON *config = json_get(json, "config");
    return config_is_object(json) && (json_get(config, "trainable") || json_get(config, "layers"));
}

static bool add_held(Keras *keras, Layer *holder, const cJSON *entry, const char *attribute,
                     const char *name, Error *error) {
    const Layer *layer = add_entry(keras, holder, entry, name, error);
    if (layer)
        layer_enter(keras, &keras->by_group, holder, attribute, layer);
    return layer;
}

/* Keras 2 lists one layer, and makes both ways from that. */
static bool add_way(Keras *keras, Layer *both, const char *way, Error *error) {
    const char *attribute = arena_printf(&keras->arena, "%s_layer", way);
    const cJSON *entry = json_get(both->config, attribute);
    if (!is_layer(entry))
        entry = json_get(both->config, "layer");
    if (!is_layer(entry))
        return true;
    const char *name = name_of(entry);
    if (!text_starts(name, way))
        name = arena_printf(&keras->arena, "%s_%s", way, name);
    return add_held(keras, both, entry, attribute, name, error);
}

static bool read_held_list(Keras *keras, Layer *holder, const cJSON *list, Error *error) {
    Map counts = {0};
    bool ok = true;
    for (const cJSON *entry = list->child; ok && entry && is_layer(entry); entry = entry->next) {
        const Layer *layer = add_entry(keras, holder, entry, name_of(entry), error);
        if (layer && !holder->is_custom)
            enter_group(keras, &counts, list->string, layer);
        ok = layer;
    }
    map_free(&counts);
    return ok;
}

static bool read_inner(Keras *keras, Layer *layer, Error *error) {
    const cJSON *listed = config_layers(layer);
    if (listed)
        return read_listed(keras, layer, listed, error);
    if (layer_is(layer, "Bidirectional"))
        return add_way(keras, layer, "forward", error) && add_way(keras, layer, "backward", error);
    if (!layer->config || !cJSON_IsObject(layer->config))
        return true;
    for (const cJSON *item = layer->config->child; item; item = item->next) {
        if (is_layer(item) && !add_held(keras, layer, item, item->string, name_of(item), error))
            return false;
        if (cJSON_IsArray(item) && !read_held_list(keras, layer, item, error))
            return false;
    }
    return true;
}

/* The layers that are quantized may be inside custom ones, so all of the config is searched. */
static void find_modes(Keras *keras, const cJSON *json) {
    const char *mode = json_string(json, "source_name") ? json_string(json, "mode") : NULL;
    if (text_equal(mode, "int8"))
        keras->has_int8 = true;
    else if (mode)
        keras->has_other_modes = true;
    for (const cJSON *item = json->child; item; item = item->next)
        if (item->child)
            find_modes(keras, item);
}

/* Without the layers, which take thousands of lines, and are in the tree and the graph. */
static void add_metadata(Load *load, const cJSON *json) {
    static const char *const wiring[] = {"layers", "input_layers", "output_layers", "dtype", NULL};
    Arena *arena = &load->model->arena;
    Meta *group = meta_group(arena, load->part->metadata, "config");
    meta_add(arena, group, "class_name", META_TEXT, json_string(json, "class_name"));
    for (const cJSON *item = json_get(json, "config")->child; item; item = item->next) {
        if (!item->string || text_index(item->string, wiring) != NONE)
            continue;
        if (is_layer(item))
            meta_add(arena, group, item->string, META_TEXT, json_string(item, "class_name"));
        else
            meta_add_json(arena, group, item->string, item);
    }
    const cJSON *training = json_get(json, "compile_config");
    if (training && training->child)
        meta_add_json(arena, load->part->metadata, "compile_config", training);
}

bool config_read(Keras *keras, const cJSON *json, Error *error) {
    if (!config_is_object(json))
        return fail_damaged(error, "its config names no class of model");
    if (!meta_find(keras->load->part->metadata, "config"))
        add_metadata(keras->load, json);
    find_modes(keras, json);
    describe(keras_root(keras), json);
    return read_inner(keras, keras_root(keras), error);
}
