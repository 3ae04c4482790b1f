/* A layer's "inbound_nodes". Keras 3 writes each call as {"args": [...], "kwargs": {...}}, with
 * tensors anywhere inside. Keras 2 writes lists of [layer, call, result, keyword arguments]. */
#include "formats/keras/wiring.h"

enum { MOST_CALL_ARGUMENTS = 16 };

typedef struct {
    Keras *keras;
    Wiring *wiring;
    const Layer *model;
    Attribute attributes[MOST_CALL_ARGUMENTS];
    int attribute_count;
    Error *error;
} CallReading;

static bool is_reference(const cJSON *json) {
    const cJSON *name = cJSON_IsArray(json) ? json->child : NULL;
    return name && name->next && name->next->next && cJSON_IsString(name) &&
           cJSON_IsNumber(name->next);
}

static bool add_source(CallReading *reading, const cJSON *reference, const cJSON *recorded) {
    const cJSON *name = is_reference(reference) ? reference->child : NULL;
    Source source = {.recorded = recorded};
    int64_t result;
    if (!name || !json_to_int(name->next, &source.node) ||
        !json_to_int(name->next->next, &result) || source.node < 0 || result < 0 ||
        result >= LIMIT_KERAS_RESULTS)
        return fail_damaged(reading->error, "a layer's input is not [layer, call, result]");
    source.result = (int)result;
    source.layer =
        layer_find(reading->keras, &reading->keras->by_name, reading->model, name->valuestring);
    if (!source.layer)
        return fail_damaged(reading->error, "no layer is named '%s'", name->valuestring);
    vec_push(&reading->wiring->sources, source);
    return keras_spend(reading->keras, 0, reading->error);
}

static bool add_keywords(CallReading *reading, const cJSON *keywords);
static bool add_argument(CallReading *reading, const char *name, const cJSON *json);

static bool add_sources(CallReading *reading, const cJSON *json);

static int by_key(int a, int b, void *context) {
    const cJSON **items = context;
    return strcmp(items[a]->string, items[b]->string);
}

/* Keras flattens a dict by its keys' order, whatever order they were written in. */
static bool add_sorted(CallReading *reading, const cJSON *dict) {
    int count = cJSON_GetArraySize(dict);
    const cJSON **items = arena_array(&reading->keras->arena, const cJSON *, count);
    int *order = arena_array(&reading->keras->arena, int, count);
    int filled = 0;
    for (const cJSON *item = dict->child; item; item = item->next, filled++) {
        items[filled] = item;
        order[filled] = filled;
    }
    sort_indices(order, count, by_key, (void *)items);
    for (int i = 0; i < count; i++)
        if (!add_sources(reading, items[order[i]]))
            return false;
    return true;
}

static bool add_sources(CallReading *reading, const cJSON *json) {
    if (text_equal(json_string(json, "class_name"), "__keras_tensor__")) {
        const cJSON *tensor = json_get(json, "config");
        return add_source(reading, config_list(json_get(tensor, "keras_history")), tensor);
    }
    if (is_reference(json)) {
        const cJSON *third = json->child->next->next;
        bool is_constant = text_equal(json->child->valuestring, "_CONSTANT_VALUE");
        bool ok = is_constant ? add_argument(reading, "x", third) : add_source(reading, json, NULL);
        return ok && add_keywords(reading, third->next);
    }
    if (cJSON_IsObject(json))
        return add_sorted(reading, json);
    for (const cJSON *item = json ? json->child : NULL; item; item = item->next)
        if (!add_sources(reading, item))
            return false;
    return true;
}

static bool add_argument(CallReading *reading, const char *name, const cJSON *json) {
    int before = reading->wiring->sources.count;
    if (!add_sources(reading, json))
        return false;
    bool is_said_everywhere = text_equal(name, "name") || text_equal(name, "mask");
    if (reading->wiring->sources.count == before && !is_said_everywhere &&
        reading->attribute_count < MOST_CALL_ARGUMENTS &&
        argument_read(&reading->keras->load->model->arena, name, json,
                      &reading->attributes[reading->attribute_count]))
        reading->attribute_count++;
    return true;
}

/* What an op computes on comes first, in whatever order the caller wrote it. */
static bool add_keywords(CallReading *reading, const cJSON *keywords) {
    static const char *const leading[] = {"inputs", "sequences", "query", "value", "key", NULL};
    if (!cJSON_IsObject(keywords))
        return true;
    for (const char *const *key = leading; *key; key++)
        if (json_get(keywords, *key) && !add_argument(reading, *key, json_get(keywords, *key)))
            return false;
    for (const cJSON *item = keywords->child; item; item = item->next)
        if (text_index(item->string, leading) == NONE && !add_argument(reading, item->string, item))
            return false;
    return true;
}

static bool add_arguments(CallReading *reading, const cJSON *node) {
    const cJSON *arguments = config_list(json_get(node, "args"));
    if (!arguments)
        return add_sources(reading, node);
    int position = 0;
    for (const cJSON *item = arguments->child; item; item = item->next)
        if (!add_argument(reading, arena_printf(&reading->keras->arena, "arg%d", position++), item))
            return false;
    return add_keywords(reading, json_get(node, "kwargs"));
}

bool calls_read(Keras *keras, Wiring *wiring, Layer *layer, Error *error) {
    const cJSON *nodes = config_list(json_get(layer->entry, "inbound_nodes"));
    for (const cJSON *node = nodes ? nodes->child : NULL; node; node = node->next) {
        CallReading reading = {keras, wiring, layer->parent, .error = error};
        LayerCall call = {layer, .first_source = wiring->sources.count, .results = 1};
        if (!keras_spend(keras, 0, error) || !add_arguments(&reading, node))
            return false;
        call.end_source = wiring->sources.count;
        call.attribute_count = reading.attribute_count;
        call.attributes = arena_copy(&keras->arena, reading.attributes, reading.attribute_count,
                                     sizeof(Attribute));
        vec_push(&wiring->calls, call);
    }
    return true;
}

bool calls_read_ends(Keras *keras, Wiring *wiring, Layer *model, const char *key, Error *error) {
    CallReading reading = {keras, wiring, model, .error = error};
    return add_sources(&reading, json_get(model->config, key));
}
