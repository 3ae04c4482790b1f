/* A layer's arguments, as the attributes of its op and as the text beside its module. */
#include "architecture/words.h"
#include "formats/keras/reading.h"

#include <math.h>

enum { MOST_NUMBERS = 64, LONGEST_TEXT = 200, MOST_ARGUMENTS = 64 };

typedef struct {
    int64_t items[MOST_NUMBERS];
    int count;
} Numbers;

/* Lists inside a list are joined: a padding of ((1, 2), (3, 4)) is four numbers. */
static bool add_numbers(Numbers *numbers, const cJSON *json) {
    const cJSON *list = config_list(json);
    if (!list)
        return numbers->count < MOST_NUMBERS &&
               json_to_int(json, &numbers->items[numbers->count++]);
    for (const cJSON *item = list->child; item; item = item->next)
        if (!add_numbers(numbers, item))
            return false;
    return true;
}

static void add_value(Text *text, const cJSON *json);

/* Keras 2 writes a slice as a plain object. */
static void add_slice(Text *text, const cJSON *slice) {
    static const char *const keys[] = {"start", "stop", "step"};
    for (int i = 0; i < COUNT_OF(keys); i++) {
        const cJSON *bound = json_get(slice, keys[i]);
        bool is_given = bound && !cJSON_IsNull(bound);
        if (i == 1 || (i == 2 && is_given))
            text_add(text, ":");
        if (is_given)
            add_value(text, bound);
    }
}

static void add_object(Text *text, const cJSON *json) {
    const char *class_name = json_string(json, "class_name");
    if (text_equal(class_name, "__slice__"))
        add_slice(text, json_get(json, "config"));
    else if (json_get(json, "start") && json_get(json, "stop"))
        add_slice(text, json);
    else if (text_equal(class_name, "__ellipsis__"))
        text_add(text, "...");
    else if (text_equal(class_name, "__lambda__"))
        text_add(text, "lambda");
    else if (json_string(json, "config")) /* a function, by its name */
        text_add(text, json_string(json, "config"));
    else
        text_add(text, class_name ? class_name : "{...}");
}

static void add_value(Text *text, const cJSON *json) {
    const cJSON *list = config_list(json);
    if (list) {
        text_add(text, "[");
        for (const cJSON *item = list->child; item && text->length <= LONGEST_TEXT;
             item = item->next) {
            text_add(text, item == list->child ? "" : ", ");
            add_value(text, item);
        }
        text_add(text, "]");
    } else if (cJSON_IsObject(json)) {
        add_object(text, json);
    } else if (cJSON_IsString(json)) {
        text_add(text, json->valuestring);
    } else if (cJSON_IsNumber(json)) {
        text_addf(text, "%.9g", json->valuedouble);
    } else if (cJSON_IsBool(json)) {
        text_add(text, cJSON_IsTrue(json) ? "True" : "False");
    } else {
        text_add(text, "None");
    }
}

static const char *value_text(Arena *arena, const cJSON *json) {
    Text text = {0};
    add_value(&text, json);
    if (text.length > LONGEST_TEXT) {
        text_truncate(&text, LONGEST_TEXT);
        text_add(&text, "...");
    }
    const char *kept = arena_string(arena, text_string(&text));
    text_free(&text);
    return kept;
}

static Attribute text_attribute(Arena *arena, const char *name, const char *text) {
    return (Attribute){name, ATTRIBUTE_TEXT, .count = 1,
                       .texts = arena_copy(arena, &text, 1, sizeof text)};
}

static bool says_nothing(const cJSON *json) {
    return cJSON_IsNull(json) || ((cJSON_IsObject(json) || cJSON_IsArray(json)) && !json->child);
}

bool argument_read(Arena *arena, const char *name, const cJSON *json, Attribute *attribute) {
    if (says_nothing(json))
        return false;
    name = arena_substring(arena, name, strnlen(name, LONGEST_TEXT));
    Numbers numbers = {0};
    if (add_numbers(&numbers, json))
        *attribute =
            (Attribute){name, ATTRIBUTE_INT, config_list(json), .count = numbers.count,
                        .ints = arena_copy(arena, numbers.items, numbers.count, sizeof(int64_t))};
    else if (cJSON_IsNumber(json) && isfinite(json->valuedouble))
        *attribute = (Attribute){name, ATTRIBUTE_REAL, .count = 1,
                                 .reals = arena_copy(arena, &json->valuedouble, 1, sizeof(double))};
    else
        *attribute = text_attribute(arena, name, value_text(arena, json));
    return true;
}

/* What says nothing about what the layer computes. */
static bool is_beside_the_point(const Layer *layer, const char *name) {
    static const char words[] = "name trainable dtype layers input_layers output_layers seed "
                                "batch_input_shape build_input_shape backward_layer implementation "
                                "zero_output_for_mask unit_forget_bias quantization_config "
                                "query_shape key_shape value_shape";
    bool is_code = layer_is(layer, "Lambda") && !text_equal(name, "output_shape");
    return is_code || words_list_has(words, name, strlen(name)) ||
           text_ends(name, "_initializer") || text_ends(name, "_regularizer") ||
           text_ends(name, "_constraint");
}

static bool is_usual(const char *name, const char *value) {
    static const char usually_true[] = "use_bias center scale reset_after";
    static const char *const usual[][2] = {
        {"activation", "linear"},
        {"recurrent_activation", "sigmoid"},
        {"padding", "valid"},
        {"data_format", "channels_last"},
        {"groups", "1"},
        {"depth_multiplier", "1"},
        {"dropout", "0"},
        {"recurrent_dropout", "0"},
        {"negative_slope", "0"},
        {"threshold", "0"},
        {"axis", "-1"},
        {"momentum", "0.99"},
        {"renorm_momentum", "0.99"},
        {"epsilon", "0.001"},
        {"merge_mode", "concat"},
    };
    if (words_list_has(usually_true, name, strlen(name)))
        return text_equal(value, "True");
    if (text_equal(name, "strides") || text_equal(name, "dilation_rate"))
        return !value[strspn(value, "[1, ]")] && !strstr(value, "11");
    for (int i = 0; i < COUNT_OF(usual); i++)
        if (text_equal(name, usual[i][0]) && text_equal(value, usual[i][1]))
            return true;
    return text_equal(value, "False");
}

static bool is_shown(Keras *keras, const Layer *layer, const cJSON *item) {
    if (!item->string || says_nothing(item) || is_beside_the_point(layer, item->string))
        return false;
    bool has_defaults = !layer->is_custom && layer->sort == SORT_LAYER;
    return !has_defaults || !is_usual(item->string, value_text(&keras->arena, item));
}

typedef struct {
    const cJSON *items[MOST_ARGUMENTS];
    int count;
} Arguments;

static void add_shown(Keras *keras, const Layer *layer, Arguments *arguments) {
    for (const cJSON *item = layer->config ? layer->config->child : NULL;
         item && arguments->count < MOST_ARGUMENTS; item = item->next)
        if (is_shown(keras, layer, item))
            arguments->items[arguments->count++] = item;
}

/* Only if it is not as wide as the forward layer. */
static bool read_backward_units(Arena *arena, const Layer *layer, Attribute *attribute) {
    if (!layer_is(layer, "Bidirectional") || !layer->first || !layer->first->next)
        return false;
    const cJSON *units = json_get(layer->first->next->config, "units");
    return cJSON_IsNumber(units) &&
           !cJSON_Compare(units, json_get(layer->first->config, "units"), true) &&
           argument_read(arena, "backward_units", units, attribute);
}

void arguments_read(Keras *keras, Layer *layer) {
    if (layer->attributes)
        return;
    Arguments shown = {0};
    add_shown(keras, layer, &shown);
    if (layer_is(layer, "Bidirectional") && layer->first) /* both ways are one op */
        add_shown(keras, layer->first, &shown);
    Arena *arena = &keras->load->model->arena;
    Attribute *attributes = arena_array(arena, Attribute, shown.count + 3);
    int count = 0;
    for (int i = 0; i < shown.count; i++)
        if (argument_read(arena, shown.items[i]->string, shown.items[i], &attributes[count]))
            count++;
    if (read_backward_units(arena, layer, &attributes[count]))
        count++;
    /* The one null that is not the default. */
    if (cJSON_IsNull(json_get(layer->config, "merge_mode")))
        attributes[count++] = text_attribute(arena, "merge_mode", "None");
    const DType *dtype = config_dtype(config_policy(layer));
    bool is_default = dtype == DTYPE(F32) && layer->sort == SORT_LAYER;
    if (dtype && !is_default)
        attributes[count++] = text_attribute(arena, "dtype", dtype->name);
    layer->attributes = attributes;
    layer->attribute_count = count;
}

const char *arguments_text(Keras *keras, const Layer *layer) {
    Arguments shown = {0};
    add_shown(keras, layer, &shown);
    Text text = {0};
    for (int i = 0; i < shown.count; i++)
        text_addf(&text, "%s%.*s=%s", i ? ", " : "", LONGEST_TEXT, shown.items[i]->string,
                  value_text(&keras->arena, shown.items[i]));
    const char *kept = model_intern(keras->load->model, text.data);
    text_free(&text);
    return kept;
}
