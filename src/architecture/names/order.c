/* Each sibling gets a rank: from its slot, or else from the words of its label. A norm that says
 * nothing of itself is then put beside the sibling that it belongs to. */
#include "architecture/names/order.h"

#include "architecture/names/stages.h"
#include "architecture/names/table.h"
#include "architecture/words.h"

enum {
    MOST_REMEMBERED = 24, /* siblings */
    MOST_WITH_NORMS = 64, /* each norm looks at every sibling */
    RANKS_IN_A_STAGE = 2 * SLOT_COUNT,
};

/* What is known of the place of a set of siblings. */
typedef struct {
    Role role;          /* their parent's */
    bool in_block;      /* something above them is numbered */
    bool norms_after;   /* their stack has no final norm, so its layers must end with one */
    bool is_told;       /* that is said by the config, and so holds for norms of any name */
    bool shrinks_first; /* their parent is a stage that begins by downsampling */
} Setting;

typedef struct {
    const Module *module;
    Role role;
    Signs signs;
    int rank;
    int position; /* in the order by rank; for a loose norm, that of its partner */
    int side;     /* -1 before the partner, 1 after it; 0 for the rest */
} Sibling;

typedef struct {
    Sibling *items;
    int *order;
    int count;
    Signs signs; /* of all together */
} Siblings;

/* Labels are interned, and the same few sets of them come in every layer and expert. */
typedef struct {
    uint64_t key;
    uint8_t order[MOST_REMEMBERED];
} Remembered;

typedef struct {
    Model *model;
    Remembered remembered[256];
} Ordering;

static bool has(const Sibling *sibling, Signs any) {
    return (sibling->signs & any) != 0;
}

/* The parts of a model or a tower, as opposed to those of a layer. */
static bool are_stages(const Siblings *siblings, Setting setting) {
    Signs body = SIGN(LAYERS) | SIGN(ENCODER) | SIGN(DECODER) | SIGN(BACKBONE);
    Scope scope = setting.role.scope;
    bool attends = siblings->signs & (SIGN(ATTENTION) | SIGN(QUERY));
    if (scope == SCOPE_ATTENTION || (scope == SCOPE_LAYER && attends))
        return false;
    for (int i = 0; i < siblings->count; i++) {
        const Sibling *sibling = &siblings->items[i];
        bool is_block = has(sibling, SIGN(ATTENTION) | SIGN(MLP));
        if (has(sibling, body) && !is_block && sibling->module->child_count)
            return true;
    }
    return scope == SCOPE_OUTSIDE && !setting.in_block && !attends;
}

static bool has_tower(const Siblings *siblings) {
    for (int i = 0; i < siblings->count; i++) {
        const Sibling *sibling = &siblings->items[i];
        bool is_part = has(sibling, SIGN(PROJECTION) | SIGN(BRIDGE) | SIGN(EMBEDDING));
        if (!is_part && modality_is_media(label_modality(sibling->module->label)))
            return true;
    }
    return false;
}

static int rank_in_stage(const Sibling *sibling, Stage stage) {
    if (sibling->role.slot && stage != STAGE_STEM)
        return sibling->role.slot;
    if (stage == STAGE_HEAD && !has(sibling, SIGN(DECODER)))
        return has(sibling, SIGN(DENSE)) ? SLOT_HEAD_DENSE : SLOT_HEAD;
    if (stage == STAGE_EMBEDDING && !has(sibling, SIGN(POSITION) | SIGN(DOWN) | SIGN(PROJECTION)))
        return SLOT_TOKEN_EMBEDDING;
    return SLOT_COUNT;
}

static bool is_plain_norm(const Sibling *sibling) {
    return text_equal(sibling->module->label, "layer_norm");
}

static void rank_stages(Siblings *siblings, Setting setting) {
    bool bridges_lead_on = has_tower(siblings);
    bool has_body = false;
    for (int i = 0; i < siblings->count; i++)
        has_body |= siblings->items[i].module->child_count > 0;
    for (int i = 0; i < siblings->count; i++) {
        Sibling *sibling = &siblings->items[i];
        Stage stage = stage_of(sibling->role, sibling->signs, !sibling->module->child_count);
        if (stage == STAGE_BODY && modality_is_media(label_modality(sibling->module->label)))
            stage = STAGE_TOWER;
        if (words_contain(sibling->module->label, "opt_state") ||
            text_equal(sibling->module->label, "batch_stats"))
            stage = STAGE_TRAINING;
        if (stage == STAGE_BRIDGE && !bridges_lead_on) /* it is the end of its own tower */
            stage = STAGE_OUTPUT;
        if (setting.norms_after && !setting.role.begins_layer && is_plain_norm(sibling))
            stage = STAGE_EMBEDDING_NORM;
        if (setting.shrinks_first && has(sibling, SIGN(SHORTCUT)))
            stage = STAGE_STEM;
        sibling->rank = (int)stage * RANKS_IN_A_STAGE + rank_in_stage(sibling, stage);
        size_t stem;
        bool numbered = label_number(sibling->module->label, &stem) != NONE;
        bool may_be_loose = stage == STAGE_FINAL_NORM && !sibling->role.slot;
        if (may_be_loose && (numbered || !has_body || has(sibling, SIGN(BATCH))))
            sibling->rank = RANK_OF_LOOSE_NORM;
    }
}

/* BART and Whisper give their norms the same names. */
static int rank_after_block(const Sibling *sibling, Setting setting) {
    if (!setting.is_told && !text_ends(sibling->module->label, "layer_norm"))
        return sibling->rank;
    if (sibling->rank == RANK_OF(SLOT_ATTENTION_NORM))
        return RANK_OF(SLOT_ATTENTION_POST_NORM);
    if (sibling->rank == RANK_OF(SLOT_CROSS_NORM))
        return RANK_OF(SLOT_CROSS_POST_NORM);
    return sibling->rank == RANK_OF(SLOT_MLP_NORM) ? RANK_OF(SLOT_MLP_POST_NORM) : sibling->rank;
}

/* What has no known word is the heart of its block. */
static int rank_of_unknown(const Siblings *siblings, Scope scope) {
    if (scope == SCOPE_ATTENTION || scope == SCOPE_MIXER || scope == SCOPE_STATE)
        return RANK_OF(SLOT_SINKS);
    if (scope == SCOPE_CROSS)
        return RANK_OF(SLOT_CROSS_RELATIVE_BIAS);
    if (scope == SCOPE_EMBEDDINGS)
        return RANK_OF(SLOT_STEM_1);
    for (int i = 0; scope != SCOPE_MLP && i < siblings->count; i++)
        if (siblings->items[i].role.slot == SLOT_UP || has(&siblings->items[i], SIGN(MLP)))
            return RANK_OF(SLOT_QKV);
    return RANK_OF(SLOT_MLP_INNER_NORM);
}

static void rank_block(Siblings *siblings, Setting setting, Signs parent) {
    int unknown = rank_of_unknown(siblings, setting.role.scope);
    for (int i = 0; i < siblings->count; i++) {
        Sibling *sibling = &siblings->items[i];
        Role role = sibling->role;
        if (setting.role.scope == SCOPE_OUTSIDE) /* those slots are of a whole model */
            role.slot = SLOT_NONE;
        if (role.scope == setting.role.scope && !has(sibling, SIGN(ATTENTION) | SIGN(EXCITATION)))
            role.scope = SCOPE_UNKNOWN;
        sibling->rank = rank_in_block(role, sibling->signs);
        bool embeds = setting.role.scope == SCOPE_EMBEDDINGS && has(sibling, SIGN(PROJECTION));
        if (sibling->rank == RANK_UNKNOWN || embeds)
            sibling->rank = has(sibling, SIGN(DEPTHWISE)) ? unknown - 1 : unknown;
        if (setting.norms_after)
            sibling->rank = rank_after_block(sibling, setting);
        /* An inverted residual widens first, and squeeze-and-excitation narrows first. */
        if (has(sibling, SIGN(POINTWISE)) && !role.slot && sibling->rank > unknown &&
            !has(sibling, SIGN(DOWN) | SIGN(PROJECTION)) && (siblings->signs & SIGN(DOWN)))
            sibling->rank = RANK_OF(SLOT_UP);
        if ((parent & SIGN(EXCITATION)) && has(sibling, SIGN(DOWN)))
            sibling->rank = RANK_OF(SLOT_GATE);
    }
}

static int by_rank(int a, int b, void *context) {
    const Sibling *siblings = context;
    int order = COMPARE(siblings[a].rank, siblings[b].rank);
    return order ? order
                 : text_compare_naturally(siblings[a].module->label, siblings[b].module->label);
}

static int by_position(int a, int b, void *context) {
    const Sibling *siblings = context;
    int order = COMPARE(siblings[a].position, siblings[b].position);
    if (!order)
        order = COMPARE(siblings[a].side, siblings[b].side);
    return order ? order : by_rank(a, b, context);
}

/* The `number`th sibling, from 1, that is no norm and has one of the signs; or NULL. */
static const Sibling *nth_with(const Siblings *siblings, Signs any, int64_t number) {
    for (int i = 0; i < siblings->count; i++) {
        const Sibling *sibling = &siblings->items[siblings->order[i]];
        bool counts = !has(sibling, SIGN(NORM)) && sibling->rank != RANK_OF_LOOSE_NORM;
        if (counts && has(sibling, any) && --number <= 0)
            return sibling;
    }
    return NULL;
}

static int64_t first_number(const char *label) {
    label += strcspn(label, "0123456789");
    return *label ? strtoll(label, NULL, 10) : NONE;
}

/* As "bn_dw" has with "conv_dw", and "bn2" with "conv2". */
static bool has_word_of(const char *label, const char *norm) {
    int64_t number = first_number(norm);
    if (number != NONE)
        return number == first_number(label);
    Word word;
    while (words_read(&norm, &word))
        if (!(signs_of(word.text) & (SIGN(NORM) | SIGN(LAYERS))) && words_has(label, word.text))
            return true;
    return false;
}

/* Flax counts the modules of each class from 0, so LayerNorm_1 need not go with Dense_1. */
static bool is_flax_class(const Sibling *sibling) {
    const char *label = sibling->module->label;
    size_t stem;
    return words_is_letter(*label) && !words_is_lower(*label) &&
           label_number(label, &stem) != NONE && label[stem - 1] == '_';
}

static const Sibling *partner_of(const Siblings *siblings, const Sibling *norm) {
    if (!has(norm, SIGN(NORM))) /* a time step is added after the first convolution */
        return nth_with(siblings, SIGN(CONVOLUTION), 1);
    for (int i = 0; i < siblings->count; i++) {
        const Sibling *other = &siblings->items[siblings->order[i]];
        if (!has(other, SIGN(NORM) | SIGN(LAYERS)) &&
            (!is_flax_class(norm) || has(other, SIGN(CONVOLUTION))) &&
            has_word_of(other->module->label, norm->module->label))
            return other;
    }
    int64_t number = first_number(norm->module->label);
    const Sibling *partner = NULL;
    if (is_flax_class(norm) && number < INT32_MAX)
        number++;
    if (number == NONE)
        partner = nth_with(siblings,
                           SIGN(ATTENTION) | SIGN(QUERY) | SIGN(MLP) | SIGN(LAYERS) | SIGN(IN), 1);
    else if (has(norm, SIGN(BATCH)))
        partner = nth_with(siblings, SIGN(CONVOLUTION) | SIGN(STEM), number);
    return partner ? partner : nth_with(siblings, ~(Signs)0, number);
}

/* A batch norm follows, and so does a block's only norm. Others lead. */
static int side_of(const Sibling *norm, const Sibling *partner) {
    if (has(norm, SIGN(BATCH)) || !has(norm, SIGN(NORM)))
        return 1;
    if (first_number(norm->module->label) != NONE ||
        has(partner, SIGN(QUERY) | SIGN(LAYERS) | SIGN(IN)))
        return -1;
    return has(partner, SIGN(CONVOLUTION) | SIGN(DENSE) | SIGN(PROJECTION)) ? 1 : -1;
}

static void place_loose_norms(Siblings *siblings) {
    for (int i = 0; i < siblings->count; i++)
        siblings->items[siblings->order[i]].position = i;
    for (int i = 0; i < siblings->count; i++) {
        Sibling *norm = &siblings->items[i];
        if (norm->rank != RANK_OF_LOOSE_NORM)
            continue;
        const Sibling *partner = partner_of(siblings, norm);
        norm->position = partner ? partner->position : siblings->count;
        norm->side = partner ? side_of(norm, partner) : 0;
    }
    sort_indices(siblings->order, siblings->count, by_position, siblings->items);
}

/* The places of the module's children in forward order, for the caller to free. */
static int *arrange(const Model *model, int index, Setting setting) {
    const Module *module = model_module(model, index);
    Siblings siblings = {mem_array(Sibling, module->child_count),
                         mem_array(int, module->child_count), module->child_count, 0};
    for (int i = 0; i < siblings.count; i++) {
        const Module *child = model_module(model, module->children[i]);
        siblings.items[i] =
            (Sibling){child, role_of_child(model, setting.role, module->children[i]),
                      .signs = signs_of(child->label)};
        siblings.signs |= siblings.items[i].signs;
        siblings.order[i] = i;
    }
    if (are_stages(&siblings, setting))
        rank_stages(&siblings, setting);
    else
        rank_block(&siblings, setting, index == ROOT_MODULE ? 0 : signs_of(module->label));
    sort_indices(siblings.order, siblings.count, by_rank, siblings.items);
    if (siblings.count <= MOST_WITH_NORMS)
        place_loose_norms(&siblings);
    free(siblings.items);
    return siblings.order;
}

static uint64_t key_of(const Model *model, int index, Setting setting) {
    const Module *module = model_module(model, index);
    uint64_t key = setting.role.scope << 3 | setting.in_block << 2 | setting.norms_after << 1 |
                   setting.shrinks_first;
    if (index == ROOT_MODULE || !text_is_digit(module->label[0]))
        key = hash_int(key, (uintptr_t)module->label);
    for (int i = 0; i < module->child_count; i++) {
        const Module *child = model_module(model, module->children[i]);
        key = hash_int(key, (uintptr_t)child->label << 1 | !child->child_count);
    }
    return key | 1;
}

static void sort_few(Ordering *ordering, int index, Setting setting) {
    Module *module = model_edit_module(ordering->model, index);
    uint64_t key = key_of(ordering->model, index, setting);
    Remembered *known = &ordering->remembered[(key >> 1) % COUNT_OF(ordering->remembered)];
    if (known->key != key) {
        int *order = arrange(ordering->model, index, setting);
        *known = (Remembered){.key = key};
        for (int i = 0; i < module->child_count; i++)
            known->order[i] = (uint8_t)order[i];
        free(order);
    }
    int children[MOST_REMEMBERED];
    memcpy(children, module->children, module->child_count * sizeof *children);
    for (int i = 0; i < module->child_count; i++)
        module->children[i] = children[known->order[i]];
}

static void sort_many(Model *model, int index, Setting setting) {
    Module *module = model_edit_module(model, index);
    int *order = arrange(model, index, setting);
    for (int i = 0; i < module->child_count; i++)
        order[i] = module->children[order[i]];
    memcpy(module->children, order, module->child_count * sizeof *order);
    free(order);
}

/* timm's stages downsample as they begin, so the first does not. Others do as they end. */
static bool stages_shrink_first(const Model *model, const Module *list) {
    return list->child_count > 1 && !module_has_child(model, list->children[0], DOWNSAMPLING) &&
           module_has_child(model, list->children[list->child_count - 1], DOWNSAMPLING);
}

static void order_below(Ordering *ordering, int index, Setting setting) {
    const Model *model = ordering->model;
    const Module *module = model_module(model, index);
    if (module->child_count > 1 && !model_children_are_numbered(model, module)) {
        if (module->child_count <= MOST_REMEMBERED)
            sort_few(ordering, index, setting);
        else
            sort_many(ordering->model, index, setting);
    }
    bool shrinks_first = setting.role.scope == SCOPE_LAYERS && stages_shrink_first(model, module);
    for (int i = 0; i < module->child_count; i++) {
        const Module *child = model_module(model, module->children[i]);
        if (!child->child_count)
            continue;
        bool numbered = child->label_length && text_is_digit(child->label[child->label_length - 1]);
        Setting below = {role_of_child(model, setting.role, module->children[i]),
                         setting.in_block || numbered, setting.norms_after, setting.is_told,
                         shrinks_first};
        if (below.role.scope == SCOPE_LAYERS && !setting.is_told)
            below.norms_after = !module_has_child(model, index, FINAL_NORMS_OF_BART);
        order_below(ordering, module->children[i], below);
    }
}

/* These have the names of models whose norms come first. */
static bool tells_norms_after(const Meta *config) {
    static const char *const signs[][2] = {{"do_stable_layer_norm", "false"},
                                           {"do_layer_norm_before", "false"},
                                           {"prenorm", "false"},
                                           {"norm_first", "false"},
                                           {"model_type", "openai-gpt"}};
    for (int i = 0; config && i < COUNT_OF(signs); i++)
        if (text_equal(meta_text(config, signs[i][0]), signs[i][1]))
            return true;
    return false;
}

void order_modules(Model *model) {
    bool after = tells_norms_after(model_whole(model)->config);
    Ordering ordering = {.model = model};
    order_below(&ordering, ROOT_MODULE,
                (Setting){.role = ROLE_OF_ROOT, .norms_after = after, .is_told = after});
}

static bool leads_its_module(const char *label) {
    return text_equal(label, "weight") || text_equal(label, "kernel");
}

int order_compare_names(const char *label, const char *other) {
    int order = COMPARE(leads_its_module(other), leads_its_module(label));
    return order ? order : text_compare_naturally(label, other);
}

/* Stacked experts are tensors of one module. */
int order_compare_tensors(const char *label, const char *other) {
    int order = COMPARE(text_starts(label, "down_"), text_starts(other, "down_"));
    return order ? order : order_compare_names(label, other);
}
