#include "architecture/blueprint/blueprint.h"

#include "architecture/blueprint/stacks.h"
#include "base/text.h"

enum { MOST_DTYPES = 64, MOST_PARTS = 64 };

/* A language model stands for its towers, and a decoder for its pair. */
static int standing(const BlueprintStack *stack) {
    bool is_described = stack->settings->section;
    bool is_of_pair = setting_bool(stack->settings, SETTING_IS_PAIR, false);
    if (stack->form == FORM_DECODER && (stack->vocabulary != NONE || is_of_pair))
        return is_described ? 4 : 3;
    if (stack->vocabulary != NONE && stack->modality != MODALITY_IMAGE)
        return is_described ? 2 : 1;
    return 0;
}

/* The attention of a U-Net or of an autoencoder is only a small part of it. */
static bool tells_of_whole(const Blueprint *blueprint, const BlueprintStack *main) {
    const Meta *depths = setting_raw(main->settings, "depths");
    if (depths && depths->count > 1) /* its stages were taken for layers */
        return false;
    if (main->place == NONE || (main->settings->type && !main->is_stage) ||
        main->vocabulary != NONE)
        return main->layer_count || main->width != NONE;
    for (int i = 0; main->is_stage && i < main->layer_count; i++)
        if (main->layers[i].mlp_width == NONE)
            return false;
    int64_t elements = 0;
    for (int i = 0; i < blueprint->stacks.count; i++)
        elements += stack_elements(blueprint, &blueprint->stacks.items[i]);
    const Module *root = model_module(blueprint->layout->model, blueprint->layout->root);
    return main->width != NONE && elements > blueprint_params_of(root->totals) / 2;
}

/* What Funnel and MAE call a decoder only restores the length of their encoder's states. */
static bool continues_encoder(const Blueprint *blueprint, const BlueprintStack *stack) {
    if (stack->form != FORM_DECODER || !stack->layer_count || stack->layers[0].has_cross)
        return false;
    for (int i = 0; i < blueprint->stacks.count; i++) {
        const BlueprintStack *other = &blueprint->stacks.items[i];
        if (other->form == FORM_ENCODER && other->modality == stack->modality &&
            stack_elements(blueprint, other) > stack_elements(blueprint, stack))
            return true;
    }
    return false;
}

static const BlueprintStack *choose_main(const Blueprint *blueprint) {
    const BlueprintStack *best = NULL;
    for (int i = 0; i < blueprint->stacks.count; i++) {
        const BlueprintStack *stack = &blueprint->stacks.items[i];
        if (continues_encoder(blueprint, stack))
            continue;
        int order = best ? COMPARE(standing(stack), standing(best)) : 1;
        if (!order)
            order = COMPARE(stack_elements(blueprint, stack), stack_elements(blueprint, best));
        if (order > 0)
            best = stack;
    }
    return best && tells_of_whole(blueprint, best) ? best : NULL;
}

/* MobileViT has transformers inside its stages, which are then taken for layers. */
static bool lists_convnets_stages(const Blueprint *blueprint) {
    const Convnet *net = blueprint->convnet;
    const BlueprintStack *main = blueprint->main;
    if (!net || !net->is_one_series || !main || main->is_stage || main->module == NONE)
        return false;
    int first = net->stages.items[0].module;
    return first != main->module && model_contains(blueprint->layout->model, main->module, first);
}

static Form find_form(const Blueprint *blueprint) {
    const BlueprintStack *main = blueprint->main;
    if (!main || main->form != FORM_DECODER)
        return main ? main->form : FORM_UNKNOWN;
    bool has_encoder = main->place == NONE;
    for (int i = 0; i < blueprint->stacks.count; i++)
        has_encoder |= blueprint->stacks.items[i].form == FORM_ENCODER;
    return has_encoder && main->layer_count && main->layers[0].has_cross ? FORM_PAIR : FORM_DECODER;
}

int64_t blueprint_params_of(const Totals *totals) {
    int64_t params = totals->by_kind[KIND_PARAMETER];
    bool has_others = totals->elements - params > totals->elements / 100;
    return params && has_others ? params : totals->elements;
}

/* Such as the average of the weights, which a training checkpoint keeps beside them. */
static bool is_copy(const Blueprint *blueprint, const BlueprintStack *stack) {
    const BlueprintStack *main = blueprint->main;
    return stack != main && stack->scope == main->scope && stack->vocabulary != NONE &&
           stack->vocabulary == main->vocabulary &&
           stack_elements(blueprint, stack) == stack_elements(blueprint, main);
}

static int64_t count_active(const Blueprint *blueprint, const Totals *totals) {
    if (!blueprint->main || totals->undecoded || totals->unshaped)
        return NONE;
    int64_t active = blueprint->params;
    for (int i = 0; i < blueprint->stacks.count; i++) {
        const BlueprintStack *stack = &blueprint->stacks.items[i];
        bool is_helper = stack->form == FORM_UNKNOWN && blueprint->main->form == FORM_DECODER;
        bool predicts_further = is_helper && stack->experts != NONE &&
                                stack->experts == blueprint->main->experts &&
                                stack->layer_count == 1;
        if (predicts_further)
            active -= stack_elements(blueprint, stack);
        else if (stack->idle_params == NONE || is_copy(blueprint, stack))
            return NONE;
        else
            active -= stack->idle_params;
    }
    return active > 0 ? active : NONE;
}

static const DType *find_dtype(const Model *model, const Module *root) {
    struct {
        const DType *dtype;
        int64_t elements;
    } shares[MOST_DTYPES] = {0};
    int most = 0;
    for (int at = root->first; at < root->end; at++) {
        const Tensor *tensor = model_tensor(model, model->order[at]);
        const Array *form = tensor_form(tensor);
        if (tensor->piece_of != NONE || tensor->tied_to != NONE || !form->dtype)
            continue;
        int i = 0;
        /* Each packed tensor of a live process has a type of its own. */
        while (i < MOST_DTYPES - 1 && shares[i].dtype && shares[i].dtype != form->dtype &&
               !text_equal(shares[i].dtype->name, form->dtype->name))
            i++;
        shares[i].dtype = form->dtype;
        shares[i].elements = capped_add(shares[i].elements, form->count);
        if (shares[i].elements > shares[most].elements)
            most = i;
    }
    return shares[most].dtype;
}

bool blueprint_computes_in(const DType *dtype) {
    return dtype == DTYPE(F16) || dtype == DTYPE(BF16) || dtype == DTYPE(F32) ||
           dtype == DTYPE(F64);
}

/* What is not quantized has the type that the model computes in, except in GGUF. */
static const DType *find_cache_dtype(const Blueprint *blueprint, const Settings *whole) {
    static const struct {
        const char *name;
        DTypeId id;
    } names[] = {{"bfloat16", DTYPE_BF16}, {"float16", DTYPE_F16}, {"float32", DTYPE_F32}};
    if (blueprint_computes_in(blueprint->dtype))
        return blueprint->dtype;
    if (whole->prefix || !blueprint->main)
        return DTYPE(F16);
    const Layout *layout = blueprint->layout;
    int embedding = layout_outside(layout, blueprint->main->place, SLOT_TOKEN_EMBEDDING).weight;
    if (embedding != NONE &&
        blueprint_computes_in(tensor_form(model_tensor(layout->model, embedding))->dtype))
        return tensor_form(model_tensor(layout->model, embedding))->dtype;
    for (int i = 0; i < COUNT_OF(names); i++)
        if (text_equal(setting_text(blueprint->main->settings, SETTING_DTYPE), names[i].name))
            return &plain_dtypes[names[i].id];
    return DTYPE(F16);
}

Blueprint *blueprint_new(const Model *model, const ModelPart *part) {
    Blueprint *blueprint = mem_new(Blueprint);
    blueprint->part = part;
    blueprint->layout = layout_new(model, part);
    const Settings *whole = settings_new(&blueprint->arena, part, SETTINGS_OF_WHOLE);
    blueprint->family = whole->type;
    stacks_add(blueprint, part, whole);
    blueprint->main = choose_main(blueprint);
    bool reads_tokens = blueprint->main && blueprint->main->vocabulary != NONE;
    if (blueprint->layout->root != NONE && !reads_tokens && !may_lack_tensors(model))
        blueprint->convnet = convnet_new(model, part, blueprint->layout->root);
    if (lists_convnets_stages(blueprint))
        blueprint->main = NULL;
    blueprint->form = find_form(blueprint);
    blueprint->active_params = NONE;
    if (blueprint->layout->root != NONE) {
        const Module *root = model_module(model, blueprint->layout->root);
        blueprint->params = blueprint_params_of(root->totals);
        blueprint->active_params = count_active(blueprint, root->totals);
        blueprint->dtype = root->totals->undecoded ? NULL : find_dtype(model, root);
    }
    blueprint->cache_dtype = find_cache_dtype(blueprint, whole);
    return blueprint;
}

void blueprint_free(Blueprint *blueprint) {
    if (!blueprint)
        return;
    convnet_free(blueprint->convnet);
    layout_free(blueprint->layout);
    vec_free(&blueprint->stacks);
    vec_free(&blueprint->mismatches);
    arena_free(&blueprint->arena);
    free(blueprint);
}

bool blueprint_is_base(const Blueprint *blueprint, const BlueprintStack *stack) {
    const Layout *layout = blueprint->layout;
    return stack->module != NONE && !stack->settings->prefix &&
           model_module(layout->model, stack->module)->parent == layout->root;
}

int blueprint_tied_embedding(const Blueprint *blueprint) {
    const BlueprintStack *main = blueprint->main;
    const Layout *layout = blueprint->layout;
    if (!main || main->place == NONE || main->form != FORM_DECODER || main->is_partial ||
        !setting_bool(main->settings, SETTING_TIED_HEAD, main->settings->prefix != NULL))
        return NONE;
    if (layout_outside(layout, main->place, SLOT_HEAD).weight != NONE ||
        layout_outside(layout, main->place, SLOT_CLASSIFIER).weight != NONE)
        return NONE;
    return layout_outside(layout, main->place, SLOT_TOKEN_EMBEDDING).weight;
}

const ModelPart *blueprint_main_part(const Model *model) {
    const ModelPart *best = model_whole(model);
    int64_t most = NONE;
    for (int i = 0; i < model->parts.count; i++) {
        const ModelPart *part = model->parts.items[i];
        int root = part->format ? model_find_module(model, part->prefix) : NONE;
        int64_t elements = root == NONE ? NONE : model_module(model, root)->totals->elements;
        if (elements > most) {
            best = part;
            most = elements;
        }
    }
    return best;
}

Blueprints blueprints_new(const Model *model) {
    Blueprints blueprints = {0};
    const ModelPart *main = blueprint_main_part(model);
    vec_push(&blueprints, blueprint_new(model, main));
    for (int i = 0; i < model->parts.count && blueprints.count < MOST_PARTS; i++)
        if (model->parts.items[i] != main && model->parts.items[i]->format)
            vec_push(&blueprints, blueprint_new(model, model->parts.items[i]));
    return blueprints;
}

void blueprints_free(Blueprints *blueprints) {
    for (int i = 0; i < blueprints->count; i++)
        blueprint_free(blueprints->items[i]);
    vec_free(blueprints);
}
