/* Reads a path from the top: each label is looked up in the scope that its parent opened. */
#include "architecture/names/table.h"
#include "architecture/words.h"

static const struct {
    Slot own, cross, expert, shared;
} counterparts[] = {
    {SLOT_QKV, .cross = SLOT_CROSS_QKV},
    {SLOT_QUERY, .cross = SLOT_CROSS_QUERY},
    {SLOT_QUERY_NORM, .cross = SLOT_CROSS_QUERY_NORM},
    {SLOT_KV, .cross = SLOT_CROSS_KV},
    {SLOT_KEY, .cross = SLOT_CROSS_KEY},
    {SLOT_KEY_NORM, .cross = SLOT_CROSS_KEY_NORM},
    {SLOT_VALUE, .cross = SLOT_CROSS_VALUE},
    {SLOT_RELATIVE_BIAS, .cross = SLOT_CROSS_RELATIVE_BIAS},
    {SLOT_ATTENTION_INNER_NORM, .cross = SLOT_CROSS_INNER_NORM},
    {SLOT_ATTENTION_OUTPUT, .cross = SLOT_CROSS_OUTPUT},
    {SLOT_ATTENTION_POST_NORM, .cross = SLOT_CROSS_POST_NORM},
    {SLOT_GATE_UP, .expert = SLOT_EXPERT_GATE_UP, .shared = SLOT_SHARED_GATE_UP},
    {SLOT_GATE, .expert = SLOT_EXPERT_GATE, .shared = SLOT_SHARED_GATE},
    {SLOT_UP, .expert = SLOT_EXPERT_UP, .shared = SLOT_SHARED_UP},
    {SLOT_DOWN, .expert = SLOT_EXPERT_DOWN, .shared = SLOT_SHARED_DOWN},
};

static Slot slot_in_scope(Slot slot, Scope scope) {
    if (scope != SCOPE_CROSS && scope != SCOPE_EXPERTS && scope != SCOPE_SHARED)
        return slot;
    for (int i = 0; i < COUNT_OF(counterparts); i++) {
        if (counterparts[i].own != slot)
            continue;
        if (scope == SCOPE_CROSS)
            return counterparts[i].cross;
        return scope == SCOPE_EXPERTS ? counterparts[i].expert : counterparts[i].shared;
    }
    return slot == SLOT_ADAPTER ? slot : SLOT_NONE;
}

static bool may_hold_layers(Scope scope) {
    return scope == SCOPE_OUTSIDE || scope == SCOPE_LAYER || scope == SCOPE_UNKNOWN ||
           scope == SCOPE_ATTENTION;
}

static bool holds_attention(const Model *model, int index) {
    return module_has_child(model, index, "attn self_attn attention");
}

/* A list inside a list, as in Funnel's "blocks.1.3.attention". */
static bool is_stage(const Model *model, int index) {
    int first = model_find_child(model, index, "0", 1);
    return first != NONE && holds_attention(model, first);
}

/* Named by its class, as "EncoderBlock_3" is. */
static bool is_flax_block(const Model *model, int index) {
    const char *label = model_module(model, index)->label;
    if (!words_contain_any_case(label, "block_") && !words_contain(label, "Layer_") &&
        !text_starts(label, "Transformer") && !text_starts(label, "Scan"))
        return false;
    bool is_class = !words_is_lower(*label);
    return module_has_child(model, index, FLAX_MIXERS) ||
           (is_class && holds_attention(model, index));
}

/* As in "layers.3" and "layer_3", or any number that holds attention. */
static bool is_layer(const Model *model, Role parent, int index, size_t stem) {
    if (parent.scope == SCOPE_LAYERS) /* in a scanned list, LayerNorm_0 is a part of the layer */
        return !stem || !module_has_child(model, model_module(model, index)->parent, FLAX_MIXERS);
    if (!may_hold_layers(parent.scope))
        return false;
    const char *label = model_module(model, index)->label;
    if (!stem)
        return parent.layer == NONE && holds_attention(model, index);
    if (!strchr("_-", label[stem - 1]))
        return false;
    return label_lists_layers(label, stem - 1) ||
           (parent.layer == NONE && is_flax_block(model, index));
}

Role role_of_child(const Model *model, Role parent, int index) {
    const Module *module = model_module(model, index);
    Role role = {SLOT_NONE, parent.scope, parent.layer, parent.expert, false};
    size_t stem;
    int number = (int)label_number(module->label, &stem);
    if (number != NONE && parent.scope == SCOPE_LAYERS && is_stage(model, index))
        return role;
    if (number != NONE && is_layer(model, parent, index, stem))
        return (Role){SLOT_NONE, SCOPE_LAYER, number, NONE, true};
    bool is_expert = !stem || text_starts(module->label, "expert");
    if (number != NONE && parent.scope == SCOPE_EXPERTS && parent.expert == NONE && is_expert) {
        role.expert = number;
        return role;
    }
    /* Megatron keeps all layers in one tensor, and then their names follow the list's. */
    Scope scope = parent.scope == SCOPE_LAYERS ? SCOPE_LAYER : parent.scope;
    const NameRow *row =
        table_find(model, module->parent, scope, module->label, module->label_length);
    bool is_plain_number = number != NONE && !stem;
    if (row && row->opens != SCOPE_SAME) {
        role.slot = slot_in_scope(row->slot, scope);
        role.scope = row->opens;
    } else if (row || (is_plain_number && scope != SCOPE_WEIGHT)) {
        role.slot = row || scope == SCOPE_HEAD ? parent.slot : SLOT_NONE;
    } else if (may_hold_layers(scope) && label_lists_layers(module->label, module->label_length)) {
        role.scope = SCOPE_LAYERS;
    } else if (scope != SCOPE_OUTSIDE) {
        role.scope = SCOPE_UNKNOWN;
    }
    return role;
}

/* A parameter that is no module's weight has the name that a module would have, perhaps with
 * "_weight" or "_bias" after it. */
Role role_of_own_tensor(const Model *model, Role module, const Tensor *tensor) {
    Role role = module;
    role.begins_layer = false;
    const char *label = tensor->label;
    if (text_equal(label, "weight"))
        return role;
    size_t length = strlen(label);
    const NameRow *row = table_find(model, tensor->module, module.scope, label, length);
    const char *end = strrchr(label, '_');
    if (!row && end && (text_equal(end, "_weight") || text_equal(end, "_bias")))
        row = table_find(model, tensor->module, module.scope, label, end - label);
    if (row && row->slot)
        role.slot = slot_in_scope(row->slot, module.scope);
    else if (module.scope != SCOPE_WEIGHT && !label_is_weight(label) && !label_is_bias(label) &&
             model_module(model, tensor->module)->child_count)
        role.slot = SLOT_NONE; /* it lies among the parts of a group, as position_ids does */
    return role;
}

static Role role_by_place(const Model *model, int index, RoleTrail *trail) {
    if (index == ROOT_MODULE)
        return ROLE_OF_ROOT;
    const Module *module = model_module(model, index);
    int step = module->depth % COUNT_OF(trail->modules);
    if (trail->modules[step] != index) {
        trail->roles[step] =
            role_of_child(model, role_by_place(model, module->parent, trail), index);
        trail->modules[step] = index;
    }
    return trail->roles[step];
}

static Slot slot_by_kind(const Module *module) {
    static const struct {
        const char *in_type, *words;
        Slot slot;
    } kinds[] = {
        {"Norm", "norm layernorm rmsnorm batchnorm groupnorm normalization ln bn gn",
         SLOT_OTHER_NORM},
        {"Conv", "conv convolution dwconv", SLOT_OTHER_CONVOLUTION},
        {"Embed", "embed embedding embeddings emb embd", SLOT_OTHER_EMBEDDING},
    };
    for (int i = 0; i < COUNT_OF(kinds); i++) {
        /* Conv1D is transformers' name for a transposed Linear. */
        bool typed = module->type && !text_equal(module->type, "Conv1D") &&
                     words_contain(module->type, kinds[i].in_type);
        if (typed || (!module->type && words_has(module->label, kinds[i].words)))
            return kinds[i].slot;
    }
    return SLOT_NONE;
}

static Role role_along(const Model *model, int index, RoleTrail *trail) {
    Role role = role_by_place(model, index, trail);
    const Module *module = model_module(model, index);
    if (!role.slot && index != ROOT_MODULE && !module->child_count)
        role.slot = slot_by_kind(module);
    return role;
}

Role role_of_module(const Model *model, int module) {
    return role_along(model, module, &(RoleTrail){0});
}

Role role_of_tensor(const Model *model, const Tensor *tensor) {
    return role_of_next_tensor(model, tensor, &(RoleTrail){0});
}

Role role_of_next_tensor(const Model *model, const Tensor *tensor, RoleTrail *trail) {
    Role role = role_of_own_tensor(model, role_along(model, tensor->module, trail), tensor);
    if (tensor->kind == KIND_ARRAY && tensor->piece_of == NONE) /* as an optimizer's state is */
        role.slot = SLOT_NONE;
    return role;
}
