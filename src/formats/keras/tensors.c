/* Puts the layers into the model as modules, and their variables as tensors. As in Keras's own
 * summary, a moving average is a parameter that is not trained. */
#include "base/number.h"
#include "formats/keras/reading.h"

typedef struct {
    Keras *keras;
    Model *model;
    bool knows_frozen; /* the config lists the layers, each of which says so */
    int assumed;       /* variables that are taken to be trainable */
    int unsure;        /* variables that are taken to be frozen */
    int merged;        /* layers with LoRA */
} Adding;

/* What a layer takes over from those above it. */
typedef struct {
    bool is_frozen;
    bool is_unrecorded; /* it is inside a custom layer, which may have frozen it */
} Inherited;

static const Array *form_at(const Layer *layer, int position) {
    const Variable *variable = layer->variables;
    for (; position; position--)
        variable = variable->next;
    return &variable->traits.array;
}

static bool holds_floats(const Array *form) {
    return form->dtype && repr_is_floating(form->dtype->repr);
}

/* An optimizer starts with its step and its learning rate, and a mean is a total and a count. */
static bool looks_like_state(const Layer *layer) {
    if (layer->class_name || layer->entry || !layer->parent || !layer->variables)
        return false;
    if (layer->is_named_as_state)
        return true;
    if (layer->variable_count < 2 || !text_equal(layer->variables->name, "0") ||
        form_at(layer, 0)->rank || form_at(layer, 1)->rank)
        return false;
    return !holds_floats(form_at(layer, 0)) || (layer->variable_count == 2 && !layer->first);
}

static void name_counters(Layer *optimizer) {
    Variable *first = optimizer->variables;
    if (first && text_equal(first->name, "0") && !first->traits.array.rank &&
        !holds_floats(&first->traits.array))
        first->name = "iterations";
}

static void explain(Keras *keras, Layer *layer) {
    if (layer->parent && layer->parent->sort == SORT_STATE) {
        layer->sort = SORT_STATE;
        layer->is_guessed = layer->parent->is_guessed;
    } else if (layer->sort == SORT_LAYER && looks_like_state(layer)) {
        layer->sort = SORT_STATE;
        layer->is_guessed = true;
    }
    if (layer->sort == SORT_STATE)
        name_counters(layer);
    else
        class_explain_variables(keras, layer);
}

static bool has_lora(const Layer *layer) {
    return json_int(layer->config, "lora_rank", 0) > 0;
}

static Trainable trainable_of(Adding *adding, const Layer *layer, const Variable *variable,
                              Inherited inherited) {
    if (!adding->knows_frozen)
        return TRAINABLE_UNRECORDED;
    bool is_adapted = has_lora(layer) && variable == layer->variables;
    if (inherited.is_frozen || is_adapted || variable->by_nature == TRAINABLE_NO ||
        !holds_floats(&variable->traits.array))
        return TRAINABLE_NO;
    if (!variable->original &&
        (inherited.is_unrecorded || variable->by_nature == TRAINABLE_UNRECORDED))
        adding->assumed++;
    return TRAINABLE_YES;
}

static bool add_variable(Adding *adding, const Layer *layer, Variable *variable,
                         Inherited inherited, Error *error) {
    Keras *keras = adding->keras;
    const char *path = variable->name;
    if (layer->parent)
        path = arena_printf(&keras->arena, "%s.%s", layer->path, variable->name);
    Tensor *tensor = load_add_tensor(keras->load, path, error);
    if (!tensor)
        return false;
    variable->tensor = model_tensor_count(adding->model) - 1;
    tensor->file = variable->file;
    tensor_describe(tensor, &variable->traits);
    if (layer->sort == SORT_STATE) {
        tensor->kind = KIND_ARRAY;
        tensor->kind_guessed = layer->is_guessed;
        return true;
    }
    tensor->kind = KIND_PARAMETER;
    tensor->trainable = trainable_of(adding, layer, variable, inherited);
    if (variable->original && variable->original->tensor != NONE) {
        int first = model_tensor(adding->model, variable->original->tensor)->tied_to;
        tensor->tied_to = first == NONE ? variable->original->tensor : first;
    }
    return true;
}

/* Scales lie in the order of the output's axes, which is taken to be that of the kernel's. */
static bool keeps_order(const char *equation) {
    const char *kernel = equation ? strchr(equation, ',') : NULL;
    const char *output = kernel ? strchr(kernel, '>') : NULL;
    const char *latest = output;
    for (const char *axis = kernel; output && axis < output; axis++) {
        const char *place = *axis == '.' ? NULL : strchr(output, *axis);
        if (place && place < latest)
            return false;
        latest = place ? place : latest;
    }
    return true;
}

/* formats/packed/keras.c decodes int8. Only a config tells that from pairs of int4. */
static void mark_codes(Adding *adding, const Layer *layer) {
    const Keras *keras = adding->keras;
    const Variable *codes = layer->sort == SORT_LAYER ? layer->variables : NULL;
    for (; codes; codes = codes->next) {
        const Array *form = &codes->traits.array;
        if (form->rank > 1 && (form->dtype == DTYPE(I8) || form->dtype == DTYPE(U8)))
            break;
    }
    bool is_int8 = keras->has_int8 && !keras->has_other_modes && layer->is_quantized &&
                   keeps_order(json_string(layer->config, "equation"));
    if (codes && !is_int8 && !keras->load->stored)
        tensor_mark_undecoded(model_edit_tensor(adding->model, codes->tensor),
                              keras_root(keras)->config
                                  ? "quantized by Keras in a way that is not read"
                                  : "quantized by Keras, in a mode that only its config tells");
}

static void add_module(Adding *adding, Layer *layer) {
    Keras *keras = adding->keras;
    char *path = arena_printf(&keras->arena, "%s%s", keras->load->part->prefix, layer->path);
    if (!layer->parent && *path)
        path[strlen(path) - 1] = '\0'; /* the prefix's dot */
    layer->module = model_add_module(adding->model, path);
    Module *module = model_edit_module(adding->model, layer->module);
    module->type = model_intern(adding->model, layer->class_name);
    module->type_guessed = layer->is_guessed && layer->class_name;
    module->config = arguments_text(keras, layer);
}

/* Loading a model in Python runs the code that a Lambda holds. */
static void note_code(Adding *adding, const Layer *layer) {
    Model *model = adding->model;
    const char *name = arena_printf(&model->arena, "the code of the Lambda '%s'", layer->path);
    vec_push(&model->imports, {adding->keras->load->file, name});
}

static bool may_be_renamed(const Layer *layer) {
    return layer && (layer->may_be_renamed || may_be_renamed(layer->parent));
}

static void check_stored(Adding *adding, const Layer *layer) {
    const Keras *keras = adding->keras;
    bool was_called = json_get(layer->entry, "build_config") ||
                      cJSON_GetArraySize(json_get(layer->entry, "inbound_nodes"));
    if (was_called && !layer->variables && !keras->is_partial && !may_be_renamed(layer) &&
        class_needs_variables(layer))
        model_add_mismatch(adding->model, "%s: the config has the %s '%s', but the weights do not",
                           keras->load->bytes->name, layer->class_name, layer->path);
}

static Inherited inherit(const Adding *adding, const Layer *layer, Inherited above) {
    const cJSON *trainable = json_get(layer->config, "trainable");
    if (!cJSON_IsBool(trainable)) {
        above.is_unrecorded |= layer->parent && layer->parent->is_custom;
        return above;
    }
    bool stays_frozen = adding->keras->is_keras_2 && above.is_frozen;
    bool all_are_frozen = cJSON_IsFalse(json_get(keras_root(adding->keras)->config, "trainable"));
    return (Inherited){.is_frozen = cJSON_IsFalse(trainable) || stays_frozen || all_are_frozen};
}

/* Keras 3's attention does not hand `trainable=False` to its projections unless it is set after
 * they are built, as freezing a whole model does. The config is the same either way. */
static void doubt_if_frozen_alone(Adding *adding, const Layer *layer, Inherited above) {
    const Keras *keras = adding->keras;
    bool attends =
        layer_is(layer, "MultiHeadAttention") || layer_is(layer, "GroupedQueryAttention");
    if (attends && adding->knows_frozen && !keras->is_keras_2 && !above.is_frozen &&
        !layer->same_as && cJSON_IsFalse(json_get(layer->config, "trainable")))
        adding->unsure += layer_count_variables(layer);
}

static bool add_layer(Adding *adding, Layer *layer, Inherited above, Error *error) {
    Inherited inherited = inherit(adding, layer, above);
    bool is_empty = !layer->variables && !layer->first;
    layer->module = layer->parent ? layer->parent->module : ROOT_MODULE;
    if (!is_empty || layer->sort == SORT_LAYER)
        add_module(adding, layer);
    if (layer_is(layer, "Lambda") && layer->config)
        note_code(adding, layer);
    if (has_lora(layer))
        adding->merged++;
    check_stored(adding, layer);
    doubt_if_frozen_alone(adding, layer, above);
    layer->first_tensor = model_tensor_count(adding->model);
    for (Variable *variable = layer->variables; variable; variable = variable->next)
        if (!add_variable(adding, layer, variable, inherited, error))
            return false;
    mark_codes(adding, layer);
    for (Layer *inner = layer->first; inner; inner = inner->next)
        if (!add_layer(adding, inner, inherited, error))
            return false;
    layer->end_tensor = model_tensor_count(adding->model);
    return true;
}

static void add_notes(const Adding *adding) {
    const char *name = adding->keras->load->bytes->name;
    if (adding->assumed)
        model_add_note(adding->model,
                       "%s: the trainable count takes in %s of custom layers; Keras does not "
                       "record whether those are trained",
                       name, number_counted(adding->assumed, "variable").text);
    if (adding->unsure)
        model_add_doubt(adding->model, DOUBT_ASSUMED, adding->unsure,
                        "%s: attention with trainable=False counts as frozen, but Keras 3 trains "
                        "it unless that is set after it is built or loaded",
                        name);
    if (adding->merged)
        model_add_note(adding->model,
                       "%s: LoRA is merged into the weights of %s; its factors are not stored, "
                       "and are in no count",
                       name, number_counted(adding->merged, "layer").text);
}

bool keras_add_tensors(Keras *keras, Error *error) {
    for (int i = 0; i < keras->layers.count; i++)
        explain(keras, keras->layers.items[i]);
    order_blocks(keras);
    Adding adding = {keras, keras->load->model, .knows_frozen = config_layers(keras_root(keras))};
    if (!layers_share(keras, error) ||
        !add_layer(&adding, keras_root(keras), (Inherited){0}, error))
        return false;
    add_notes(&adding);
    return true;
}
