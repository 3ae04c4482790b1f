#include "report/info/layers.h"

#include "architecture/graph/designs.h"
#include "base/number.h"
#include "report/describe.h"

enum { LABEL_COLUMNS = 12 };

typedef struct {
    const Blueprint *blueprint;
    const BlueprintStack *stack;
    const Settings *settings;
    const Design *design; /* NULL for a family without one */
} Described;

static Weights weights_in(const Described *described, int layer, Slot slot) {
    const Layout *layout = described->blueprint->layout;
    return layout_in_layer(layout, described->stack->place, layer, slot);
}

/* The first that a layer has, or none. */
static Weights find(const Described *described, Slot slot) {
    const Stack *stack = &described->blueprint->layout->stacks[described->stack->place];
    for (int i = 0; i < MIN(stack->layer_count, MOST_LAYERS); i++) {
        Weights weights = weights_in(described, i, slot);
        if (weights.weight != NONE)
            return weights;
    }
    return (Weights){NONE, NONE, NONE};
}

static bool has(const Described *described, Slot slot) {
    return find(described, slot).weight != NONE;
}

static bool has_outside(const Described *described, Slot slot) {
    const Layout *layout = described->blueprint->layout;
    return layout_outside(layout, described->stack->place, slot).weight != NONE;
}

typedef bool LayerTest(const BlueprintLayer *layer);

static bool attends(const BlueprintLayer *layer) {
    return layer->reach >= REACH_FULL;
}

static bool is_unknown(const BlueprintLayer *layer) {
    return layer->reach == REACH_UNKNOWN;
}

static bool has_window(const BlueprintLayer *layer) {
    return layer->reach > REACH_FULL && layer->window > 0;
}

static bool has_experts(const BlueprintLayer *layer) {
    return layer->experts > 0;
}

static bool has_dense_mlp(const BlueprintLayer *layer) {
    return layer->experts == 0 && layer->mlp_width > 0;
}

/* The first layer that passes, or NULL. */
static const BlueprintLayer *first_that(const BlueprintStack *stack, LayerTest *test) {
    for (int i = 0; i < stack->layer_count; i++)
        if (test(&stack->layers[i]))
            return &stack->layers[i];
    return NULL;
}

static void add_extent(Line *line, const BlueprintStack *stack, LayerTest *test) {
    int count = 0;
    for (int i = 0; i < stack->layer_count; i++)
        if (test(&stack->layers[i]))
            count++;
    if (count < stack->layer_count && !first_that(stack, is_unknown) && !stack->is_partial)
        line_add_fact(line, STYLE_PLAIN, "in %d of %d layers", count, stack->layer_count);
}

/* Layers may differ in a size, and then that of the first would mislead. */
static void add_width(Line *line, const BlueprintStack *stack, LayerTest *test) {
    int64_t least = INT64_MAX;
    int64_t most = 0;
    for (int i = 0; i < stack->layer_count; i++)
        if (test(&stack->layers[i]) && stack->layers[i].mlp_width > 0) {
            least = MIN(least, stack->layers[i].mlp_width);
            most = MAX(most, stack->layers[i].mlp_width);
        }
    if (most)
        line_add_fact(line, STYLE_PLAIN, "width %s", number_grouped(least).text);
    if (most > least)
        line_addf(line, STYLE_PLAIN, " to %s", number_grouped(most).text);
}

static void add_kind_of_attention(Line *line, const BlueprintLayer *layer) {
    if (layer->kv_rank != NONE)
        line_add_fact(line, STYLE_TYPE, "latent, of rank %s", number_grouped(layer->kv_rank).text);
    else if (layer->heads <= 0 || layer->kv_heads <= 0)
        return;
    else if (layer->kv_heads == layer->heads)
        line_add_fact(line, STYLE_TYPE, "multi-head");
    else
        line_add_fact(line, STYLE_TYPE, layer->kv_heads == 1 ? "multi-query" : "grouped-query");
}

static void describe_attention(Line *line, const Described *described) {
    const BlueprintLayer *layer = first_that(described->stack, attends);
    if (!layer)
        return;
    add_kind_of_attention(line, layer);
    if (layer->key_size > 0)
        line_add_fact(line, STYLE_PLAIN, "head size %s", number_grouped(layer->key_size).text);
    if (has(described, SLOT_QUERY_NORM))
        line_add_fact(line, STYLE_PLAIN, "QK norm");
    if (find(described, SLOT_QUERY).bias != NONE || find(described, SLOT_QKV).bias != NONE)
        line_add_fact(line, STYLE_PLAIN, "biases");
    if (has(described, SLOT_SINKS))
        line_add_fact(line, STYLE_PLAIN, "sinks");
    if (layer->has_cross)
        line_add_fact(line, STYLE_PLAIN, "cross-attention too");
    if (line->width)
        add_extent(line, described->stack, attends);
}

static void describe_window(Line *line, const Described *described) {
    const BlueprintLayer *layer = first_that(described->stack, has_window);
    if (!layer)
        return;
    line_add_fact(line, STYLE_TYPE, layer->reach == REACH_CHUNKED ? "chunked" : "sliding");
    line_add_fact(line, STYLE_PLAIN, "%s", number_counted(layer->window, "token").text);
    add_extent(line, described->stack, has_window);
}

/* Some families keep a rotary base in their configs while a switch turns rotation off. */
static bool rotates(const Described *described) {
    const Settings *settings = described->settings;
    const Meta *type = setting_raw(settings, "position_embedding_type");
    if (described->design)
        return described->design->positions == POSITIONS_ROTARY;
    return setting_find(settings, SETTING_ROPE_BASE) && first_that(described->stack, attends) &&
           !setting_as_bool(setting_raw(settings, "alibi mla_use_nope"), false) &&
           (!type || text_equal(type->text, "rope") || text_equal(type->text, "rotary"));
}

static void describe_positions(Line *line, const Described *described) {
    const Settings *settings = described->settings;
    if (has_outside(described, SLOT_POSITION_EMBEDDING))
        line_add_fact(line, STYLE_TYPE, "an embedding");
    if (has(described, SLOT_RELATIVE_BIAS))
        line_add_fact(line, STYLE_TYPE, "a relative bias");
    if (!rotates(described))
        return;
    line_add_fact(line, STYLE_TYPE, "rotary");
    double base = setting_real(settings, SETTING_ROPE_BASE, 0);
    if (base >= 1 && base < 1e15)
        line_add_fact(line, STYLE_PLAIN, "base %s", number_grouped((int64_t)base).text);
    double local = setting_real(settings, SETTING_ROPE_LOCAL_BASE, base);
    if (local != base && local >= 1 && local < 1e15)
        line_addf(line, STYLE_PLAIN, ", %s in windows", number_grouped((int64_t)local).text);
    const char *scaling = setting_text(settings, SETTING_ROPE_TYPE);
    if (!scaling || text_equal(scaling, "default") || text_equal(scaling, "none"))
        return;
    line_add_fact(line, STYLE_PLAIN, "%s scaling", scaling);
    double factor = setting_real(settings, SETTING_ROPE_FACTOR, 0);
    if (factor > 0)
        line_addf(line, STYLE_PLAIN, " ×%s", number_rounded(factor, 4).text);
}

static void add_activation(Line *line, const Described *described, bool is_gated) {
    if (is_gated)
        line_add_fact(line, STYLE_TYPE, "gated");
    const char *activation = setting_activation(described->settings);
    if (activation)
        line_add_fact(line, STYLE_PLAIN, "%s", activation);
}

static void describe_mlp(Line *line, const Described *described) {
    if (!first_that(described->stack, has_dense_mlp) || !has(described, SLOT_DOWN))
        return;
    bool is_gated = has(described, SLOT_GATE) || has(described, SLOT_GATE_UP) ||
                    (described->design && described->design->is_gated);
    add_activation(line, described, is_gated);
    add_width(line, described->stack, has_dense_mlp);
    add_extent(line, described->stack, has_dense_mlp);
}

static void describe_experts(Line *line, const Described *described) {
    if (!first_that(described->stack, has_experts))
        return;
    if (has(described, SLOT_EXPERT_GATE) || has(described, SLOT_EXPERT_GATE_UP))
        line_add_fact(line, STYLE_TYPE, "gated");
    add_width(line, described->stack, has_experts);
    if (has(described, SLOT_SHARED_DOWN))
        line_add_fact(line, STYLE_PLAIN, "also shared ones");
    add_extent(line, described->stack, has_experts);
}

/* Names do not tell where a norm stands, so only a family's design does. */
static void describe_norms(Line *line, const Described *described) {
    static const char *const places[] = {
        [NORMS_BEFORE] = "before attention and the MLP",
        [NORMS_AROUND] = "before and after attention and the MLP",
        [NORMS_ON_OUTPUT] = "on the outputs of attention and the MLP",
        [NORMS_ON_SUM] = "after each residual sum",
    };
    if (!described->design)
        return;
    line_add_fact(line, STYLE_TYPE, described->design->is_rms ? "RMSNorm" : "LayerNorm");
    line_add_fact(line, STYLE_PLAIN, "%s", places[described->design->norms]);
}

/* llama.cpp takes the embedding for a head that a file lacks. */
static void describe_head(Line *line, const Described *described) {
    if (blueprint_tied_embedding(described->blueprint) != NONE)
        line_add(line, STYLE_PLAIN, "tied to the embedding");
}

static const struct {
    const char *label;
    void (*describe)(Line *, const Described *);
} fields[] = {
    {"attention", describe_attention}, {"window", describe_window},
    {"positions", describe_positions}, {"MLP", describe_mlp},
    {"experts", describe_experts},     {"norms", describe_norms},
    {"head", describe_head},
};

static void add_title(Page *page, const Blueprint *blueprint) {
    Line *line = page_begin_section(page, "Layers", true);
    if (blueprint->stacks.count == 1 && blueprint->layout->root == ROOT_MODULE)
        return;
    line_space(line, 2);
    describe_module_path(line, STYLE_DIM, blueprint->layout->model, blueprint->main->module,
                         INT32_MAX);
}

void layers_add_section(Page *page, const Blueprint *blueprint) {
    const BlueprintStack *stack = blueprint->main;
    if (!stack || stack->place == NONE || stack->module == NONE || stack->is_stage)
        return;
    const Design *row = design_find(stack->settings->family);
    bool is_of_layers = row && row->assembly <= ASSEMBLY_PAIR; /* the others only join towers */
    Described described = {blueprint, stack, stack->settings, is_of_layers ? row : NULL};
    bool has_title = false;
    for (int i = 0; i < COUNT_OF(fields); i++) {
        Line line = {0};
        fields[i].describe(&line, &described);
        if (line.width && !has_title)
            add_title(page, blueprint);
        has_title = has_title || line.width;
        if (line.width)
            line_add_line(page_add_field(page, fields[i].label, LABEL_COLUMNS), &line);
        line_free(&line);
    }
    if (has_title)
        outline_end(&page->outline);
}
