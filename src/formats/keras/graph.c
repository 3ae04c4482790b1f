/* The graph: an op for each call of a layer. A nested model's ops stand in the place of its call.
 */
#include "architecture/words.h"
#include "formats/keras/wiring.h"

typedef struct {
    Keras *keras;
    Model *model;
    Error *error;
    bool is_misrecorded; /* Keras overlooks that `glu` halves a width, so later shapes are wrong */
} Building;

static Indices new_indices(Building *building, int count) {
    return (Indices){arena_array(&building->model->arena, int, count), count};
}

static Value *value_at(const Building *building, int value) {
    return &building->model->graph->values.items[value];
}

static int define(Building *building, const char *name, ValueRole role) {
    Model *model = building->model;
    while (graph_find_own_value(model->graph, MAIN_BLOCK, name, strlen(name)) != NONE)
        name = arena_printf(&model->arena, "%s#%d", name, model->graph->values.count);
    return graph_define(model, MAIN_BLOCK, name, role);
}

static int weight_value(Building *building, int index) {
    Model *model = building->model;
    if (model_tensor(model, index)->tied_to != NONE)
        index = model_tensor(model, index)->tied_to;
    Text scratch = {0};
    const char *path = tensor_peek_path(model_tensor(model, index), &scratch);
    int value = graph_find_own_value(model->graph, MAIN_BLOCK, path, strlen(path));
    if (value == NONE || value_at(building, value)->tensor != index) {
        value = define(building, arena_string(&model->arena, path), VALUE_WEIGHT);
        value_at(building, value)->tensor = index;
        value_at(building, value)->type =
            value_type_of(&model->arena, tensor_form(model_tensor(model, index)));
    }
    text_free(&scratch);
    return value;
}

static bool add_weights(Building *building, const Layer *layer, Indices *inputs) {
    Indices all = new_indices(building, inputs->count + layer->end_tensor - layer->first_tensor);
    for (int i = 0; i < all.count; i++) {
        if (i < inputs->count) {
            all.items[i] = inputs->items[i];
            continue;
        }
        all.items[i] = weight_value(building, layer->first_tensor + i - inputs->count);
        if (!keras_spend(building->keras, value_at(building, all.items[i])->name_length,
                         building->error))
            return false;
    }
    *inputs = all;
    return true;
}

/* Its results are named after the layer: "gru", then "gru:1", and in a second call "gru#2". */
static const char *name_call(Building *building, Layer *layer) {
    Arena *arena = &building->model->arena;
    const char *name =
        arena_printf(arena, "%s%s", building->keras->load->part->prefix, layer->path);
    return ++layer->calls > 1 ? arena_printf(arena, "%s#%d", name, layer->calls) : name;
}

static Op *add_op(Building *building, const Layer *layer, const char *name, const char *type,
                  Indices inputs, int results) {
    Model *model = building->model;
    Indices outputs = new_indices(building, results);
    for (int i = 0; i < results; i++) {
        if (!keras_spend(building->keras, strlen(name), building->error))
            return NULL;
        outputs.items[i] = define(
            building, i ? arena_printf(&model->arena, "%s:%d", name, i) : name, VALUE_RESULT);
    }
    Op *op = graph_add_op(model, MAIN_BLOCK, model_intern(model, type), building->error);
    if (!op)
        return NULL;
    op->name = name;
    op->domain = KERAS_LAYERS;
    op->module = layer->module;
    op->inputs = inputs;
    op->outputs = outputs;
    return op;
}

static bool set_attributes(Building *building, Op *op, Layer *layer, const LayerCall *call) {
    arguments_read(building->keras, layer);
    op->attributes = layer->attributes;
    op->attribute_count = layer->attribute_count;
    if (!call->attribute_count)
        return true;
    op->attribute_count += call->attribute_count;
    Attribute *all = arena_array(&building->model->arena, Attribute, op->attribute_count);
    for (int i = 0; i < op->attribute_count; i++)
        all[i] = i < layer->attribute_count ? layer->attributes[i]
                                            : call->attributes[i - layer->attribute_count];
    op->attributes = all;
    return keras_spend(building->keras, op->attribute_count * sizeof *all, building->error);
}

/* Keras 2 wraps a function of TensorFlow, such as "math.multiply", in a layer. */
static const char *type_of(const Layer *layer) {
    const char *function = json_string(layer->config, "function");
    if (layer->sort == SORT_OPERATION && function)
        return text_after_last(function, '.');
    return layer->class_name;
}

static const char *domain_of(const Layer *layer) {
    if (layer->is_custom)
        return "custom";
    return layer->sort == SORT_OPERATION ? KERAS_OPS : KERAS_LAYERS;
}

static bool run_model(Building *building, Layer *model, Indices inputs, Indices *outputs);
static bool run_layer(Building *building, Layer *layer, const LayerCall *call, Indices inputs,
                      Indices *outputs);

/* As Keras does: the steps join the batch, the layer runs once, and they are taken apart again. */
static bool run_distributed(Building *building, Layer *layer, Indices inputs, Indices *outputs) {
    const char *name = name_call(building, layer);
    const char *merged = arena_printf(&building->model->arena, "%s:merged", name);
    const Op *op = add_op(building, layer, merged, "MergeSteps", inputs, 1);
    Indices results;
    if (!op ||
        !run_layer(building, layer->first, &(LayerCall){.results = 1}, op->outputs, &results))
        return false;
    Indices both = new_indices(building, 2);
    both.items[0] = results.count ? results.items[0] : NONE;
    both.items[1] = inputs.items[0];
    op = add_op(building, layer, name, "SplitSteps", both, 1);
    if (op)
        *outputs = op->outputs;
    return op;
}

static bool run_layer(Building *building, Layer *layer, const LayerCall *call, Indices inputs,
                      Indices *outputs) {
    if (config_layers(layer))
        return run_model(building, layer, inputs, outputs);
    if (layer_is(layer, "TimeDistributed") && layer->first && layer->first->entry && inputs.count)
        return run_distributed(building, layer, inputs, outputs);
    if (!add_weights(building, layer, &inputs))
        return false;
    Op *op =
        add_op(building, layer, name_call(building, layer), type_of(layer), inputs, call->results);
    if (!op)
        return false;
    op->domain = domain_of(layer);
    if (!layer->is_custom && text_equal(json_string(layer->config, "activation"), "glu"))
        building->is_misrecorded = true;
    *outputs = op->outputs;
    return set_attributes(building, op, layer, call);
}

/* The values of sources [first, end), from the results of each call so far. */
static bool gather(Building *building, const Layer *model, const Indices *results, int first,
                   int end, Indices *values) {
    *values = new_indices(building, end - first);
    for (int i = first; i < end; i++) {
        const Source *source = &model->wiring->sources.items[i];
        if (source->result >= results[source->call].count)
            return fail_damaged(building->error, "the layer '%s' has no result %d",
                                source->layer->path, source->result);
        int value = results[source->call].items[source->result];
        values->items[i - first] = value;
        if (!keras_spend(building->keras, 0, building->error))
            return false;
        if (value != NONE && source->recorded && !building->is_misrecorded)
            types_record(building->keras, value_at(building, value),
                         json_get(source->recorded, "shape"),
                         json_string(source->recorded, "dtype"), !model->parent);
    }
    return true;
}

/* The shape that a layer was built for is all that tells what a custom one before it gave. It is
 * that of the first call, so it holds only where there can be no other. */
static void record_built(Building *building, const Layer *layer, Indices inputs) {
    static const char without_rules[] =
        "Lambda RNN ConvLSTM1D ConvLSTM2D ConvLSTM3D SpectralNormalization TextVectorization "
        "StringLookup IntegerLookup CategoryEncoding Hashing Discretization";
    const cJSON *shape = json_get(json_get(layer->entry, "build_config"), "input_shape");
    bool is_shared = json_get(layer->entry, "shared_object_id") ||
                     cJSON_GetArraySize(json_get(layer->entry, "inbound_nodes")) > 1;
    const Graph *graph = building->model->graph;
    const Op *before = graph->ops.count ? vec_last(&graph->ops) : NULL;
    if (!before || building->is_misrecorded || is_shared || layer->depth > 1 || inputs.count != 1 ||
        before->outputs.items[0] != inputs.items[0])
        return;
    if (!text_equal(before->domain, KERAS_LAYERS) ||
        words_list_has(without_rules, before->type, strlen(before->type)))
        types_record(building->keras, value_at(building, inputs.items[0]), shape, NULL, true);
}

static bool run_calls(Building *building, Layer *model, Indices *results) {
    const Wiring *wiring = model->wiring;
    for (int i = 0; i < wiring->calls.count; i++) {
        int index = wiring->order[i];
        const LayerCall *call = &wiring->calls.items[index];
        if (call->is_input)
            continue;
        Indices inputs;
        if (!gather(building, model, results, call->first_source, call->end_source, &inputs))
            return false;
        record_built(building, call->layer, inputs);
        if (!run_layer(building, call->layer, call, inputs, &results[index]))
            return false;
    }
    return true;
}

static bool run_model(Building *building, Layer *model, Indices inputs, Indices *outputs) {
    const Wiring *wiring = wiring_of(building->keras, model, building->error);
    if (!wiring || !keras_spend(building->keras,
                                wiring->sources.count * sizeof(Indices) +
                                    wiring->calls.count * sizeof(Indices),
                                building->error))
        return false;
    *outputs = inputs;
    if (!wiring->calls.count)
        return true;
    Indices *results = arena_array(&building->keras->arena, Indices, wiring->calls.count);
    for (int i = 0; i < wiring->first_output - wiring->first_input; i++) {
        Indices *given = &results[wiring->sources.items[wiring->first_input + i].call];
        *given = new_indices(building, 1);
        given->items[0] = i < inputs.count ? inputs.items[i] : NONE;
    }
    return run_calls(building, model, results) &&
           gather(building, model, results, wiring->first_output, wiring->sources.count, outputs);
}

static Indices add_inputs(Building *building, const Wiring *wiring) {
    Indices inputs = new_indices(building, wiring->first_output - wiring->first_input);
    for (int i = 0; i < inputs.count; i++) {
        const Layer *layer = wiring->sources.items[wiring->first_input + i].layer;
        const char *name = layer->sort == SORT_INPUT ? layer->name : "input";
        inputs.items[i] = define(building, model_intern(building->model, name), VALUE_INPUT);
        value_at(building, inputs.items[i])->type =
            types_of_input(building->keras, layer, inputs.count == 1);
    }
    return inputs;
}

static bool build(Building *building, Layer *root) {
    const Wiring *wiring = wiring_of(building->keras, root, building->error);
    const char *name = json_string(root->config, "name");
    if (!wiring ||
        graph_add_block(building->model, NONE, model_intern(building->model, name ? name : "model"),
                        building->error) == NONE)
        return false;
    Indices inputs = add_inputs(building, wiring);
    Indices outputs;
    if (!run_model(building, root, inputs, &outputs))
        return false;
    for (int i = 0; i < outputs.count; i++)
        if (outputs.items[i] == NONE)
            return fail_damaged(building->error, "an output comes from no input");
    building->model->graph->blocks.items[MAIN_BLOCK].inputs = inputs;
    building->model->graph->blocks.items[MAIN_BLOCK].outputs = outputs;
    return true;
}

void keras_add_graph(Keras *keras) {
    Layer *root = keras_root(keras);
    if (!config_layers(root) || !config_layers(root)->child)
        return;
    Load *load = keras->load;
    Error error;
    Building building = {keras, load->model, .error = &error};
    graph_begin(load->model);
    bool built = build(&building, root);
    graph_end(load->model, built ? load->part : NULL);
    if (!built)
        model_add_problem(load->model, "%s: its graph is left out: %s", load->bytes->name,
                          error.text);
}
