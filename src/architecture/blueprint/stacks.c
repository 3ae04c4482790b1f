#include "architecture/blueprint/stacks.h"

#include "architecture/blueprint/layers.h"
#include "architecture/blueprint/mismatches.h"
#include "base/text.h"

enum { MOST_STACKS = 256 };

static const Settings no_settings;

static int64_t positive(const Settings *settings, Setting setting) {
    int64_t size = setting_int(settings, setting, NONE);
    return size > 0 && size <= INT32_MAX ? size : NONE;
}

static const Stack *found_of(const Blueprint *blueprint, const BlueprintStack *stack) {
    return stack->place == NONE ? NULL : &blueprint->layout->stacks[stack->place];
}

int64_t stack_elements(const Blueprint *blueprint, const BlueprintStack *stack) {
    const Model *model = blueprint->layout->model;
    return stack->module == NONE ? 0 : model_module(model, stack->module)->totals->elements;
}

static int outside(const Blueprint *blueprint, const BlueprintStack *stack, Slot slot) {
    return layout_outside(blueprint->layout, stack->place, slot).weight;
}

static bool is_of_text(const BlueprintStack *stack) {
    return !modality_is_media(stack->modality);
}

static bool crosses(const Layout *layout, int stack) {
    return shapes_of_layer(layout, stack, 0).has_cross;
}

static bool is_causal_class(const Settings *settings) {
    return settings->class_name && text_ends(settings->class_name, "ForCausalLM");
}

/* GIT calls its language model "encoder". */
static bool is_misnamed(const Layout *layout, const Settings *whole) {
    for (int i = 0; i < layout->stack_count; i++)
        if (layout->stacks[i].kind == STACK_DECODER)
            return false;
    return is_causal_class(whole);
}

static SettingsScope scope_of(const Layout *layout, const Settings *whole, int place) {
    const Stack *found = &layout->stacks[place];
    if (found->kind == STACK_DECODER || crosses(layout, place))
        return SETTINGS_OF_DECODER;
    if (found->modality == MODALITY_IMAGE)
        return SETTINGS_OF_VISION;
    if (found->modality == MODALITY_AUDIO)
        return SETTINGS_OF_AUDIO;
    bool is_encoder = found->kind == STACK_ENCODER &&
                      !(found->modality == MODALITY_TEXT && is_misnamed(layout, whole));
    return is_encoder ? SETTINGS_OF_ENCODER : SETTINGS_OF_DECODER;
}

/* What the class that the model was saved from says. */
static Form form_by_class(const Settings *settings) {
    static const struct {
        const char *end;
        Form form;
    } classes[] = {{"ForCausalLM", FORM_DECODER},
                   {"LMHeadModel", FORM_DECODER},
                   {"ForConditionalGeneration", FORM_DECODER},
                   {"ForMaskedLM", FORM_ENCODER}};
    const char *name = settings->class_name;
    for (int i = 0; name && i < COUNT_OF(classes); i++)
        if (text_ends(name, classes[i].end))
            return classes[i].form;
    return FORM_UNKNOWN;
}

static Form form_by_settings(const Settings *settings, StackKind kind) {
    bool is_gguf = settings->prefix;
    /* Inside a larger model, as in PaliGemma, that is said of the prompt only. */
    bool sees_ahead = !settings->is_own && setting_bool(settings, SETTING_IS_BIDIRECTIONAL, false);
    if (sees_ahead || (is_gguf && !setting_bool(settings, SETTING_IS_CAUSAL, true)))
        return FORM_ENCODER;
    Form usual = settings->row ? settings->row->form : FORM_UNKNOWN;
    if (usual == FORM_DECODER)
        return usual;
    if (usual == FORM_PAIR || setting_bool(settings, SETTING_IS_PAIR, false))
        return kind == STACK_ENCODER ? FORM_ENCODER : FORM_DECODER;
    if (setting_bool(settings, SETTING_IS_CAUSAL, false))
        return FORM_DECODER;
    if (usual == FORM_ENCODER)
        return usual;
    if (kind == STACK_ENCODER && settings->type && !setting_find(settings, SETTING_KV_HEADS) &&
        !is_causal_class(settings))
        return FORM_ENCODER;
    Form form = form_by_class(settings);
    bool caches = setting_find(settings, SETTING_KV_HEADS) && setting_raw(settings, "use_cache");
    bool is_run_by_llama_cpp = is_gguf && setting_find(settings, SETTING_CONTEXT);
    return !form && (caches || is_run_by_llama_cpp) ? FORM_DECODER : form;
}

/* "encoder" alone proves little: Megatron and ChatGLM call their decoders so. */
static Form find_form(const Blueprint *blueprint, const BlueprintStack *stack) {
    const Stack *found = found_of(blueprint, stack);
    StackKind kind = found ? found->kind : STACK_UNNAMED;
    if (stack->scope == SETTINGS_OF_VISION || stack->scope == SETTINGS_OF_AUDIO)
        return FORM_ENCODER;
    if (found && crosses(blueprint->layout, stack->place) && stack->settings->type)
        kind = STACK_DECODER;
    Form form = form_by_settings(stack->settings, kind);
    if (form || kind == STACK_UNNAMED)
        return form;
    if (kind == STACK_DECODER)
        return FORM_DECODER;
    bool is_alone = blueprint->layout->stack_count == 1;
    bool has_types = outside(blueprint, stack, SLOT_TYPE_EMBEDDING) != NONE;
    return is_alone && !has_types ? FORM_UNKNOWN : FORM_ENCODER;
}

bool may_lack_tensors(const Model *model) {
    if (model->problems.count)
        return true;
    if (model->files.count != 1)
        return false;
    const char *name = text_after_last(model->files.items[0].path, '/');
    const char *of = strstr(name, "-of-");
    return of && strtol(of + strlen("-of-"), NULL, 10) > 1;
}

static int stated_layers(const Settings *settings) {
    int64_t count = positive(settings, SETTING_LAYERS);
    const Meta *types = setting_find(settings, SETTING_LAYER_TYPES);
    if (count == NONE && types && types->kind == META_LIST)
        count = types->count;
    if (count != NONE && settings->prefix)
        count -= MAX(positive(settings, SETTING_EXTRA_LAYERS), 0);
    return count > 0 && count <= MOST_LAYERS ? (int)count : 0;
}

/* What was trained alone, or is one stage of a pipeline, lacks an end. */
static bool is_partial(const Blueprint *blueprint, const BlueprintStack *stack) {
    const Model *model = blueprint->layout->model;
    const Stack *found = found_of(blueprint, stack);
    if (!found || may_lack_tensors(model))
        return true;
    int stated = stated_layers(stack->settings);
    if (!stated)
        return found->layer_count && found->layers[0].number > 1;
    bool lacks_start = is_of_text(stack) && outside(blueprint, stack, SLOT_TOKEN_EMBEDDING) == NONE;
    bool lacks_end = stack->form == FORM_DECODER && !crosses(blueprint->layout, stack->place) &&
                     outside(blueprint, stack, SLOT_FINAL_NORM) == NONE &&
                     outside(blueprint, stack, SLOT_HEAD) == NONE;
    return found->layer_count < stated && !found->scanned.count && (lacks_start || lacks_end);
}

/* A layer that predicts a further token has an embedding and norms besides a layer's own. */
static int count_extra(const Blueprint *blueprint, const BlueprintStack *stack, int stated) {
    const Stack *found = found_of(blueprint, stack);
    int64_t most = positive(stack->settings, SETTING_EXTRA_LAYERS);
    int extra = 0;
    while (extra < found->layer_count &&
           found->layers[found->layer_count - extra - 1].number >= stated)
        extra++;
    if (!stated || !extra || extra > most)
        return 0;
    int first = found->layer_count - extra;
    if (!first || stack->settings->prefix)
        return extra;
    const Model *model = blueprint->layout->model;
    bool is_larger = model_module(model, found->layers[first].module)->child_count >
                     model_module(model, found->layers[first - 1].module)->child_count;
    return is_larger || stack->is_partial ? extra : 0;
}

/* Sets the count of layers, and returns the shapes of each. */
static LayerShapes *measure_layers(Blueprint *blueprint, BlueprintStack *stack) {
    const Stack *found = found_of(blueprint, stack);
    int stated = stated_layers(stack->settings);
    stack->extra_layers = found ? count_extra(blueprint, stack, stated) : 0;
    int seen = found ? found->layer_count - stack->extra_layers : 0;
    bool repeats = seen && stated && setting_raw(stack->settings, "num_hidden_groups");
    stack->layer_count = seen <= MOST_LAYERS ? seen : 0;
    if (stack->is_partial || repeats)
        stack->layer_count = stated;
    if (seen && found->scanned.count) {
        int64_t all = (int64_t)seen * found->scanned.count;
        stack->layer_count = all <= MOST_LAYERS ? (int)all : 0;
        repeats = true;
    }
    LayerShapes *shapes = mem_array(LayerShapes, stack->layer_count + 1);
    for (int i = 0; i < stack->layer_count; i++) {
        shapes[i].module = NONE;
        if (repeats)
            shapes[i] = shapes_of_layer(blueprint->layout, stack->place, i % seen);
    }
    for (int i = 0; i < seen && !repeats; i++) {
        int number = stack->is_partial ? found->layers[i].number : i;
        if (number >= 0 && number < stack->layer_count)
            shapes[number] = shapes_of_layer(blueprint->layout, stack->place, i);
    }
    /* A shard may end in the middle of a layer's experts. */
    for (int i = 0; stack->is_partial && i < stack->layer_count; i++)
        if (shapes[i].experts || shapes[i].has_router)
            shapes[i].experts = MAX(positive(stack->settings, SETTING_EXPERTS), shapes[i].experts);
    return shapes;
}

/* MobileBERT narrows the states inside each layer. */
static bool has_bottleneck(const Blueprint *blueprint, const BlueprintStack *stack, int64_t inner) {
    int64_t stated = positive(stack->settings, SETTING_WIDTH);
    int norm = outside(blueprint, stack, SLOT_EMBEDDING_NORM);
    return stated > inner && shapes_axis(blueprint->layout, norm, 1, 0) == stated;
}

static int64_t find_width(const Blueprint *blueprint, const BlueprintStack *stack) {
    const Stack *found = found_of(blueprint, stack);
    int64_t stated = positive(stack->settings, SETTING_WIDTH);
    for (int i = 0; found && i < MIN(found->layer_count, MOST_LAYERS); i++) {
        int64_t width = shapes_of_layer(blueprint->layout, stack->place, i).width;
        if (width)
            return has_bottleneck(blueprint, stack, width) ? stated : width;
    }
    return stated;
}

static int64_t find_vocabulary(const Blueprint *blueprint, const BlueprintStack *stack) {
    const Layout *layout = blueprint->layout;
    int64_t rows = shapes_axis(layout, outside(blueprint, stack, SLOT_TOKEN_EMBEDDING), 2, 0);
    if (is_of_text(stack) && rows)
        return rows;
    /* That of a tower is its head's, as under CTC. */
    if (!is_of_text(stack) && layout->stack_count > 1)
        return NONE;
    rows = shapes_axis(layout, outside(blueprint, stack, SLOT_HEAD), 2, 0);
    if (rows)
        return rows;
    const Meta *tokens = meta_find(stack->settings->section, "tokenizer.ggml.tokens");
    int64_t stated = is_of_text(stack) ? positive(stack->settings, SETTING_VOCABULARY) : NONE;
    return stated == NONE && tokens && tokens->count ? tokens->count : stated;
}

static int64_t find_context(const Blueprint *blueprint, const BlueprintStack *stack) {
    bool has_tokens = stack->vocabulary != NONE || stack->modality == MODALITY_AUDIO;
    if (stack->modality == MODALITY_IMAGE || !has_tokens)
        return NONE;
    if (stack->settings->section || stack->place == NONE || !is_of_text(stack))
        return positive(stack->settings, SETTING_CONTEXT);
    int table = layout_at_home(blueprint->layout, stack->place, SLOT_POSITION_EMBEDDING).weight;
    int64_t rows = shapes_axis(blueprint->layout, table, 2, 0);
    /* BART, OPT and RoBERTa keep two rows before the first position. */
    return rows && rows % 8 != 2 ? rows : NONE;
}

static void sum_up(BlueprintStack *stack, const LayerShapes *shapes) {
    stack->heads = stack->kv_heads = stack->key_size = stack->value_size = NONE;
    stack->experts = stack->active_experts = NONE;
    for (int i = stack->layer_count - 1; i >= 0; i--) {
        const BlueprintLayer *layer = &stack->layers[i];
        if (layer->heads != NONE) {
            stack->heads = layer->heads;
            stack->kv_heads = layer->kv_heads;
            stack->key_size = layer->key_size;
            stack->value_size = layer->value_size;
        }
        if (layer->experts) {
            stack->experts = layer->experts;
            stack->active_experts = layer->active_experts;
        }
    }
    /* Experts that are kept in a way that is not known here. */
    bool may_have_experts = false;
    for (int i = 0; i < stack->layer_count; i++)
        may_have_experts |= shapes[i].has_router || !shapes[i].mlp_width;
    if (stack->experts == NONE && may_have_experts &&
        positive(stack->settings, SETTING_EXPERTS) > 1) {
        stack->experts = positive(stack->settings, SETTING_EXPERTS);
        stack->active_experts = positive(stack->settings, SETTING_ACTIVE_EXPERTS);
    }
}

/* NONE if it is not known. */
static int64_t count_idle(const Blueprint *blueprint, const BlueprintStack *stack,
                          const LayerShapes *shapes) {
    int64_t idle = 0;
    bool has_experts = false;
    for (int i = 0; i < stack->layer_count; i++) {
        const BlueprintLayer *layer = &stack->layers[i];
        if (layer->active_experts == NONE || (shapes[i].has_router && !layer->experts))
            return NONE;
        if (!layer->experts)
            continue;
        has_experts = true;
        idle +=
            shapes[i].expert_elements / layer->experts * (layer->experts - layer->active_experts);
    }
    if (stack->is_partial || (stack->experts != NONE && !has_experts))
        return NONE;
    const Stack *found = found_of(blueprint, stack);
    for (int i = found->layer_count - stack->extra_layers; i < found->layer_count; i++)
        idle += model_module(blueprint->layout->model, found->layers[i].module)->totals->elements;
    return idle;
}

static void describe(Blueprint *blueprint, BlueprintStack *stack) {
    stack->is_partial = is_partial(blueprint, stack);
    stack->width = find_width(blueprint, stack);
    stack->vocabulary = find_vocabulary(blueprint, stack);
    stack->context = find_context(blueprint, stack);
    LayerShapes *shapes = measure_layers(blueprint, stack);
    stack->layers = arena_array(&blueprint->arena, BlueprintLayer, stack->layer_count);
    layers_describe(stack, shapes);
    sum_up(stack, shapes);
    stack->idle_params = count_idle(blueprint, stack, shapes);
    if (!stack->is_stage)
        mismatches_find(blueprint, stack, shapes, stated_layers(stack->settings));
    free(shapes);
}

static bool has_own_tokens(const Layout *layout, int stack) {
    return layout_at_home(layout, stack, SLOT_TOKEN_EMBEDDING).weight != NONE;
}

static bool outweighs(const Blueprint *blueprint, const BlueprintStack *a,
                      const BlueprintStack *b) {
    bool a_has_tokens = has_own_tokens(blueprint->layout, a->place);
    if (a_has_tokens != has_own_tokens(blueprint->layout, b->place))
        return a_has_tokens;
    return stack_elements(blueprint, a) > stack_elements(blueprint, b);
}

static Modality modality_by_settings(const Settings *settings) {
    if (setting_raw(settings, "conv_stride input_feat_per_channel"))
        return MODALITY_AUDIO;
    return setting_raw(settings, "num_channels backbone") ? MODALITY_IMAGE : MODALITY_UNKNOWN;
}

/* The settings of a scope are those of its largest stack. Beside a language model the others are
 * its helpers, and elsewhere all are stages. */
static void share_scope(Blueprint *blueprint, const ModelPart *part, SettingsScope scope) {
    BlueprintStack *largest = NULL;
    int count = 0;
    for (int i = 0; i < blueprint->stacks.count; i++) {
        BlueprintStack *stack = &blueprint->stacks.items[i];
        if (stack->scope != scope)
            continue;
        count++;
        if (!largest || outweighs(blueprint, stack, largest))
            largest = stack;
    }
    if (!largest)
        return;
    const Settings *settings = settings_new(&blueprint->arena, part, scope);
    bool is_tower = scope != SETTINGS_OF_DECODER && count < blueprint->stacks.count;
    bool is_pair = setting_bool(settings, SETTING_IS_PAIR, false) ||
                   (settings->row && settings->row->form == FORM_PAIR);
    if (!is_tower || settings->is_own || is_pair)
        largest->settings = settings;
    if (!largest->modality && scope == SETTINGS_OF_ENCODER)
        largest->modality = modality_by_settings(settings);
    largest->form = find_form(blueprint, largest);
    bool is_language_model = largest->form == FORM_DECODER && settings->type &&
                             outside(blueprint, largest, SLOT_TOKEN_EMBEDDING) != NONE;
    bool is_stated = settings->type && largest->settings == settings &&
                     stated_layers(settings) == found_of(blueprint, largest)->layer_count &&
                     !setting_raw(settings, "depths");
    if (count == 1 || is_language_model || is_stated)
        return;
    for (int i = 0; i < blueprint->stacks.count; i++) {
        BlueprintStack *stack = &blueprint->stacks.items[i];
        if (stack->scope != scope)
            continue;
        stack->is_stage = true;
        stack->settings = &no_settings;
        stack->form = largest->form;
        if (!stack->modality)
            stack->modality = largest->modality;
    }
}

/* For a source with none of its layers, such as an adapter or an ONNX file. */
static void add_stated(Blueprint *blueprint, const ModelPart *part) {
    const Settings *settings = settings_new(&blueprint->arena, part, SETTINGS_OF_DECODER);
    if (!stated_layers(settings) || positive(settings, SETTING_WIDTH) == NONE)
        return;
    vec_push(&blueprint->stacks,
             {.scope = SETTINGS_OF_DECODER, .settings = settings, .place = NONE, .module = NONE});
    vec_last(&blueprint->stacks)->form = find_form(blueprint, vec_last(&blueprint->stacks));
}

void stacks_add(Blueprint *blueprint, const ModelPart *part, const Settings *whole) {
    const Layout *layout = blueprint->layout;
    if (layout->stack_count > MOST_STACKS)
        return;
    for (int i = 0; i < layout->stack_count; i++)
        vec_push(&blueprint->stacks, {.modality = layout->stacks[i].modality,
                                      .scope = scope_of(layout, whole, i),
                                      .settings = &no_settings,
                                      .place = i,
                                      .module = layout->stacks[i].list});
    for (int scope = SETTINGS_OF_DECODER; scope <= SETTINGS_OF_AUDIO; scope++)
        share_scope(blueprint, part, scope);
    if (!layout->stack_count)
        add_stated(blueprint, part);
    for (int i = 0; i < blueprint->stacks.count; i++)
        describe(blueprint, &blueprint->stacks.items[i]);
}
