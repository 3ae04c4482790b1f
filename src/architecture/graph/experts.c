/* A router, and one op for the experts that it chooses among. docs/models/checkpoint-graphs.md
 * defines that op. */
#include "architecture/graph/builder.h"

#include <math.h>

typedef struct {
    int shares, chosen; /* each [batch, length, active experts] */
} Choice;

static Choice highest(Emitter *out, const char *name, const char *index_name, int scores,
                      int64_t count, int axis) {
    int results[2];
    emit_several(out, "TopK", (const char *[]){name, index_name, NULL},
                 OF(scores, emit_ints(out, "count", INTS(count))), results);
    if (axis != -1)
        with_int(out, "axis", axis);
    return (Choice){results[0], results[1]};
}

static bool normalizes(const Tower *tower, bool otherwise) {
    return tower->design.always_normalizes ||
           setting_as_bool(setting_raw(tower->settings, "norm_topk_prob"), otherwise);
}

static Choice choose_by_softmax(Tower *tower, int logits) {
    Emitter *out = tower->out;
    int64_t active = tower->sizes->active_experts;
    if (!normalizes(tower, false))
        return highest(out, "shares", "chosen", emit(out, "Softmax", "scores", OF(logits)), active,
                       -1);
    Choice choice = highest(out, "best", "chosen", logits, active, -1);
    choice.shares = emit(out, "Softmax", "shares", OF(choice.shares));
    return choice;
}

/* A value of the same shape as `like`, with this number all over. */
static int filled_like(Emitter *out, const char *name, int like, double number) {
    int shape = emit(out, "Shape", "shape", OF(like));
    return emit(out, "Expand", name, OF(emit_number(out, "number", number), shape));
}

/* A group is as good as its best two experts. Those of the other groups get no chance. */
static int keep_best_groups(Tower *tower, int scores) {
    Emitter *out = tower->out;
    int64_t experts = tower->sizes->experts;
    int64_t groups = count_raw(tower, "n_group", NAN);
    int64_t kept = count_raw(tower, "topk_group", NAN);
    if (kept == groups)
        return scores;
    if (kept > groups || experts % groups || experts / groups < 2)
        return emit_refusal(out, "%lld experts do not make %lld groups, to choose %lld from",
                            (long long)experts, (long long)groups, (long long)kept);
    int grouped = emit_reshape(out, "grouped", scores, INTS(0, 0, groups, experts / groups));
    int leaders = highest(out, "leaders", "leader_numbers", grouped, 2, -1).shares;
    int merits = emit(out, "ReduceSum", "merits", OF(leaders, emit_ints(out, "axes", INTS(-1))));
    Choice best = highest(out, "best_merits", "best_groups", merits, kept, 2);
    int closed = filled_like(out, "closed", merits, -INFINITY);
    int open = filled_like(out, "open", best.shares, 0);
    int mask = emit(out, "ScatterElements", "group_mask", OF(closed, best.chosen, open));
    with_int(out, "axis", 2);
    int masked = emit(out, "Add", "masked", OF(grouped, mask));
    return emit_reshape(out, "eligible", masked, INTS(0, 0, experts));
}

/* The bias steers the choice, and has no part in the shares. */
static Choice choose_by_groups(Tower *tower, int logits) {
    Emitter *out = tower->out;
    int scores = emit(out, "Sigmoid", "scores", OF(logits));
    int bias = take(tower->builder, weights_needed(tower, SLOT_ROUTER_BIAS).weight,
                    INTS(tower->sizes->experts));
    int eligible = keep_best_groups(tower, emit(out, "Add", "steered", OF(scores, bias)));
    Choice choice = highest(out, "best", "chosen", eligible, tower->sizes->active_experts, -1);
    choice.shares = emit(out, "GatherElements", "chosen_scores", OF(scores, choice.chosen));
    with_int(out, "axis", -1);
    if (normalizes(tower, true)) {
        choice.shares = emit(out, "LpNormalization", "fractions", OF(choice.shares));
        with_int(out, "p", 1);
    }
    double factor = positive_raw(tower, "routed_scaling_factor", NAN);
    choice.shares = emit_scaled(out, "shares", choice.shares, factor);
    return choice;
}

static Choice route(Tower *tower, int x) {
    const BlueprintLayer *sizes = tower->sizes;
    if (sizes->active_experts < 1 || sizes->active_experts > sizes->experts)
        emit_refusal(tower->out, "how many of the experts are active is not known");
    emit_enter(tower->out, weights_of(tower, SLOT_ROUTER).module);
    int logits = linear(tower, SLOT_ROUTER, "router", x, tower->width, sizes->experts,
                        tower->design.router_has_bias ? WITH_BIAS : WITHOUT_BIAS);
    if (tower->design.routing == ROUTING_GROUPED)
        return choose_by_groups(tower, logits);
    return choose_by_softmax(tower, logits);
}

typedef struct {
    Slot slot;
    const char *name, *bias_name;
    int64_t outputs, inputs;
} Matrix;

/* How the experts are stored. */
typedef struct {
    Matrix matrices[3];
    int count;
    const Layer *layer;
    bool is_stacked, is_fused, is_transposed, has_biases;
} Storage;

/* gpt-oss has them as [inputs, outputs], but the other way round once they are packed. */
static bool is_transposed(const Tower *tower, int gate_up) {
    if (!tower->design.clamps_experts || gate_up == NONE)
        return false;
    const DType *dtype = tensor_form(model_tensor(tower->builder->model, gate_up))->dtype;
    return blueprint_computes_in(dtype);
}

static Storage find_storage(const Tower *tower) {
    int64_t inner = tower->sizes->mlp_width;
    int gate_up = weights_of(tower, SLOT_EXPERT_GATE_UP).weight;
    Storage storage = {
        .layer = &tower->builder->layout->stacks[tower->stack->place].layers[tower->layer],
        .is_fused = gate_up != NONE,
        .is_transposed = is_transposed(tower, gate_up),
        .has_biases = tower->design.biases & BIAS_MLP};
    storage.is_stacked = storage.layer->expert_list == NONE;
    Matrix *next = storage.matrices;
    if (storage.is_fused) {
        *next++ = (Matrix){SLOT_EXPERT_GATE_UP, "gate_up", "gate_up_bias", 2 * inner, tower->width};
    } else {
        *next++ = (Matrix){SLOT_EXPERT_GATE, "gate", "gate_bias", inner, tower->width};
        *next++ = (Matrix){SLOT_EXPERT_UP, "up", "up_bias", inner, tower->width};
    }
    *next++ = (Matrix){SLOT_EXPERT_DOWN, "down", "down_bias", tower->width, inner};
    storage.count = (int)(next - storage.matrices);
    return storage;
}

/* Stacked weights have one more axis in front. */
static void take_matrix(Tower *tower, const Storage *storage, const Matrix *matrix, Weights weights,
                        IntVec *operands) {
    int skipped = storage->is_stacked ? 0 : 1;
    int64_t experts = tower->sizes->experts;
    int64_t shape[] = {experts, matrix->outputs, matrix->inputs};
    int64_t turned[] = {experts, matrix->inputs, matrix->outputs};
    const int64_t *own = storage->is_transposed ? turned : shape;
    vec_push(operands, take(tower->builder, weights.weight, (Ints){own + skipped, 3 - skipped}));
    if (storage->has_biases)
        vec_push(operands,
                 take_bias(tower->builder, weights, (Ints){shape + skipped, 2 - skipped}));
}

static void take_experts(Tower *tower, const Storage *storage, IntVec *operands) {
    for (int i = 0; i < storage->count; i++) {
        const Matrix *matrix = &storage->matrices[i];
        take_matrix(tower, storage, matrix, weights_needed(tower, matrix->slot), operands);
    }
    int listed = storage->is_stacked ? 0 : (int)tower->sizes->experts;
    for (int expert = 1; expert < listed && !tower->out->refused; expert++)
        for (int i = 0; i < storage->count; i++) {
            const Matrix *matrix = &storage->matrices[i];
            Weights weights = layout_in_expert(tower->builder->layout, tower->stack->place,
                                               tower->layer, expert, matrix->slot);
            if (weights.weight == NONE)
                emit_refusal(tower->out, "the %s weight of expert %d in layer %d is missing",
                             matrix->name, expert, tower->layer);
            take_matrix(tower, storage, matrix, weights, operands);
        }
}

static void with_storage(Tower *tower, const Storage *storage) {
    Emitter *out = tower->out;
    const char *names[2 * COUNT_OF(storage->matrices)];
    int count = 0;
    for (int i = 0; i < storage->count; i++) {
        names[count++] = storage->matrices[i].name;
        if (storage->has_biases)
            names[count++] = storage->matrices[i].bias_name;
    }
    with_texts(out, "weights", names, count);
    if (storage->is_stacked)
        with_int(out, "stacked", 1);
    if (storage->is_transposed)
        with_int(out, "transposed", 1);
    if (storage->is_fused && tower->design.clamps_experts)
        with_int(out, "interleaved", 1);
}

static void with_gate(Tower *tower) {
    Emitter *out = tower->out;
    if (tower->design.clamps_experts) {
        with_text(out, "activation", "Swish");
        with_real(out, "alpha", positive_raw(tower, "swiglu_alpha", 1.702));
        with_real(out, "limit", positive_raw(tower, "swiglu_limit", 7));
        return;
    }
    if (tower->activation->is_squared)
        emit_refusal(out, "experts with a squared activation are not supported");
    with_text(out, "activation", tower->activation->type);
    with_activation_options(out, tower->activation);
}

static int module_of_experts(const Tower *tower, const Storage *storage) {
    if (!storage->is_stacked)
        return storage->layer->expert_list;
    return module_around(tower->builder, weights_of(tower, storage->matrices[0].slot).module,
                         weights_of(tower, SLOT_EXPERT_DOWN).module);
}

int routed_experts(Tower *tower, int x) {
    Emitter *out = tower->out;
    Choice choice = route(tower, x);
    Storage storage = find_storage(tower);
    IntVec operands = {0};
    vec_push(&operands, x);
    vec_push(&operands, choice.chosen);
    vec_push(&operands, choice.shares);
    take_experts(tower, &storage, &operands);
    emit_enter(out, module_of_experts(tower, &storage));
    int result = emit(out, "RoutedExperts", "experts", (Operands){operands.items, operands.count});
    vec_free(&operands);
    with_domain(out, OUR_DOMAIN);
    with_int(out, "experts", tower->sizes->experts);
    with_int(out, "inner", tower->sizes->mlp_width);
    with_gate(tower);
    with_storage(tower, &storage);
    return result;
}
