#include "architecture/axes/axes.h"

#include "architecture/axes/heads.h"
#include "architecture/words.h"
#include "model/vocabulary.h"

enum { MOST_LISTED_EXPERTS = 1 << 16 };

static bool has_weights(const ModelPart *part) {
    return part->format;
}

static const Blueprint *blueprint_around(AxisGuide *guide, const char *path) {
    const ModelPart *found = model_part_around(guide->model, path, has_weights);
    if (!guide->blueprint || guide->blueprint->part != found) {
        blueprint_free(guide->blueprint);
        guide->blueprint = blueprint_new(guide->model, found);
    }
    return guide->blueprint;
}

void axes_guide_free(AxisGuide *guide) {
    blueprint_free(guide->blueprint);
    guide->blueprint = NULL;
    vec_free(&guide->of_experts);
}

static const BlueprintLayer *sizes_of(const BlueprintStack *stack, int module) {
    for (int i = 0; i < stack->layer_count; i++)
        if (stack->layers[i].module == module)
            return &stack->layers[i];
    return NULL;
}

static void find_layer(InLayer *weight) {
    const Blueprint *blueprint = weight->blueprint;
    for (int i = 0; i < blueprint->stacks.count; i++) {
        const BlueprintStack *stack = &blueprint->stacks.items[i];
        if (stack->place == NONE)
            continue;
        const Stack *found = &blueprint->layout->stacks[stack->place];
        for (int place = 0; place < found->layer_count; place++) {
            int module = found->layers[place].module;
            if (!model_contains(blueprint->layout->model, module, weight->tensor->module))
                continue;
            weight->stack = stack;
            weight->place = place;
            weight->sizes = sizes_of(stack, module);
        }
    }
}

static bool may_have_experts(Role role) {
    bool is_stacked = slot_is_of_experts(role.slot) && role.expert == NONE;
    return is_stacked || role.slot == SLOT_ROUTER || role.slot == SLOT_ROUTER_BIAS;
}

static void find_experts(const InLayer *weight, Meanings *meanings) {
    if (!weight->stack)
        return;
    const Array *form = tensor_form(weight->tensor);
    const Stack *stack = &weight->blueprint->layout->stacks[weight->stack->place];
    int axis = 0;
    if (weight->slot == SLOT_ROUTER && form->rank == 2)
        axis = outputs_axis(weight, true);
    if (axis != NONE && form->shape[axis] == stack->layers[weight->place].expert_count)
        meanings->axes[axis].kind = AXIS_EXPERTS;
}

static bool is_vocabulary(const Blueprint *blueprint, int64_t size) {
    for (int i = 0; i < blueprint->stacks.count; i++)
        if (blueprint->stacks.items[i].vocabulary == size)
            return true;
    return false;
}

/* A head may be stored either way round. */
static void find_tokens(const InLayer *weight, Meanings *meanings) {
    const Array *form = tensor_form(weight->tensor);
    if (weight->slot == SLOT_TOKEN_EMBEDDING && form->rank == 2) {
        meanings->axes[0].kind = AXIS_TOKENS;
        meanings->tokens = form->shape[0];
        return;
    }
    for (int axis = 0; form->rank <= 2 && axis < form->rank; axis++)
        if (is_vocabulary(weight->blueprint, form->shape[axis])) {
            meanings->axes[axis].kind = AXIS_TOKENS;
            meanings->tokens = form->shape[axis];
            return;
        }
}

static bool may_have_tokens(Slot slot) {
    return slot == SLOT_TOKEN_EMBEDDING || slot == SLOT_HEAD || slot == SLOT_HEAD_BIAS;
}

static bool find_token(const Meanings *meanings, const char *quoted, int64_t *id, Error *error) {
    const Model *model = meanings->model;
    const Vocabulary *vocabulary =
        vocabulary_of(model, vocabulary_part(model, meanings->path), error);
    if (!vocabulary)
        return false;
    /* Such as a table of audio codes beside one of text, or one rank's share. */
    if (vocabulary_learned(vocabulary) > meanings->tokens)
        return fail(error, "it has %lld tokens, too few to be the %d of %s",
                    (long long)meanings->tokens, vocabulary_count(vocabulary), vocabulary->file);
    *id = vocabulary_find_quoted(vocabulary, quoted, error);
    return *id != NONE;
}

static Meanings *new_meanings(const AxisGuide *guide, const char *path, Arena *arena) {
    Meanings *meanings = arena_new(arena, Meanings);
    meanings->model = guide->model;
    meanings->path = path;
    meanings->find_token = find_token;
    return meanings;
}

static const Meanings *of_one_expert(AxisGuide *guide, int expert, Arena *arena) {
    while (guide->of_experts.count <= expert)
        vec_push(&guide->of_experts, NULL);
    Meanings **meanings = &guide->of_experts.items[expert];
    if (!*meanings) {
        *meanings = new_meanings(guide, "", arena);
        (*meanings)->is_one_expert = true;
        (*meanings)->expert = expert;
    }
    return *meanings;
}

static const Meanings *of_weight(AxisGuide *guide, const Tensor *tensor, Arena *arena) {
    Role role = role_of_tensor(guide->model, tensor);
    if (role.expert >= 0 && role.expert < MOST_LISTED_EXPERTS)
        return of_one_expert(guide, role.expert, arena);
    bool has_heads = heads_may_be_in(role.slot);
    bool has_experts = may_have_experts(role);
    if (!has_heads && !has_experts && !may_have_tokens(role.slot))
        return NULL;
    Meanings *meanings = new_meanings(guide, tensor_path(tensor), arena);
    if (tensor->undecoded || tensor->piece_of != NONE) {
        meanings->why_no_heads = "it is shown as stored, and its heads are packed";
        return meanings;
    }
    InLayer weight = {blueprint_around(guide, meanings->path), .slot = role.slot, .tensor = tensor};
    find_layer(&weight);
    if (has_heads)
        heads_find(&weight, meanings);
    else if (has_experts)
        find_experts(&weight, meanings);
    else
        find_tokens(&weight, meanings);
    return meanings;
}

/* What a language head or the whole model puts out, or an array that is called so. */
static const Meanings *of_logits(AxisGuide *guide, const Tensor *tensor, Arena *arena) {
    const char *path = tensor_path(tensor);
    const Array *form = tensor_form(tensor);
    const char *at = strstr(path, "@output");
    int module =
        at ? model_find_module(guide->model, arena_substring(arena, path, at - path)) : NONE;
    bool is_of_head = module != NONE && role_of_module(guide->model, module).slot == SLOT_HEAD;
    bool is_named = (tensor->kind != KIND_PARAMETER || tensor->kind_guessed) &&
                    (text_ends(path, "logits") || (at && strstr(at, "logits#")));
    if (!is_named && !is_of_head && module != ROOT_MODULE)
        return NULL;
    bool has_tokens = is_vocabulary(blueprint_around(guide, path), form->shape[form->rank - 1]);
    if (!has_tokens && !is_named && !is_of_head)
        return NULL;
    Meanings *meanings = new_meanings(guide, path, arena);
    meanings->tokens = form->shape[form->rank - 1];
    meanings->axes[form->rank - 1].scores = form->shape[form->rank - 1];
    meanings->axes[form->rank - 1].kind = has_tokens ? AXIS_TOKENS : AXIS_PLAIN;
    return meanings;
}

/* A gradient, or an optimizer's state, has the axes of its weight. */
static const Tensor *weight_behind(const Model *model, const Tensor *tensor, Arena *arena) {
    const char *path = tensor_path(tensor);
    if (model_find_tensor(model, path) != NONE)
        return tensor;
    int index = model_find_tensor(model, arena_substring(arena, path, strcspn(path, "@")));
    if (index == NONE)
        return NULL;
    const Tensor *weight = model_tensor(model, index);
    return array_same_shape(tensor_form(weight), tensor_form(tensor)) ? weight : NULL;
}

const Meanings *axes_of_tensor(AxisGuide *guide, const Tensor *tensor, Arena *arena) {
    if (tensor_form(tensor)->rank < 1 || !tensor_form(tensor)->count)
        return NULL;
    const Tensor *weight = weight_behind(guide->model, tensor, arena);
    const Meanings *meanings = weight ? of_weight(guide, weight, arena) : NULL;
    return meanings ? meanings : of_logits(guide, tensor, arena);
}
