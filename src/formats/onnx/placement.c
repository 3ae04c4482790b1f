/* Finds a module for each weight, and for each op that records none. */
#include "architecture/exported.h"
#include "base/indices.h"
#include "formats/onnx/aliases.h"
#include "formats/onnx/reading.h"

#define CONSTANTS "(constants)"

typedef struct {
    Reading *reading;
    Model *model;
    Graph *graph;
    int *users;     /* for each value, the first op that computes with it, or NONE */
    bool scoped;    /* some op records a module */
    IntVec weights; /* the values that tensors hold */
    bool all_scoped;
    Naming naming;
    Quantization quantization;
    IntVec nameless; /* the weights that are in a module of the model, and do not say so */
} Placing;

/* What a module is, if it has no others inside and this op uses its weight. */
static const struct {
    const char *op;
    int weight_rank;
    const char *type;
} layer_types[] = {
    {"MatMul", 2, "Linear"},
    {"MatMulInteger", 2, "Linear"},
    {"MatMulNBits", 3, "Linear"},
    {"MatMulBnb4", 1, "Linear"},
    {"MatMulIntegerToFloat", 2, "Linear"},
    {"DynamicQuantizeMatMul", 2, "Linear"},
    {"QLinearMatMul", 2, "Linear"},
    {"Gemm", 2, "Linear"},
    {"QGemm", 2, "Linear"},
    {"Gather", 2, "Embedding"},
    {"Conv", 3, "Conv1d"},
    {"Conv", 4, "Conv2d"},
    {"Conv", 5, "Conv3d"},
    {"ConvTranspose", 3, "ConvTranspose1d"},
    {"ConvTranspose", 4, "ConvTranspose2d"},
    {"ConvTranspose", 5, "ConvTranspose3d"},
    {"LayerNormalization", 1, "LayerNorm"},
    {"BatchNormalization", 1, "BatchNorm"},
    {"LSTM", 3, "LSTM"},
    {"GRU", 3, "GRU"},
    {"RNN", 3, "RNN"},
    {"DynamicQuantizeLSTM", 3, "LSTM"},
    {"GatherBlockQuantized", 2, "Embedding"},
    {"ConvInteger", 3, "Conv1d"},
    {"ConvInteger", 4, "Conv2d"},
    {"QLinearConv", 3, "Conv1d"},
    {"QLinearConv", 4, "Conv2d"},
};

static bool reads_only_weights(const Graph *graph, const Op *op) {
    for (int i = 0; i < op->inputs.count; i++) {
        if (op->inputs.items[i] == NONE)
            continue;
        const Value *value = &graph->values.items[op->inputs.items[i]];
        if (value->role != VALUE_WEIGHT && value->tensor == NONE)
            return false;
    }
    return op_subgraph(op, 0, NULL) == NONE;
}

static int user_of_result(const Placing *placing, const Op *op) {
    int output = op_result(op);
    return output == NONE ? NONE : placing->users[output];
}

/* A Constant, or an op such as DequantizeLinear that only prepares weights for another. */
static bool is_preparation(const Placing *placing, const Op *op) {
    return op->module == UNSCOPED && reads_only_weights(placing->graph, op) &&
           user_of_result(placing, op) != NONE;
}

static void find_users(Placing *placing) {
    Graph *graph = placing->graph;
    for (int i = graph->ops.count - 1; i >= 0; i--) {
        const Op *op = &graph->ops.items[i];
        int user = is_preparation(placing, op) ? user_of_result(placing, op) : i;
        /* An Identity at the start may hand a weight on to a later layer that has an equal one. */
        for (int k = 0; k < op->inputs.count; k++) {
            int input = op->inputs.items[k];
            if (input == NONE || user == NONE)
                continue;
            if (placing->users[input] == NONE || user < placing->users[input])
                placing->users[input] = user;
        }
        if (op->module == UNSCOPED)
            placing->all_scoped = false;
        else
            placing->scoped = true;
    }
}

/* The module that a name such as "fc.weight" lies in, made if `make`; or NONE. */
static int module_of_path(const Placing *placing, const char *name, bool make) {
    int module = placing->reading->root;
    const char *last = strrchr(name, '.');
    if (!exported_is_dotted(name))
        return NONE;
    for (const char *dot; module != NONE && name <= last; name = dot + 1) {
        dot = strchr(name, '.');
        if (dot == name)
            return NONE;
        module = make ? model_add_child(placing->model, module, name, dot - name)
                      : model_find_child(placing->model, module, name, dot - name);
    }
    return module;
}

/* The usual case, which needs no look-up: "fc.weight" is used in "fc". */
static bool names_module(const Placing *placing, const char *name, int module) {
    const char *dot = strrchr(name, '.');
    size_t left = dot && dot[1] ? dot + 1 - name : 0;
    while (left && module != placing->reading->root) {
        const Module *own = model_module(placing->model, module);
        size_t length = strlen(own->label);
        if (length >= left || name[left - 1] != '.' ||
            memcmp(name + left - 1 - length, own->label, length) != 0)
            return false;
        left -= length + 1;
        module = own->parent;
    }
    return !left && module == placing->reading->root;
}

/* Of "prefix__encoder.conv.weight" in a module "conv", the label is "weight". */
static size_t label_start_in(const Module *module, const char *path) {
    const char *dot = strrchr(path, '.');
    size_t length = strlen(module->label);
    bool repeats = dot && dot[1] && (size_t)(dot - path) >= length &&
                   memcmp(dot - length, module->label, length) == 0;
    return repeats ? dot + 1 - path : 0;
}

/* Without scopes, an op that has weights stands for a module. */
static int module_for_op(const Placing *placing, const Op *op) {
    const char *title = op_title(placing->graph, op);
    if (!*title)
        return placing->reading->root;
    int module = model_add_child(placing->model, placing->reading->root, title, strlen(title));
    if (module == NONE)
        return placing->reading->root;
    model_edit_module(placing->model, module)->type = op->type;
    return module;
}

static bool stands_for_op(const Placing *placing, const Op *op) {
    const Module *module = model_module(placing->model, op->module);
    return module->type == op->type && text_equal(module->label, op_title(placing->graph, op));
}

/* Sizes, axes and factors that an exporter has made initializers of. It shares them between layers,
 * so under their first user they would make like layers differ. */
static bool is_plumbing(const Tensor *tensor) {
    const Array *array = tensor_form(tensor);
    if (array->dtype == DTYPE(I64) || array->dtype == DTYPE(BOOL))
        return array->count <= MOST_PLAIN_INTEGERS;
    return !array->rank && !exported_is_factor(tensor->label);
}

/* A convolution that has absorbed its batch norm gets the norm's scope, but keeps its weight. */
static bool is_fused(const Placing *placing, const Op *user, const char *weight) {
    const char *type = model_module(placing->model, user->module)->type;
    return type && text_starts(type, "BatchNorm") && text_starts(user->type, "Conv") &&
           text_ends(weight, ".weight") && !strchr(weight, '/');
}

static bool is_placed(const Placing *placing, const Op *user) {
    return user && user->module != UNSCOPED && user->module != placing->reading->root;
}

/* The module that a weight's name spells, or NONE. A name makes modules only where its user gives
 * no better place. */
static int module_of_weight(const Placing *placing, const char *name, Op *user) {
    if (!is_placed(placing, user))
        return module_of_path(placing, name, true);
    if (names_module(placing, name, user->module))
        return user->module;
    int named = module_of_path(placing, name, false);
    if (named != NONE || !is_fused(placing, user, name))
        return named;
    user->module = module_of_path(placing, name, true);
    return user->module;
}

/* Without a scope, a layer is known by its bias, which keeps its name. */
static void place_by_bias(Placing *placing, int value, Op *user) {
    const char *bias = naming_find_bias(&placing->naming, value);
    if (bias)
        user->module = module_of_path(placing, bias, true);
}

static void place_weight(Placing *placing, int index, Op *user) {
    Model *model = placing->model;
    const Value *value = &placing->graph->values.items[index];
    const Tensor *tensor = model_tensor(model, value->tensor);
    int root = placing->reading->root;
    int named = module_of_weight(placing, value->name, user);
    if (named == NONE && user && user->module == UNSCOPED)
        place_by_bias(placing, index, user);
    if (user && user->module == UNSCOPED) {
        if (named != NONE)
            user->module = named;
        else if (!placing->scoped && !is_plumbing(tensor))
            user->module = module_for_op(placing, user);
    }
    const char *path = tensor_path(tensor);
    int module = root;
    size_t label_start = strlen(placing->reading->load->part->prefix);
    if (named != NONE) {
        module = named;
        label_start = strrchr(path, '.') + 1 - path;
    } else if (placing->scoped && is_plumbing(tensor)) {
        module = MAX(model_add_child(model, root, CONSTANTS, strlen(CONSTANTS)), root);
        label_start = 0;
    } else if (is_placed(placing, user)) {
        module = user->module;
        label_start = label_start_in(model_module(model, module), path);
        if (!exported_is_own_name(value->name) && !stands_for_op(placing, user))
            vec_push(&placing->nameless, index);
    }
    model_move_tensor(model, value->tensor, module, label_start);
}

static bool tensor_path_has_dot(const Tensor *tensor) {
    Text scratch = {0};
    bool found = strchr(tensor_peek_path(tensor, &scratch), '.');
    text_free(&scratch);
    return found;
}

/* A name says little here: quantised weights are integers, and factors are floats. */
static void guess_kind_by_type(Tensor *tensor) {
    const Array *array = tensor_form(tensor);
    bool quantised = array->dtype && array->dtype->block_bytes == 1 &&
                     array->dtype != DTYPE(BOOL) && array->rank >= 2;
    bool is_loose_scalar = !array->rank && !tensor_path_has_dot(tensor);
    if (!quantised && !is_loose_scalar && !exported_is_factor(tensor->label))
        return;
    tensor->kind = quantised ? KIND_PARAMETER : KIND_BUFFER;
    tensor->kind_guessed = true;
}

/* Weights that nothing uses come last. */
static int by_user(int a, int b, void *context) {
    const int *users = context;
    return COMPARE((unsigned)users[a], (unsigned)users[b]);
}

static void place_weights(Placing *placing) {
    Graph *graph = placing->graph;
    IntVec *weights = &placing->weights;
    const bool *follows_its_codes = placing->quantization.is_factor;
    for (int i = 0; i < graph->values.count; i++) {
        int tensor = graph->values.items[i].tensor;
        if (tensor != NONE && !(follows_its_codes && follows_its_codes[tensor]))
            vec_push(weights, i);
    }
    /* Modules that are made here should come in the order that they run. */
    if (!placing->scoped)
        sort_indices(weights->items, weights->count, by_user, placing->users);
    for (int i = 0; i < weights->count; i++) {
        const Value *value = &graph->values.items[weights->items[i]];
        int user = placing->users[weights->items[i]];
        place_weight(placing, weights->items[i], user == NONE ? NULL : &graph->ops.items[user]);
        guess_kind_by_type(model_edit_tensor(placing->model, value->tensor));
    }
}

static int common_ancestor(const Model *model, int a, int b) {
    while (!model_contains(model, a, b))
        a = model_module(model, a)->parent;
    return a;
}

static int module_of_op(const Placing *placing, int op) {
    int module = op == NONE ? UNSCOPED : placing->graph->ops.items[op].module;
    return module == UNSCOPED ? placing->reading->root : module;
}

/* Optimisers add ops without a scope. Such an op lies where the ops on both sides of it do. */
static void place_op(const Placing *placing, Op *op) {
    const Graph *graph = placing->graph;
    int owner = graph->blocks.items[op->block].owner;
    int user = user_of_result(placing, op);
    int input = op_input(op, 0);
    int before = module_of_op(placing, input == NONE ? NONE : graph->values.items[input].producer);
    int after = module_of_op(placing, user);
    op->module =
        is_preparation(placing, op) ? after : common_ancestor(placing->model, before, after);
    if (op->module == placing->reading->root)
        op->module = module_of_op(placing, owner);
}

static void place_ops(const Placing *placing) {
    Graph *graph = placing->graph;
    for (int i = 0; i < graph->ops.count; i++) {
        Op *op = &graph->ops.items[i];
        if (op->module == UNSCOPED)
            place_op(placing, op);
        for (int k = 0; k < op->outputs.count; k++)
            if (op->outputs.items[k] != NONE)
                graph->values.items[op->outputs.items[k]].producer = i;
        for (int k = 0, block; (block = op_subgraph(op, k, NULL)) != NONE; k++)
            graph->blocks.items[block].owner = i;
    }
}

static void guess_types(const Placing *placing) {
    Model *model = placing->model;
    bool *has_children = mem_array(bool, model_module_count(model));
    for (int i = 1; i < model_module_count(model); i++)
        has_children[model_module(model, i)->parent] = true;
    for (int i = 0; i < placing->weights.count; i++) {
        int value = placing->weights.items[i];
        if (placing->users[value] == NONE)
            continue;
        const Tensor *tensor = model_tensor(model, placing->graph->values.items[value].tensor);
        const Op *user = &placing->graph->ops.items[placing->users[value]];
        Module *module = model_edit_module(model, tensor->module);
        if (module->type || user->module != tensor->module || has_children[tensor->module] ||
            tensor->module == placing->reading->root)
            continue;
        for (int k = 0; !module->type && k < COUNT_OF(layer_types); k++)
            if (tensor_form(tensor)->rank == layer_types[k].weight_rank &&
                text_equal(user->type, layer_types[k].op)) {
                module->type = layer_types[k].type;
                module->type_guessed = true;
            }
    }
    free(has_children);
}

/* Labels that repeat in a module are numbered in the order of their use. */
static void give_aliases(Placing *placing) {
    IntVec *nameless = &placing->nameless;
    sort_indices(nameless->items, nameless->count, by_user, placing->users);
    for (int i = 0; i < nameless->count; i++)
        naming_by_use(&placing->naming, nameless->items[i]);
    naming_decoded(&placing->naming, &placing->quantization);
}

void onnx_place(Reading *reading) {
    Graph *graph = reading->model->graph;
    Wiring wiring = {.graph = graph};
    Placing placing = {.reading = reading,
                       .model = reading->model,
                       .graph = graph,
                       .users = mem_nones(graph->values.count),
                       .all_scoped = true,
                       .naming = {.model = reading->model, .wiring = &wiring}};
    if (reading->may_be_quantized && !reading->load->stored)
        placing.quantization = quantization_find(reading->model, &wiring);
    find_users(&placing);
    place_weights(&placing);
    if (!placing.all_scoped)
        place_ops(&placing);
    guess_types(&placing);
    quantization_apply(reading->model, graph, &placing.quantization, reading->load->bytes->name);
    give_aliases(&placing);
    quantization_free(&placing.quantization);
    wiring_free(&wiring);
    map_free(&placing.naming.counts);
    vec_free(&placing.nameless);
    free(placing.users);
    vec_free(&placing.weights);
}
