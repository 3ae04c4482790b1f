#include "architecture/optimizer.h"

#include "architecture/pytree.h"
#include "base/limits.h"

#define STATE "state"

enum { SEVERAL = -2 };

typedef struct {
    const Model *saved, *weights;
    int *parameters; /* by the module of `saved` that holds a state */
    Map endings;     /* of the weights' paths, from each dot on; made when first needed */
} Matching;

/* The modules and the settings of one optimizer. */
typedef struct {
    const Module *states; /* it has a child for each parameter */
    const Meta *groups;   /* or NULL */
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

static void index_endings(Matching *matching) {
    for (int i = 0; i < model_tensor_count(matching->weights); i++) {
        const char *path = tensor_path(model_tensor(matching->weights, i));
        for (const char *dot = strchr(path, '.'); dot; dot = strchr(dot + 1, '.')) {
            int *found = map_at(&matching->endings, dot + 1);
            *found = *found == NONE ? i : SEVERAL;
        }
    }
}

/* The weights may have a prefix. */
static int find_by_name(Matching *matching, const char *name) {
    int found = model_find_tensor(matching->weights, name);
    if (found != NONE)
        return found;
    if (!matching->endings.keys.count)
        index_endings(matching);
    found = map_get(&matching->endings, name);
    return found == SEVERAL ? NONE : found;
}

/* An optimizer that was given named parameters keeps their names. */
static void match_by_names(Matching *matching, const Optimizer *optimizer) {
    const Meta *last_group = NULL;
    const Meta *name = NULL;
    int64_t reached = 0;
    for (int i = 0; i < optimizer->states->child_count; i++) {
        int state = optimizer->states->children[i];
        int64_t place = 0;
        const Meta *group =
            group_of(optimizer, number_of(model_module(matching->saved, state)), &place);
        if (group != last_group || place < reached) {
            const Meta *names = meta_find(group, "param_names");
            name = names ? names->first : NULL;
            reached = 0;
        }
        last_group = group;
        for (; name && reached < place; reached++)
            name = name->next;
        int found = name && name->text ? find_by_name(matching, name->text) : NONE;
        if (found != NONE)
            matching->parameters[state] = found;
    }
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

/* Factored or flattened states have shapes that other parameters may have by chance. */
static bool has_whole_moments(const Model *model, const Module *state) {
    static const char *const moments[] = {
        "exp_avg", "exp_avg_sq", "momentum_buffer", "square_avg", "sum", "state1", "ax", NULL};
    for (int at = state->first; at < state->own; at++)
        if (text_index(model_tensor(model, model->order[at])->label, moments) != NONE)
            return true;
    return false;
}

static void match_in_turn(Matching *matching, const int *states, const IntVec *parameters) {
    for (int i = 0; i < parameters->count; i++)
        if (has_whole_moments(matching->saved, model_module(matching->saved, states[i])))
            matching->parameters[states[i]] = parameters->items[i];
}

/* With one group, whose states have the shapes of all the parameters in the order of the file. */
static bool match_by_order(Matching *matching, const Optimizer *optimizer) {
    const Model *weights = matching->weights;
    if (weights->unordered || !optimizer->groups || optimizer->groups->count != 1)
        return false;
    IntVec parameters = {0};
    for (int i = 0; i < model_tensor_count(weights); i++)
        if (is_parameter(model_tensor(weights, i)))
            vec_push(&parameters, i);
    bool fits = parameters.count == optimizer->states->child_count;
    for (int i = 0; fits && i < parameters.count; i++) {
        const Module *state = model_module(matching->saved, optimizer->states->children[i]);
        const Array *form = form_of_state(matching->saved, state);
        fits = number_of(state) == i && form &&
               array_same_shape(form, tensor_form(model_tensor(weights, parameters.items[i])));
    }
    if (fits)
        match_in_turn(matching, optimizer->states->children, &parameters);
    vec_free(&parameters);
    return fits;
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

/* The states and the parameters of one shape. */
typedef struct {
    IntVec states, parameters;
    const Meta *group; /* of the first state */
    bool is_in_doubt;
} Alike;

typedef struct {
    VEC(Alike) list;
    Map by_shape;
} Shapes;

static Alike *alike_of(Shapes *shapes, const Array *form) {
    const char *sizes = form->rank > 0 ? (const char *)form->shape : "";
    size_t length = MAX(form->rank, 0) * sizeof *form->shape;
    int *index = map_entry(&shapes->by_shape, form->rank, sizes, length);
    if (*index == NONE) {
        *index = shapes->list.count;
        vec_push(&shapes->list, {.group = NULL});
    }
    return &shapes->list.items[*index];
}

/* States of several groups may be in any order. */
static void gather_states(Shapes *shapes, const Model *saved, const Optimizer *optimizer) {
    for (int i = 0; i < optimizer->states->child_count; i++) {
        const Module *state = model_module(saved, optimizer->states->children[i]);
        const Array *form = form_of_state(saved, state);
        if (!form)
            continue;
        int64_t place;
        const Meta *group = group_of(optimizer, number_of(state), &place);
        Alike *alike = alike_of(shapes, form);
        if (!alike->states.count)
            alike->group = group;
        else if (!group || group != alike->group)
            alike->is_in_doubt = true;
        vec_push(&alike->states, optimizer->states->children[i]);
    }
}

static void gather_parameters(Shapes *shapes, const Model *weights) {
    for (int at = 0; at < model_tensor_count(weights); at++) {
        const Tensor *tensor = model_tensor(weights, weights->order[at]);
        if (!is_parameter(tensor))
            continue;
        Alike *alike = alike_of(shapes, tensor_form(tensor));
        vec_push(&alike->parameters, weights->order[at]);
        const Tensor *first = model_tensor(weights, alike->parameters.items[0]);
        if (!differ_only_in_layer(weights, first, tensor))
            alike->is_in_doubt = true;
    }
}

/* Where one parameter has the shape, or one in each layer, and as many states have it. */
static void match_by_shapes(Matching *matching, const Optimizer *optimizer) {
    Shapes shapes = {0};
    gather_states(&shapes, matching->saved, optimizer);
    gather_parameters(&shapes, matching->weights);
    for (int i = 0; i < shapes.list.count; i++) {
        Alike *alike = &shapes.list.items[i];
        if (!alike->is_in_doubt && alike->states.count == alike->parameters.count)
            match_in_turn(matching, alike->states.items, &alike->parameters);
        vec_free(&alike->states);
        vec_free(&alike->parameters);
    }
    vec_free(&shapes.list);
    map_free(&shapes.by_shape);
}

static bool has_states(const Model *saved, const Module *module) {
    for (int i = 0; i < module->child_count; i++)
        if (holds_state(saved, module->children[i]))
            return true;
    return false;
}

bool optimizer_is_past_limit(const Model *saved) {
    int count = 0;
    for (int i = ROOT_MODULE + 1; i < saved->modules.count; i++)
        if (has_states(saved, model_module(saved, i)))
            count++;
    return count > LIMIT_OPTIMIZERS;
}

/* There is a limit since each looks at all the weights. */
static void match_optimizers(Matching *matching) {
    const Model *saved = matching->saved;
    int matched = 0;
    for (int i = ROOT_MODULE + 1; i < saved->modules.count && matched < LIMIT_OPTIMIZERS; i++) {
        const Module *states = model_module(saved, i);
        if (!has_states(saved, states))
            continue;
        matched++;
        Optimizer optimizer = {states,
                               meta_find(metadata_at(saved, states->parent), "param_groups")};
        if (!match_by_order(matching, &optimizer))
            match_by_shapes(matching, &optimizer);
        match_by_names(matching, &optimizer); /* last, since a name overrules a shape */
    }
}

int *optimizer_find_parameters(const Model *saved, const Model *weights) {
    Matching matching = {saved, weights, .parameters = mem_array(int, saved->modules.count)};
    for (int i = 0; i < saved->modules.count; i++)
        matching.parameters[i] = NONE;
    match_optimizers(&matching);
    int *found = mem_array(int, model_tensor_count(saved));
    for (int i = 0; i < model_tensor_count(saved); i++) {
        const Tensor *tensor = model_tensor(saved, i);
        if (!optimizer_is_state(saved, tensor))
            found[i] = NONE;
        else if (optimizer_shares_parameter(saved, tensor))
            found[i] = matching.parameters[tensor->module];
        else
            found[i] = pytree_find_parameter(saved, tensor, weights);
    }
    free(matching.parameters);
    map_free(&matching.endings);
    return found;
}
