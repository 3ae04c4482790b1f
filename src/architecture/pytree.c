#include "architecture/pytree.h"

#include "architecture/names/leaves.h"
#include "architecture/words.h"

enum { MOST_SIBLINGS = 64 }; /* of an optimizer, that are searched for its parameters */

/* The fields of optax's states that have an array for each parameter. */
typedef struct {
    const char *name;
    bool has_squares;
    bool is_factored; /* its shape is not always its parameter's */
} Field;

static const Field fields[] = {
    {.name = "mu"},
    {"nu", .has_squares = true},
    {"nu_max", .has_squares = true},
    {.name = "trace"},
    {.name = "momentum"},
    {"v", .has_squares = true, .is_factored = true},
    {"v_row", .has_squares = true, .is_factored = true},
    {"v_col", .has_squares = true, .is_factored = true},
    {"sum_of_squares", .has_squares = true},
    {"e_g", .has_squares = true},
    {"e_x", .has_squares = true},
    {.name = "ema"},
    {.name = "z"},
    {.name = "acc_grads"},
};

Tensor *pytree_add_leaf(Model *model, const char *path, Error *error) {
    if (!strchr(path, '/'))
        return model_add_tensor(model, path, error);
    char *module = mem_string(path);
    for (char *at = module; (at = strchr(at, '/'));)
        *at = '.';
    size_t label = strrchr(module, '.') + 1 - module;
    module[label - 1] = '\0';
    int home = model_add_module(model, module);
    free(module);
    Tensor *tensor = model_add_tensor_in(model, home == NONE ? ROOT_MODULE : home, path, error);
    if (tensor && home != NONE && path[label])
        model_move_tensor(model, model_tensor_count(model) - 1, home, label);
    return tensor;
}

static const Field *find_field(const char *label) {
    for (int i = 0; i < COUNT_OF(fields); i++)
        if (text_equal(label, fields[i].name))
            return &fields[i];
    return NULL;
}

static bool names_optimizer(const char *label) {
    return words_contain(label, "opt_state") || words_contain(label, "optimizer") ||
           words_listed("opt optim opt_params", label);
}

static bool has_sibling(const Model *model, const Module *module, const char *label) {
    int sibling = model_find_child(model, module->parent, label, strlen(label));
    return sibling != NONE && model_module(model, sibling) != module;
}

/* Adam's state, saved under any name or none. */
static bool is_bare_moment(const Model *model, const Module *module) {
    return words_listed("mu nu", module->label) &&
           leaf_find(model, module->parent, "count") != NONE;
}

/* Where a module is. Each is the outermost such module, or NONE. */
typedef struct {
    int optimizer, field;
    bool is_foreign; /* below an optimizer that is not optax's, where `v` may be a projection */
} Place;

/* What optax's chains and wrappers put between an optimizer and its fields. */
static bool leads_to_fields(const Model *model, const Module *module) {
    const char *label = module->label;
    return text_to_int(label, &(int64_t){0}) || names_optimizer(label) ||
           text_ends(label, "_state") || text_equal(label, "inner_states") ||
           text_equal(model_module(model, module->parent)->label, "inner_states");
}

static Place place_of(const Model *model, int index) {
    if (index == ROOT_MODULE)
        return (Place){NONE, NONE, false};
    const Module *module = model_module(model, index);
    Place place = place_of(model, module->parent);
    if (place.field != NONE || place.is_foreign)
        return place;
    if (place.optimizer != NONE && find_field(module->label))
        place.field = index;
    else if (place.optimizer != NONE)
        place.is_foreign = !leads_to_fields(model, module);
    else if (is_bare_moment(model, module))
        place = (Place){module->parent, index, false};
    else if (names_optimizer(module->label))
        place.optimizer = index;
    return place;
}

/* What a module makes of all that is inside it. */
static Kind kind_of_module(const Model *model, int index) {
    const Module *module = model_module(model, index);
    const char *label = module->label;
    if (names_optimizer(label) || is_bare_moment(model, module) ||
        words_listed("rngs rng jax_random_key", label))
        return KIND_ARRAY;
    if (text_equal(label, "batch_stats"))
        return KIND_BUFFER;
    bool may_be_extra =
        words_has(label, "ema target") || words_listed("cache intermediates dynamic_scale", label);
    return may_be_extra && has_sibling(model, module, "params") ? KIND_ARRAY : KIND_UNRECORDED;
}

/* NNX keeps a BatchNorm's statistics beside its parameters. */
static Kind kind_of_leaf(const Model *model, const Tensor *tensor) {
    const char *label = tensor->label;
    if (words_listed("mean var", label) &&
        leaf_find(model, tensor->module, *label == 'm' ? "var" : "mean") != NONE)
        return KIND_BUFFER;
    bool is_counter = !tensor_form(tensor)->rank && words_listed("count step epoch", label);
    return is_counter ? KIND_ARRAY : KIND_UNRECORDED;
}

/* By module: the outermost that says anything decides. A parent comes before its children. */
static Kind *find_module_kinds(const Model *model) {
    Kind *kinds = mem_array(Kind, model_module_count(model));
    kinds[ROOT_MODULE] = KIND_UNRECORDED;
    for (int i = ROOT_MODULE + 1; i < model_module_count(model); i++) {
        Kind outer = kinds[model_module(model, i)->parent];
        kinds[i] = outer == KIND_UNRECORDED ? kind_of_module(model, i) : outer;
    }
    return kinds;
}

void pytree_guess_kinds(Model *model, int first) {
    Kind *kinds = find_module_kinds(model);
    for (int i = first; i < model_tensor_count(model); i++) {
        Tensor *tensor = model_edit_tensor(model, i);
        if (tensor->kind != KIND_UNRECORDED)
            continue;
        Kind kind = kinds[tensor->module];
        tensor->kind = kind == KIND_UNRECORDED ? kind_of_leaf(model, tensor) : kind;
        tensor->kind_guessed = tensor->kind != KIND_UNRECORDED;
    }
    free(kinds);
}

PytreeState pytree_state_of(const Model *model, const Tensor *tensor) {
    int module = tensor->kind == KIND_ARRAY ? place_of(model, tensor->module).field : NONE;
    if (module == NONE)
        return (PytreeState){.module = NONE};
    const Field *field = find_field(model_module(model, module)->label);
    return (PytreeState){field->name, module, field->has_squares};
}

bool pytree_is_in_optimizer(const Model *model, const Tensor *tensor) {
    return tensor->kind == KIND_ARRAY && place_of(model, tensor->module).optimizer != NONE;
}

typedef struct {
    const Model *weights;
    const char *rest;  /* of the parameter's path */
    const Array *form; /* that it has; NULL for any */
} Search;

static int find_below(const Search *search, int module) {
    int found = leaf_find(search->weights, module, search->rest);
    const Tensor *tensor = found == NONE ? NULL : model_tensor(search->weights, found);
    bool fits = tensor && tensor->kind == KIND_PARAMETER &&
                (!search->form || array_same_shape(search->form, tensor_form(tensor)));
    return fits ? found : NONE;
}

/* How many parameters of that name the module and its children have. */
static int count_around(const Search *search, int index, int *found) {
    const Module *module = model_module(search->weights, index);
    int children = module->child_count <= MOST_SIBLINGS ? module->child_count : 0;
    int count = 0;
    for (int i = -1; i < children; i++) {
        int match = find_below(search, i < 0 ? index : module->children[i]);
        if (match != NONE) {
            *found = match;
            count++;
        }
    }
    return count;
}

/* They are beside the optimizer, as `params` or `model` is, or else beside what holds that. */
int pytree_find_parameter(const Model *saved, const Tensor *state, const Model *weights) {
    Place place = place_of(saved, state->module);
    if (place.field == NONE)
        return NONE;
    Text start = {0};
    Text scratch = {0};
    model_add_path(&start, saved, ROOT_MODULE, place.field);
    const char *path = tensor_peek_path(state, &scratch);
    bool is_factored = find_field(model_module(saved, place.field)->label)->is_factored;
    Search search = {weights, path + MIN(start.length + 1, strlen(path)),
                     is_factored ? NULL : tensor_form(state)};
    int found = NONE;
    int count = 0;
    for (int around = saved == weights ? place.optimizer : ROOT_MODULE; !count;
         around = model_module(weights, around)->parent) {
        count = count_around(&search, around, &found);
        if (around == ROOT_MODULE)
            break;
    }
    text_free(&start);
    text_free(&scratch);
    return count == 1 ? found : NONE;
}

bool pytree_is_of_jax(const Model *model) {
    return text_equal(model->format, "Orbax") || text_equal(model->format, "Flax") ||
           meta_find(meta_find(&model->metadata, "process"), "why_no_ops");
}
