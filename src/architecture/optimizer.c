#include "architecture/optimizer.h"

#include "architecture/pytree.h"

#define STATE "state"

/* The modules and the settings of one optimizer. */
typedef struct {
    const Model *model;
    int states;         /* the module that has a child for each parameter */
    const Meta *groups; /* or NULL */
} Optimizer;

/* The number of the parameter whose state a module holds, or NONE. */
static int64_t number_of(const Module *module) {
    int64_t number;
    return text_to_int(module->label, &number) && number >= 0 ? number : NONE;
}

static bool holds_state(const Model *model, int index) {
    const Module *module = model_module(model, index);
    return module->parent > ROOT_MODULE && number_of(module) != NONE &&
           text_equal(model_module(model, module->parent)->label, STATE);
}

bool optimizer_is_state(const Model *model, const Tensor *tensor) {
    return tensor->kind == KIND_ARRAY &&
           (holds_state(model, tensor->module) || pytree_state_of(model, tensor).name);
}

bool optimizer_shares_parameter(const Model *model, const Tensor *tensor) {
    return !pytree_state_of(model, tensor).name;
}

const char *optimizer_state_name(const Model *model, const Tensor *tensor) {
    const char *field = pytree_state_of(model, tensor).name;
    return field ? field : tensor->label;
}

/* The metadata that was saved beside a module's tensors, or NULL. */
static const Meta *metadata_at(const Model *model, int index) {
    if (index == ROOT_MODULE)
        return &model->metadata;
    const Module *module = model_module(model, index);
    const Meta *outer = metadata_at(model, module->parent);
    if (!outer || outer->kind != META_LIST)
        return meta_find(outer, module->label);
    const Meta *item = number_of(module) == NONE ? NULL : outer->first;
    for (int64_t skipped = number_of(module); item && skipped > 0; skipped--)
        item = item->next;
    return item;
}

/* The group that has the parameter, and its place there. */
static const Meta *group_of(const Optimizer *optimizer, int64_t number, int64_t *place) {
    const Meta *group = optimizer->groups ? optimizer->groups->first : NULL;
    for (; group; group = group->next) {
        const Meta *members = meta_find(group, "params");
        int64_t first;
        if (!members || !members->first || !members->first->text ||
            !text_to_int(members->first->text, &first) || first < 0)
            continue;
        *place = number - first; /* PyTorch numbers them in a row */
        if (*place >= 0 && *place < members->count)
            return group;
    }
    return NULL;
}

/* An optimizer that was given named parameters keeps their names. The weights may have a prefix. */
static int find_by_name(const Meta *group, int64_t place, const Model *weights) {
    const Meta *names = meta_find(group, "param_names");
    const Meta *name = names ? names->first : NULL;
    for (; name && place > 0; place--)
        name = name->next;
    if (!name || !name->text)
        return NONE;
    int found = model_find_tensor(weights, name->text);
    if (found != NONE)
        return found;
    int matches = 0;
    Text ending = {0};
    Text scratch = {0};
    text_addf(&ending, ".%s", name->text);
    for (int i = 0; i < model_tensor_count(weights); i++) {
        if (text_ends(tensor_peek_path(model_tensor(weights, i), &scratch), ending.data)) {
            found = i;
            matches++;
        }
    }
    text_free(&ending);
    text_free(&scratch);
    return matches == 1 ? found : NONE;
}

/* The form of a state's largest tensor, which is that of its parameter unless it is factored. */
static const Array *form_of_state(const Model *model, const Module *state) {
    const Array *largest = NULL;
    for (int at = state->first; at < state->own; at++) {
        const Array *form = tensor_form(model_tensor(model, model->order[at]));
        if (!largest || form->count > largest->count ||
            (form->count == largest->count && form->rank > largest->rank))
            largest = form;
    }
    return largest;
}

static bool is_parameter(const Tensor *tensor) {
    return tensor->kind == KIND_PARAMETER && tensor->tied_to == NONE && tensor->piece_of == NONE &&
           tensor->trainable != TRAINABLE_NO;
}

/* With one group, whose states have the shapes of all the parameters in the order of the file. */
static int find_by_order(const Optimizer *optimizer, int64_t number, const Model *weights) {
    const Module *states = model_module(optimizer->model, optimizer->states);
    if (weights->unordered || !optimizer->groups || optimizer->groups->count != 1)
        return NONE;
    int found = NONE;
    int seen = 0;
    for (int i = 0; i < model_tensor_count(weights); i++) {
        const Tensor *tensor = model_tensor(weights, i);
        if (!is_parameter(tensor))
            continue;
        if (seen == states->child_count)
            return NONE;
        const Module *state = model_module(optimizer->model, states->children[seen]);
        const Array *form = form_of_state(optimizer->model, state);
        if (number_of(state) != seen || !form || !array_same_shape(form, tensor_form(tensor)))
            return NONE;
        if (seen++ == number)
            found = i;
    }
    return seen == states->child_count ? found : NONE;
}

/* True for the same tensor of two layers in a list. */
static bool differ_only_in_layer(const Model *model, const Tensor *a, const Tensor *b) {
    int left = a->module;
    int right = b->module;
    while (left != right && left != ROOT_MODULE && right != ROOT_MODULE) {
        const Module *one = model_module(model, left);
        const Module *other = model_module(model, right);
        bool are_layers =
            number_of(one) != NONE && number_of(other) != NONE && one->parent == other->parent;
        if (!are_layers && !text_equal(one->label, other->label))
            return false;
        left = one->parent;
        right = other->parent;
    }
    return left == right && text_equal(a->label, b->label);
}

/* How many states have this form, and which of them is `number`. 0 if they are in several groups,
 * which may be in any order. */
static int count_alike(const Optimizer *optimizer, int64_t number, const Array *form, int *rank) {
    const Module *states = model_module(optimizer->model, optimizer->states);
    int64_t place;
    const Meta *group = group_of(optimizer, number, &place);
    int count = 0;
    for (int i = 0; i < states->child_count; i++) {
        const Module *state = model_module(optimizer->model, states->children[i]);
        const Array *other = form_of_state(optimizer->model, state);
        if (!other || !array_same_shape(form, other))
            continue;
        if (number_of(state) == number)
            *rank = count;
        else if (!group || group_of(optimizer, number_of(state), &place) != group)
            return 0;
        count++;
    }
    return count;
}

/* Where one parameter has the shape, or one in each layer, and as many states have it. */
static int find_by_shape(const Optimizer *optimizer, int64_t number, const Array *form,
                         const Model *weights) {
    int rank = NONE;
    int states = count_alike(optimizer, number, form, &rank);
    const Tensor *first = NULL;
    int found = NONE;
    int seen = 0;
    for (int at = 0; at < model_tensor_count(weights); at++) {
        const Tensor *tensor = model_tensor(weights, weights->order[at]);
        if (!is_parameter(tensor) || !array_same_shape(form, tensor_form(tensor)))
            continue;
        if (first && !differ_only_in_layer(weights, first, tensor))
            return NONE;
        if (!first)
            first = tensor;
        if (seen++ == rank)
            found = weights->order[at];
    }
    return seen == states ? found : NONE;
}

/* Factored or flattened states have shapes that other parameters may have by chance. */
static bool has_whole_moments(const Model *model, const Module *state) {
    static const char *const moments[] = {
        "exp_avg", "exp_avg_sq", "momentum_buffer", "square_avg", "sum", "state1", "ax", NULL};
    for (int at = state->first; at < state->own; at++)
        if (text_index(model_tensor(model, model->order[at])->label, moments) != NONE)
            return true;
    return false;
}

int optimizer_find_parameter(const Model *saved, int tensor, const Model *weights) {
    if (!optimizer_is_state(saved, model_tensor(saved, tensor)))
        return NONE;
    if (pytree_state_of(saved, model_tensor(saved, tensor)).name)
        return pytree_find_parameter(saved, model_tensor(saved, tensor), weights);
    const Module *state = model_module(saved, model_tensor(saved, tensor)->module);
    const Meta *settings = metadata_at(saved, model_module(saved, state->parent)->parent);
    Optimizer optimizer = {saved, state->parent, meta_find(settings, "param_groups")};
    int64_t number = number_of(state);
    int64_t place = 0;
    const Meta *group = group_of(&optimizer, number, &place);
    int found = find_by_name(group, place, weights);
    if (found != NONE || !has_whole_moments(saved, state))
        return found;
    found = find_by_order(&optimizer, number, weights);
    if (found != NONE)
        return found;
    return find_by_shape(&optimizer, number, form_of_state(saved, state), weights);
}
