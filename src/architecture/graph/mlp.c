/* The second half of a layer: a plain or gated MLP, or experts with a shared one beside them. */
#include "architecture/graph/builder.h"

typedef struct {
    Slot gate_up, gate, up, down;
} MlpSlots;

static int gated(Tower *tower, const MlpSlots *slots, int x, int64_t inner) {
    Emitter *out = tower->out;
    Biased bias = biased(tower, BIAS_MLP);
    int halves[2];
    Slot fused = tower->design.up_holds_gate ? slots->up : slots->gate_up;
    if (has_weight(tower, fused)) {
        int both = linear(tower, fused, "gate_up", x, tower->width, 2 * inner, bias);
        emit_split(out, (const char *[]){"gate", "up", NULL}, both, INTS(inner, inner), halves);
    } else {
        halves[0] = linear(tower, slots->gate, "gate", x, tower->width, inner, bias);
        halves[1] = linear(tower, slots->up, "up", x, tower->width, inner, bias);
    }
    const Activation *activation = tower->activation;
    if (!activation->gated_type)
        return emit(out, "Mul", "gated",
                    OF(activate(out, activation, "activated", halves[0]), halves[1]));
    int result = emit(out, activation->gated_type, "gated", OF(halves[0], halves[1]));
    with_activation_options(out, activation);
    return result;
}

static int mlp(Tower *tower, const MlpSlots *slots, const char *name, int x, int64_t inner) {
    Emitter *out = tower->out;
    Biased bias = biased(tower, BIAS_MLP);
    Slot first = has_weight(tower, slots->gate_up) ? slots->gate_up : slots->up;
    emit_enter(out, module_above(tower->builder, weights_of(tower, first).module));
    if (tower->design.is_gated) {
        x = gated(tower, slots, x, inner);
    } else {
        x = linear(tower, slots->up, "up", x, tower->width, inner, bias);
        x = activate(out, tower->activation, "activated", x);
    }
    emit_enter(out, weights_of(tower, slots->down).module);
    return linear(tower, slots->down, name, x, inner, tower->width, bias);
}

int feed_forward(Tower *tower, int x) {
    static const MlpSlots dense = {SLOT_GATE_UP, SLOT_GATE, SLOT_UP, SLOT_DOWN};
    static const MlpSlots shared = {SLOT_SHARED_GATE_UP, SLOT_SHARED_GATE, SLOT_SHARED_UP,
                                    SLOT_SHARED_DOWN};
    int64_t inner = tower->sizes->mlp_width;
    if (!tower->design.routing || tower->sizes->experts < 1)
        return mlp(tower, &dense, "mlp", x, inner);
    int routed = routed_experts(tower, x);
    int64_t count = setting_int(tower->settings, SETTING_SHARED_EXPERTS, 1);
    if (tower->design.routing != ROUTING_GROUPED || !count)
        return routed;
    int whole = module_above(tower->builder, weights_of(tower, SLOT_ROUTER).module);
    int beside = mlp(tower, &shared, "shared", x, CLAMP(count, 0, INT16_MAX) * inner);
    emit_enter(tower->out, whole);
    return emit(tower->out, "Add", "mlp", OF(routed, beside));
}
