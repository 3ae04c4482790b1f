/* Finds weights, checks them, and sees that none is left over. */
#include "architecture/graph/builder.h"
#include "architecture/names/leaves.h"
#include "architecture/purpose.h"

/* Of the names that share one matrix, safetensors keeps whichever it likes. */
static Weights embedding_of(const Tower *tower) {
    const Layout *layout = tower->builder->layout;
    Weights own = layout_outside(layout, tower->stack->place, SLOT_TOKEN_EMBEDDING);
    if (own.weight != NONE || !setting_bool(tower->settings, SETTING_TIED_HEAD, false))
        return own;
    int tensor = layout_outside(layout, NONE, SLOT_TOKEN_EMBEDDING).weight;
    if (tensor == NONE)
        tensor = layout_outside(layout, NONE, SLOT_HEAD).weight;
    return (Weights){NONE, tensor, NONE};
}

Weights weights_of(const Tower *tower, Slot slot) {
    const Layout *layout = tower->builder->layout;
    if (slot_is_in_layer(slot))
        return layout_in_layer(layout, tower->stack->place, MAX(tower->layer, 0), slot);
    if (slot == SLOT_TOKEN_EMBEDDING)
        return embedding_of(tower);
    return layout_outside(layout, tower->stack->place, slot);
}

Weights weights_needed(Tower *tower, Slot slot) {
    Builder *builder = tower->builder;
    Weights weights = weights_of(tower, slot);
    builder->filled[slot] = true;
    if (weights.weight != NONE)
        return weights;
    const Stack *stack = &builder->layout->stacks[tower->stack->place];
    int module = slot_is_in_layer(slot) ? stack->layers[MAX(tower->layer, 0)].module : stack->home;
    Text path = {0};
    model_add_path(&path, builder->model, ROOT_MODULE, module);
    emit_refusal(tower->out, "the weight of the %s%s%.200s is missing", slot_phrase(slot),
                 path.length ? " in " : "", text_string(&path));
    text_free(&path);
    return weights;
}

static bool has_shape(const Array *form, Ints shape) {
    if (form->rank != shape.count)
        return false;
    for (int axis = 0; axis < shape.count; axis++) {
        bool is_free = shape.items[axis] == ANY && form->shape[axis] > 0;
        if (!is_free && form->shape[axis] != shape.items[axis])
            return false;
    }
    return true;
}

static int refuse_shape(Builder *builder, const Tensor *tensor, Ints shape) {
    Text text = {0};
    array_add_shape(&text, tensor_form(tensor));
    text_add(&text, ", not [");
    for (int axis = 0; axis < shape.count; axis++) {
        text_add(&text, axis ? ", " : "");
        if (shape.items[axis] < 0)
            text_add(&text, "?");
        else
            text_add_int(&text, shape.items[axis]);
    }
    emit_refusal(&builder->out, "%.200s is %s]", tensor_path(tensor), text.data);
    text_free(&text);
    return NONE;
}

int take(Builder *builder, int index, Ints shape) {
    if (index == NONE || builder->out.refused)
        return NONE;
    const Tensor *tensor = model_tensor(builder->model, index);
    const DType *dtype = tensor_form(tensor)->dtype;
    bool holds_integers = dtype && dtype->repr != REPR_NONE && !repr_is_floating(dtype->repr);
    if (tensor->undecoded || holds_integers)
        return emit_refusal(&builder->out, "%.200s is packed, and not decoded",
                            tensor_path(tensor));
    if (!has_shape(tensor_form(tensor), shape))
        return refuse_shape(builder, tensor, shape);
    return emit_weight(&builder->out, index);
}

int take_bias(Builder *builder, Weights weights, Ints shape) {
    if (weights.bias == NONE && weights.weight != NONE)
        return emit_refusal(&builder->out, "the bias that goes with %.200s is missing",
                            tensor_path(model_tensor(builder->model, weights.weight)));
    return take(builder, weights.bias, shape);
}

int64_t size_along(const Builder *builder, int tensor, int axis) {
    if (tensor == NONE)
        return 0;
    const Array *form = tensor_form(model_tensor(builder->model, tensor));
    return axis < form->rank ? form->shape[axis] : 0;
}

bool is_kernel(const Builder *builder, int tensor) {
    return tensor != NONE && leaf_is_kernel(model_tensor(builder->model, tensor));
}

int64_t inputs_of(const Builder *builder, int tensor) {
    if (!is_kernel(builder, tensor))
        return size_along(builder, tensor, 1);
    return size_along(builder, tensor, tensor_form(model_tensor(builder->model, tensor))->rank - 2);
}

int take_convolution(Builder *builder, int tensor, Ints shape) {
    if (!is_kernel(builder, tensor))
        return take(builder, tensor, shape);
    int64_t stored[LIMIT_RANK];
    int64_t order[LIMIT_RANK];
    for (int axis = 0; axis < shape.count; axis++) {
        order[axis] = axis < 2 ? shape.count - 1 - axis : axis - 2;
        stored[order[axis]] = shape.items[axis];
    }
    int kernel = take(builder, tensor, (Ints){stored, shape.count});
    int outer = emit_enter(&builder->out, model_tensor(builder->model, tensor)->module);
    kernel = emit_transpose(&builder->out, "outputs_first", kernel, (Ints){order, shape.count});
    emit_enter(&builder->out, outer);
    return kernel;
}

int module_above(const Builder *builder, int module) {
    return module == NONE ? NONE : model_module(builder->model, module)->parent;
}

int module_around(const Builder *builder, int a, int b) {
    while (a != NONE && b != NONE && !model_contains(builder->model, a, b))
        a = module_above(builder, a);
    return a;
}

void spare_tensor(Builder *builder, int tensor) {
    if (tensor != NONE)
        builder->spared[tensor] = true;
}

void spare_module(Builder *builder, int index) {
    if (index == NONE)
        return;
    const Module *module = model_module(builder->model, index);
    for (int at = module->first; at < module->end; at++)
        builder->spared[builder->model->order[at]] = true;
    vec_push(&builder->idle, index);
}

/* The tensors of a part within this one, such as a sentence transformer's Dense, are its own. */
static void spare_inner_parts(Builder *builder) {
    const Model *model = builder->model;
    const char *own = builder->part->prefix;
    for (int i = 0; i < model->parts.count; i++) {
        const char *prefix = model->parts.items[i]->prefix;
        if (text_starts(prefix, own) && !text_equal(prefix, own))
            spare_module(builder, model_find_module(model, prefix));
    }
}

/* Published files often have the heads of other tasks than their class's, which it does not load.
 */
static bool is_other_head(const Builder *builder, Slot slot) {
    static const Slot heads[] = {
        SLOT_POOLER,    SLOT_HEAD_DENSE, SLOT_HEAD_NORM,       SLOT_HEAD,
        SLOT_HEAD_BIAS, SLOT_CLASSIFIER, SLOT_TEXT_PROJECTION, SLOT_IMAGE_PROJECTION};
    for (int i = 0; i < COUNT_OF(heads); i++)
        if (heads[i] == slot)
            return builder->task != TASK_UNSTATED && !builder->filled[slot];
    return false;
}

/* By module: whether an op takes a tensor from inside it. */
static bool *find_running(const Builder *builder) {
    bool *runs = mem_array(bool, model_module_count(builder->model));
    for (int i = 0; i < model_tensor_count(builder->model); i++) {
        int at = builder->out.weights[i] ? model_tensor(builder->model, i)->module : NONE;
        for (; at != NONE && !runs[at]; at = module_above(builder, at))
            runs[at] = true;
    }
    return runs;
}

/* Names the outermost module around the tensor that does not run, if there is one. */
static void tell_idle(Builder *builder, const bool *runs, const Tensor *tensor) {
    int idle = NONE;
    for (int at = tensor->module; at != NONE && !runs[at]; at = module_above(builder, at))
        idle = at;
    if (idle != NONE && (!builder->idle.count || *vec_last(&builder->idle) != idle))
        vec_push(&builder->idle, idle);
}

/* The child of the root that a module lies in, or else the root. */
static int child_around(const Builder *builder, int module) {
    int root = builder->layout->root;
    while (module != root && module_above(builder, module) != root)
        module = module_above(builder, module);
    return module;
}

/* A training checkpoint keeps the model under one key. Under others it may have its loss, or the
 * weights again, such as their average. */
static bool is_kept_beside(const Builder *builder, const bool *runs, const Tensor *tensor) {
    const Model *model = builder->model;
    int root = builder->layout->root;
    int own = child_around(builder, tensor->module);
    if (own == root)
        return tensor_form(tensor)->rank == 0 && purpose_of_number(tensor->label) != NUMBER_OTHER;
    int holder = child_around(builder, builder->layout->stacks[0].list);
    return !runs[own] && runs[holder] && holder != root &&
           model_module(model, own)->totals->tensors ==
               model_module(model, holder)->totals->tensors;
}

static bool is_accounted_for(Builder *builder, const bool *runs, int index) {
    const Tensor *tensor = model_tensor(builder->model, index);
    if (builder->out.weights[index] || builder->spared[index] || tensor->piece_of != NONE)
        return true;
    if (tensor->tied_to != NONE && builder->out.weights[tensor->tied_to])
        return true;
    if (purpose_is_bookkeeping(tensor))
        return true;
    Slot slot = role_of_tensor(builder->model, tensor).slot;
    if (is_other_head(builder, slot) || is_kept_beside(builder, runs, tensor)) {
        tell_idle(builder, runs, tensor);
        return true;
    }
    /* The halves of a pair may each have a copy of their embedding, and T5 a bias that is dead. */
    bool is_of_pair = slot == SLOT_TOKEN_EMBEDDING || slot == SLOT_CROSS_RELATIVE_BIAS;
    return is_of_pair && builder->design->assembly == ASSEMBLY_PAIR;
}

void account_for_weights(Builder *builder) {
    const Module *root = model_module(builder->model, builder->layout->root);
    spare_inner_parts(builder);
    bool *runs = find_running(builder);
    for (int at = root->first; at < root->end && !builder->out.refused; at++) {
        int tensor = builder->model->order[at];
        if (!is_accounted_for(builder, runs, tensor))
            emit_refusal(&builder->out, "%.200s has no place in the %s architecture",
                         tensor_path(model_tensor(builder->model, tensor)),
                         builder->settings->family);
    }
    free(runs);
}
