#include "architecture/names/layout.h"
#include "base/indices.h"

typedef struct {
    Slot slot;
    int stack; /* whose home it is in, for one outside the layers */
    Weights weights;
} Finding;

typedef VEC(Finding) FindingVec;

struct Findings {
    FindingVec in_layers; /* each layer has a range of them */
    FindingVec outside;   /* by stack and slot, once the walk is over */
    VEC(Stack) stacks;
};

typedef VEC(Layer) LayerVec;

/* The layer that the walk is in. */
typedef struct {
    Layer layer;
    FindingVec found;
} OpenLayer;

static const Weights no_weights = {NONE, NONE, NONE};

/* Of two modules with one slot, the nearer to the layer has it, or else the first. */
static Weights *claim(const Model *model, FindingVec *found, Slot slot, int module, bool in_layer) {
    for (int i = found->count - 1; i >= 0; i--) {
        Weights *held = &found->items[i].weights;
        if (!in_layer && held->module != module)
            break;
        if (found->items[i].slot != slot)
            continue;
        if (model_module(model, module)->depth < model_module(model, held->module)->depth)
            *held = (Weights){module, NONE, NONE};
        return held->module == module ? held : NULL;
    }
    vec_push(found, {slot, NONE, {module, NONE, NONE}});
    return &vec_last(found)->weights;
}

static void note_tensor(Layout *layout, Role role, int index, OpenLayer *open) {
    const Model *model = layout->model;
    const Tensor *tensor = model_tensor(model, index);
    bool is_state = tensor->kind == KIND_ARRAY && /* under a weight's name */
                    (tensor->kind_guessed || model_totals(model)->by_kind[KIND_PARAMETER]);
    if (tensor->piece_of != NONE || is_state)
        return;
    Slot slot = role_of_own_tensor(model, role, tensor).slot;
    if (!slot || slot >= SLOT_ADAPTER || slot_is_in_layer(slot) != (open != NULL))
        return;
    bool stands_alone = slot != role.slot;
    bool is_bias = leaf_is_bias(model, tensor) || (stands_alone && slot != SLOT_RELATIVE_BIAS &&
                                                   text_ends(tensor->label, "_bias"));
    const Module *module = model_module(model, tensor->module);
    bool is_only = module->own - module->first == 1 && tensor->kind == KIND_PARAMETER;
    if (!is_bias && !stands_alone && !is_only && !leaf_is_weight(model, tensor))
        return;
    FindingVec *found = open ? &open->found : &layout->findings->outside;
    Weights *weights = claim(model, found, slot, tensor->module, open != NULL);
    if (!weights)
        return;
    if (is_bias && slot != SLOT_ROUTER_BIAS && slot != SLOT_HEAD_BIAS)
        weights->bias = index;
    else if (weights->weight == NONE)
        weights->weight = index;
}

static void walk(Layout *layout, int index, Role role, OpenLayer *open);

static int count_stacked_experts(const Model *model, const FindingVec *found) {
    for (int i = 0; i < found->count; i++) {
        const Finding *finding = &found->items[i];
        if (!slot_is_of_experts(finding->slot) || finding->weights.weight == NONE)
            continue;
        const Array *form = tensor_form(model_tensor(model, finding->weights.weight));
        if (form->rank >= 3)
            return (int)MIN(form->shape[0], INT32_MAX);
    }
    return 0;
}

static Layer read_layer(Layout *layout, int module, Role role) {
    OpenLayer open = {.layer = {.module = module, .number = role.layer, .expert_list = NONE}};
    walk(layout, module, role, &open);
    if (open.layer.expert_list == NONE && !leaf_scan(layout->model, module).count)
        open.layer.expert_count = count_stacked_experts(layout->model, &open.found);
    FindingVec *all = &layout->findings->in_layers;
    open.layer.first = all->count;
    for (int i = 0; i < open.found.count; i++)
        vec_push(all, open.found.items[i]);
    open.layer.end = all->count;
    vec_free(&open.found);
    return open.layer;
}

static bool any_has_block(const Layout *layout, const LayerVec *layers) {
    for (int i = 0; i < layers->count; i++)
        for (int at = layers->items[i].first; at < layers->items[i].end; at++)
            if (!text_equal(slot_role_name(layout->findings->in_layers.items[at].slot), "norm"))
                return true;
    return false;
}

/* Layers that are scanned in different ways cannot be counted. */
static void add_stack(Layout *layout, int list, LayerVec *layers) {
    bool is_stack = layers->count && any_has_block(layout, layers);
    LayerScan scanned =
        is_stack ? leaf_scan(layout->model, layers->items[0].module) : (LayerScan){0};
    for (int i = 1; scanned.count && i < layers->count; i++) {
        LayerScan other = leaf_scan(layout->model, layers->items[i].module);
        if (other.count != scanned.count || other.axis != scanned.axis)
            is_stack = false;
    }
    if (is_stack)
        vec_push(&layout->findings->stacks, {.list = list,
                                             .layer_count = layers->count,
                                             .layers = layers->items,
                                             .scanned = scanned});
    else
        vec_free(layers);
}

/* A list that has the parts of one layer inside it, and no numbers. */
static bool is_scanned_list(const Model *model, int index, Role role) {
    const Module *module = model_module(model, index);
    if (role.scope != SCOPE_LAYERS || !leaf_scan(model, index).count)
        return false;
    for (int i = 0; i < module->child_count; i++)
        if (role_of_child(model, role, module->children[i]).begins_layer)
            return false;
    return true;
}

static void walk(Layout *layout, int index, Role role, OpenLayer *open) {
    const Model *model = layout->model;
    const Module *module = model_module(model, index);
    if (role.slot || role.scope != SCOPE_UNKNOWN)
        for (int at = module->first; at < module->own; at++)
            note_tensor(layout, role, model->order[at], open);
    LayerVec layers = {0};
    for (int i = 0; i < module->child_count; i++) {
        int child = module->children[i];
        if (!model_module(model, child)->totals->tensors)
            continue;
        Role below = role_of_child(model, role, child);
        if (!open && is_scanned_list(model, child, below)) {
            LayerVec one = {0};
            vec_push(&one,
                     read_layer(layout, child, (Role){SLOT_NONE, SCOPE_LAYER, 0, NONE, true}));
            add_stack(layout, child, &one);
            continue;
        }
        if (below.begins_layer) {
            vec_push(&layers, read_layer(layout, child, below));
            continue;
        }
        walk(layout, child, below, open);
        if (open && below.expert != role.expert) { /* the first stands for all */
            open->layer.expert_list = index;
            open->layer.expert_count = module->child_count - i;
            break;
        }
    }
    add_stack(layout, index, &layers);
}

/* Gives each stack its home, and each finding outside the layers its stack. */
static void find_homes(Layout *layout) {
    const Model *model = layout->model;
    enum { SEVERAL = -1 };
    int *holds = mem_array(int, model_module_count(model)); /* 1 + the one stack inside, or 0 */
    for (int i = 0; i < layout->stack_count; i++)
        for (int at = layout->stacks[i].list;; at = model_module(model, at)->parent) {
            holds[at] = holds[at] ? SEVERAL : i + 1;
            if (at == layout->root)
                break;
        }
    for (int i = 0; i < layout->stack_count; i++) {
        int home = layout->stacks[i].list;
        while (home != layout->root && holds[model_module(model, home)->parent] != SEVERAL)
            home = model_module(model, home)->parent;
        layout->stacks[i].home = home;
    }
    FindingVec *outside = &layout->findings->outside;
    for (int i = 0; i < outside->count; i++) {
        int at = outside->items[i].weights.module;
        while (at != layout->root && !holds[at])
            at = model_module(model, at)->parent;
        outside->items[i].stack = holds[at] > 0 ? holds[at] - 1 : NONE;
    }
    free(holds);
}

static int compare_places(const Finding *a, const Finding *b) {
    return a->stack != b->stack ? COMPARE(a->stack, b->stack) : COMPARE(a->slot, b->slot);
}

/* Of several in one place, the nearest to the top comes first. */
static int by_place(int a, int b, void *context) {
    const Layout *layout = context;
    const Finding *all = layout->findings->outside.items;
    int order = compare_places(&all[a], &all[b]);
    return order ? order
                 : COMPARE(model_module(layout->model, all[a].weights.module)->depth,
                           model_module(layout->model, all[b].weights.module)->depth);
}

static Modality modality_by_input(const Layout *layout, int stack) {
    /* LayoutLMv3 and ViLT read patches among their tokens. */
    if (layout_at_home(layout, stack, SLOT_TOKEN_EMBEDDING).weight != NONE)
        return MODALITY_TEXT;
    if (layout_at_home(layout, stack, SLOT_PATCH_EMBEDDING).weight != NONE)
        return MODALITY_IMAGE;
    int stem = layout_at_home(layout, stack, SLOT_STEM_1).weight;
    if (stem != NONE)
        return tensor_form(model_tensor(layout->model, stem))->rank == 3 ? MODALITY_AUDIO
                                                                         : MODALITY_IMAGE;
    if (layout_outside(layout, stack, SLOT_TOKEN_EMBEDDING).weight != NONE)
        return MODALITY_TEXT;
    return MODALITY_UNKNOWN;
}

/* The nearest name that says something counts. */
static void describe_stack(Layout *layout, int index) {
    Stack *stack = &layout->stacks[index];
    for (int at = stack->list; at != ROOT_MODULE; at = model_module(layout->model, at)->parent) {
        const char *label = model_module(layout->model, at)->label;
        if (!stack->kind)
            stack->kind = label_stack_kind(label);
        if (!stack->modality)
            stack->modality = label_modality(label);
    }
    if (!stack->modality)
        stack->modality = modality_by_input(layout, index);
}

Layout *layout_new(const Model *model, const ModelPart *part) {
    Layout *layout = mem_new(Layout);
    layout->model = model;
    layout->root = model_find_module(model, part->prefix);
    layout->findings = mem_new(struct Findings);
    if (layout->root == NONE)
        return layout;
    walk(layout, layout->root, ROLE_OF_ROOT, NULL);
    layout->stacks = layout->findings->stacks.items;
    layout->stack_count = layout->findings->stacks.count;
    find_homes(layout);
    FindingVec *outside = &layout->findings->outside;
    sort_items(outside->items, outside->count, sizeof(Finding), by_place, layout);
    for (int i = 0; i < layout->stack_count; i++)
        describe_stack(layout, i);
    return layout;
}

void layout_free(Layout *layout) {
    if (!layout)
        return;
    for (int i = 0; i < layout->stack_count; i++)
        free(layout->stacks[i].layers);
    vec_free(&layout->findings->stacks);
    vec_free(&layout->findings->in_layers);
    vec_free(&layout->findings->outside);
    free(layout->findings);
    free(layout);
}

Weights layout_in_layer(const Layout *layout, int stack, int layer, Slot slot) {
    const Layer *own = &layout->stacks[stack].layers[layer];
    for (int at = own->first; at < own->end; at++)
        if (layout->findings->in_layers.items[at].slot == slot)
            return layout->findings->in_layers.items[at].weights;
    return no_weights;
}

/* The module that is to `expert` what `module` is to the first in `list`. */
static int mirror_module(const Model *model, int module, int list, int expert) {
    const Module *own = model_module(model, module);
    if (module == ROOT_MODULE)
        return NONE;
    if (own->parent == list)
        return expert;
    int parent = mirror_module(model, own->parent, list, expert);
    return parent == NONE ? NONE : model_find_child(model, parent, own->label, own->label_length);
}

static int mirror_tensor(const Model *model, int tensor, const Module *module) {
    for (int at = module->first; tensor != NONE && at < module->own; at++) {
        const Tensor *other = model_tensor(model, model->order[at]);
        if (other->piece_of == NONE && text_equal(other->label, model_tensor(model, tensor)->label))
            return model->order[at];
    }
    return NONE;
}

Weights layout_in_expert(const Layout *layout, int stack, int layer, int expert, Slot slot) {
    const Model *model = layout->model;
    const Layer *own = &layout->stacks[stack].layers[layer];
    Weights first = layout_in_layer(layout, stack, layer, slot);
    if (own->expert_list == NONE || first.module == NONE || expert >= own->expert_count)
        return no_weights;
    const Module *list = model_module(model, own->expert_list);
    int member = list->children[list->child_count - own->expert_count + expert];
    int module = mirror_module(model, first.module, own->expert_list, member);
    if (module == NONE)
        return no_weights;
    return (Weights){module, mirror_tensor(model, first.weight, model_module(model, module)),
                     mirror_tensor(model, first.bias, model_module(model, module))};
}

Weights layout_at_home(const Layout *layout, int stack, Slot slot) {
    const FindingVec *outside = &layout->findings->outside;
    int low = 0;
    int high = outside->count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (compare_places(&outside->items[middle], &(Finding){.slot = slot, .stack = stack}) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    bool found = low < outside->count && outside->items[low].slot == slot &&
                 outside->items[low].stack == stack;
    return found ? outside->items[low].weights : no_weights;
}

Weights layout_outside(const Layout *layout, int stack, Slot slot) {
    Weights found = layout_at_home(layout, stack, slot);
    if (found.module == NONE && stack != NONE)
        return layout_at_home(layout, NONE, slot);
    for (int other = 0; found.module == NONE && other < layout->stack_count; other++)
        found = layout_at_home(layout, other, slot);
    return found;
}
