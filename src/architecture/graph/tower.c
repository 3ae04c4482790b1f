/* A stack of layers: its blocks, with their norms and the residual stream. */
#include "architecture/graph/builder.h"

#include <math.h>

static const char *activation_name(const Tower *tower) {
    return tower->design.clamps_experts ? "silu" : setting_activation(tower->settings);
}

static bool is_sane(int64_t size) {
    return size > 0 && size <= INT32_MAX / 4;
}

static void check_layer(Tower *tower, int index) {
    const BlueprintLayer *layer = &tower->stack->layers[index];
    const Stack *stack = &tower->builder->layout->stacks[tower->stack->place];
    bool has_sizes = is_sane(layer->heads) && is_sane(layer->kv_heads) &&
                     is_sane(layer->key_size) && is_sane(layer->value_size) &&
                     is_sane(layer->mlp_width);
    if (stack->scanned.count)
        emit_refusal(tower->out, "its layers are scanned, so that each tensor holds many");
    else if (index >= stack->layer_count || stack->layers[index].number != index)
        emit_refusal(tower->out, "layer %d is missing", index);
    else if (!has_sizes || layer->heads % layer->kv_heads)
        emit_refusal(tower->out, "the sizes of layer %d do not fit together, or are not known",
                     index);
    else if (layer->recurrence || (layer->reach != REACH_FULL && layer->reach != REACH_SLIDING))
        emit_refusal(tower->out, "the kind of attention in layer %d is not known", index);
}

static void check_sizes(Tower *tower) {
    const BlueprintStack *stack = tower->stack;
    if (!is_sane(stack->width) || stack->layer_count < 1)
        emit_refusal(tower->out, "its width and its count of layers are not known");
    for (int i = 0; i < stack->layer_count && !tower->out->refused; i++)
        check_layer(tower, i);
}

/* Those that predict further tokens, while drafting. */
static void spare_extra_layers(Tower *tower) {
    const Stack *stack = &tower->builder->layout->stacks[tower->stack->place];
    int end = MIN(stack->layer_count, tower->stack->layer_count + tower->stack->extra_layers);
    for (int i = tower->stack->layer_count; i < end; i++)
        spare_module(tower->builder, stack->layers[i].module);
}

bool tower_init(Tower *tower, Builder *builder, const BlueprintStack *stack, const char *name) {
    Emitter *out = &builder->out;
    if (!stack && model_module(builder->model, builder->layout->root)->totals->undecoded) {
        emit_refusal(out, "its weights are packed, and not decoded");
        return false;
    }
    if (!stack) {
        emit_refusal(out, "the weights of its %s%slayers are missing", name, *name ? " " : "");
        return false;
    }
    const Settings *settings = stack->settings;
    const Design *row = design_find(settings->family);
    if (!row || row->assembly > ASSEMBLY_PAIR) {
        emit_refusal(out, "the family '%.100s' of its %s is not known",
                     settings->family ? settings->family : "", *name ? name : "layers");
        return false;
    }
    const char *unsupported = design_unsupported(settings);
    if (unsupported)
        emit_refusal(out, "the setting %s is not supported", unsupported);
    *tower = (Tower){.builder = builder,
                     .out = out,
                     .name = *name ? arena_printf(&out->twin->arena, "%s.", name) : "",
                     .stack = stack,
                     .settings = settings,
                     .design = design_tuned(row, settings),
                     .width = stack->width,
                     .layer = NONE,
                     .ids = NONE,
                     .memory = NONE,
                     .masks = {NONE, NONE},
                     .embedding = NONE};
    tune_for_conversion(tower);
    int query = weights_of(tower, SLOT_QUERY).module;
    if (query != NONE && label_has_interleaved_rows(model_module(builder->model, query)->label))
        tower->design.rotates_neighbours = true;
    tower->epsilon = positive(tower, setting_find(settings, SETTING_NORM_EPSILON), "norm_eps", NAN);
    tower->activation = activation_named(out, activation_name(tower));
    check_sizes(tower);
    spare_extra_layers(tower);
    return !out->refused;
}

void tower_enter(Tower *tower) {
    const Layout *layout = tower->builder->layout;
    int list = layout->stacks[tower->stack->place].list;
    emit_enter(tower->out, list == layout->root ? list : module_above(tower->builder, list));
    tower->out->scope = tower->name;
    tower->layer = NONE;
}

typedef struct {
    int (*compute)(Tower *tower, int x);
    Slot before, after; /* its norms */
    const char *input, *output, *sum;
} Sublayer;

static const Sublayer attention = {self_attention,    SLOT_ATTENTION_NORM, SLOT_ATTENTION_POST_NORM,
                                   "attention_input", "normed_attention",  "after_attention"};
static const Sublayer cross = {cross_attention, SLOT_CROSS_NORM, SLOT_CROSS_POST_NORM,
                               "cross_input",   "normed_cross",  "after_cross"};
static const Sublayer mlp = {feed_forward, SLOT_MLP_NORM, SLOT_MLP_POST_NORM,
                             "mlp_input",  "normed_mlp",  "output"};

/* A block with one norm may call it by either name: BART's are named as Whisper's are. */
static Slot only_norm(const Tower *tower, const Sublayer *sublayer) {
    return has_weight(tower, sublayer->before) ? sublayer->before : sublayer->after;
}

/* What the block adds to `x`. The emitter is left in the module that adds it. */
static int contribution(Tower *tower, const Sublayer *sublayer, int x) {
    NormPlace place = tower->design.norms;
    bool norms_first = place == NORMS_BEFORE || place == NORMS_AROUND;
    Slot beside = norms_first ? sublayer->before : only_norm(tower, sublayer);
    if (norms_first)
        x = norm(tower, sublayer->before, sublayer->input, x, tower->width);
    x = sublayer->compute(tower, x);
    emit_enter(tower->out,
               module_around(tower->builder, tower->out->module, weights_of(tower, beside).module));
    if (place == NORMS_AROUND || place == NORMS_ON_OUTPUT)
        x = norm(tower, sublayer->after, sublayer->output, x, tower->width);
    return x;
}

static int residual(Tower *tower, const Sublayer *sublayer, int x) {
    int added = contribution(tower, sublayer, x);
    if (tower->design.norms != NORMS_ON_SUM)
        return emit(tower->out, "Add", sublayer->sum, OF(x, added));
    x = emit(tower->out, "Add", "sum", OF(x, added));
    return norm(tower, only_norm(tower, sublayer), sublayer->sum, x, tower->width);
}

static int run_layer(Tower *tower, int index, int x) {
    Emitter *out = tower->out;
    Arena *arena = &out->twin->arena;
    tower->layer = index;
    tower->sizes = &tower->stack->layers[index];
    const char *scope = arena_printf(arena, "%s%d.", *tower->name ? tower->name : "layers.", index);
    out->scope = scope;
    if (tower->design.may_be_parallel) {
        int attended = contribution(tower, &attention, x);
        int fed = contribution(tower, &mlp, x);
        return emit(out, "Sum", mlp.sum, OF(x, attended, fed));
    }
    x = residual(tower, &attention, x);
    if (tower->memory != NONE) {
        out->scope = arena_printf(arena, "%scross.", scope);
        x = residual(tower, &cross, x);
        out->scope = scope;
    }
    return residual(tower, &mlp, x);
}

int tower_run(Tower *tower, int x) {
    int count = tower->stack->layer_count;
    tower_enter(tower);
    if (tower->design.positions == POSITIONS_ROTARY)
        prepare_rotations(tower, x);
    tower->states = arena_array(&tower->out->twin->arena, int, count + 1);
    tower->states[0] = x;
    for (int i = 0; i < count && !tower->out->refused; i++) {
        x = run_layer(tower, i, x);
        tower->states[i + 1] = x;
    }
    tower_enter(tower);
    return tower->design.lacks_final_norm ? x
                                          : norm(tower, SLOT_FINAL_NORM, "states", x, tower->width);
}
