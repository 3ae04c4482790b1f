#include "architecture/blueprint/mismatches.h"

#include "architecture/blueprint/layers.h"
#include "base/number.h"
#include "base/text.h"

enum { MOST_PADDING = 1024, MOST_SPECIAL_TOKENS = 8 };

typedef struct {
    Blueprint *blueprint;
    const BlueprintStack *stack;
    const Settings *settings;
    const char *owner; /* "the config" */
    const char *where; /* " of model.layers", or "" */
} Check;

static void report(const Check *check, const char *what, int64_t stated, int64_t found) {
    const char *text = arena_printf(
        &check->blueprint->arena, "%s%s: %s says %s, but the tensors have %s", what, check->where,
        check->owner, number_grouped(stated).text, number_grouped(found).text);
    vec_push(&check->blueprint->mismatches, text);
}

/* True if they differ. A default is no claim of the config's. */
static bool compare(const Check *check, const char *what, Setting setting, int layer,
                    int64_t found) {
    int64_t stated = setting_int_at(check->settings, setting, layer, NONE);
    if (!setting_is_stated(check->settings, setting) || stated <= 0 || found <= 0 ||
        stated == found)
        return false;
    report(check, what, stated, found);
    return true;
}

static bool is_padding(const Check *check, int64_t stated, int64_t rows) {
    int64_t more = rows - stated;
    if (more <= 0)
        return false;
    bool is_rounded = rows % 8 == 0 && more < MOST_PADDING && more * 16 <= stated;
    bool may_add_tokens = !check->settings->row && more <= MOST_SPECIAL_TOKENS;
    return is_rounded || may_add_tokens ||
           setting_raw(check->settings, "pad_vocab_size_multiple make_vocab_size_divisible_by");
}

static void check_vocabulary(const Check *check) {
    const Layout *layout = check->blueprint->layout;
    const BlueprintStack *stack = check->stack;
    int64_t stated = setting_int(check->settings, SETTING_VOCABULARY, NONE);
    int embedding = layout_outside(layout, stack->place, SLOT_TOKEN_EMBEDDING).weight;
    int head = layout_outside(layout, stack->place, SLOT_HEAD).weight;
    /* The two of a pair mostly share one, and that is said once. */
    bool is_shared =
        stack->form == FORM_ENCODER && layout->stack_count > 1 && !check->settings->is_own;
    if (embedding == NONE || is_shared || stated <= 0 ||
        is_padding(check, stated, stack->vocabulary))
        return;
    if ((check->settings->row || shapes_axis(layout, head, 2, 0) != stated) &&
        compare(check, "vocabulary", SETTING_VOCABULARY, 0, stack->vocabulary))
        check->blueprint->resized++;
}

/* A tied head may be stored all the same, but an untied one must be. */
static void check_head(const Check *check) {
    const char *name = check->settings->class_name;
    bool needs_head = name && (text_ends(name, "ForCausalLM") || text_ends(name, "LMHeadModel"));
    bool is_untied = setting_is_stated(check->settings, SETTING_TIED_HEAD) &&
                     !setting_bool(check->settings, SETTING_TIED_HEAD, true);
    const Layout *layout = check->blueprint->layout;
    if (!needs_head || !is_untied || !check->settings->row || check->stack->form != FORM_DECODER ||
        layout_outside(layout, NONE, SLOT_HEAD).module != NONE)
        return;
    vec_push(&check->blueprint->mismatches,
             "head: the config says that it is not tied to the embedding, but no tensor holds it");
}

static bool check_attention(const Check *check, int number, const LayerShapes *shapes) {
    const BlueprintLayer *layer = &check->stack->layers[number];
    if (!shapes->attended || layer->reach == REACH_NONE || layers_are_pruned(check->settings))
        return false;
    bool differs = compare(check, "heads", SETTING_HEADS, number, layer->heads);
    if (shapes->latent)
        return compare(check, "KV rank", SETTING_KV_RANK, number, shapes->kv_rank) || differs;
    int64_t kv_heads = layers_stated_kv_heads(check->settings, number);
    if (kv_heads && layer->kv_heads > 0 && kv_heads != layer->kv_heads &&
        setting_is_stated(check->settings, SETTING_KV_HEADS)) {
        report(check, "KV heads", kv_heads, layer->kv_heads);
        differs = true;
    }
    differs |= compare(check, "head size", SETTING_KEY_SIZE, number, layer->key_size);
    int64_t heads = setting_int_at(check->settings, SETTING_HEADS, number, NONE);
    if (differs || layer->key_size != NONE || heads <= 0)
        return differs;
    const char *text = arena_printf(
        &check->blueprint->arena,
        "heads%s: %s says %s, which does not divide the %s outputs of attention", check->where,
        check->owner, number_grouped(heads).text, number_grouped(shapes->attended).text);
    vec_push(&check->blueprint->mismatches, text);
    return true;
}

/* Each kind is told for the first layer that has it. */
static void check_layers(const Check *check, const LayerShapes *shapes) {
    const BlueprintStack *stack = check->stack;
    /* Where some layers slide, those of one kind may have their sizes under other keys. */
    bool told_attention = false;
    for (int i = 0; !check->settings->row && i < stack->layer_count; i++)
        told_attention |= stack->layers[i].reach == REACH_SLIDING;
    bool told_experts = stack->is_partial;
    /* Many families work the width out from what their config gives. */
    bool told_mlp = !check->settings->row || stack->experts != NONE ||
                    setting_find(check->settings, SETTING_SHORT_KERNEL);
    for (int i = 0; i < stack->layer_count; i++) {
        if (!told_attention && stack->layers[i].reach != REACH_UNKNOWN)
            told_attention = check_attention(check, i, &shapes[i]);
        if (!told_experts)
            told_experts = compare(check, "experts", SETTING_EXPERTS, i, shapes[i].experts);
        if (!told_mlp)
            told_mlp = compare(check, "MLP width", SETTING_MLP_WIDTH, i, shapes[i].mlp_width);
    }
}

static const char *name_stack(Blueprint *blueprint, const BlueprintStack *stack) {
    const Layout *layout = blueprint->layout;
    if (layout->stack_count == 1 && layout->root == ROOT_MODULE)
        return "";
    Text path = {0};
    model_add_path(&path, layout->model, ROOT_MODULE, stack->module);
    const char *name = arena_printf(&blueprint->arena, " of %s", text_string(&path));
    text_free(&path);
    return name;
}

void mismatches_find(Blueprint *blueprint, const BlueprintStack *stack, const LayerShapes *shapes,
                     int stated_layers) {
    const Settings *settings = stack->settings;
    /* Elsewhere a key may well mean something else than it does here. */
    bool is_alone = blueprint->layout->stack_count == 1 && stack->form == FORM_DECODER;
    bool is_trusted = settings->row || (is_alone && layers_are_understood(settings));
    if (stack->place == NONE || !is_trusted)
        return;
    Check check = {blueprint, stack, settings, settings->prefix ? "the metadata" : "the config",
                   name_stack(blueprint, stack)};
    if (setting_is_stated(settings, SETTING_LAYERS) && stated_layers && stack->layer_count &&
        stated_layers != stack->layer_count)
        report(&check, "layers", stated_layers, stack->layer_count);
    compare(&check, "width", SETTING_WIDTH, 0, stack->width);
    check_layers(&check, shapes);
    check_vocabulary(&check);
    /* An exporter gives weights names of its own. */
    bool is_whole = !stack->is_partial && !blueprint->part->graph &&
                    layout_outside(blueprint->layout, stack->place, SLOT_FINAL_NORM).weight != NONE;
    if (is_whole && !blueprint_is_base(blueprint, stack))
        check_head(&check);
}
