/* The options for a model in GGUF: how the converter stores it, and what its keys leave implied. */
#include "architecture/gguf/conversion.h"
#include "architecture/graph/builder.h"

/* Keys that change the maths in a way that is not built, and the values that change nothing. */
static const struct {
    const char *key;
    double harmless;
} foreign_keys[] = {
    {"attention.scale", 0},
    {"attention.clamp_kqv", 0},
    {"attention.max_alibi_bias", 0},
    {"attention.temperature_scale", 0},
    {"embedding_scale", 1},
    {"residual_scale", 1},
    {"logit_scale", 1},
    {"rope.dimension_sections", 0},
    {"rope.scaling.yarn_ext_factor", 1},
};

bool check_conversion(Builder *builder, Error *why) {
    Conversion conversion = conversion_of(builder->part);
    if (!conversion.keys)
        return true;
    if (!conversion.is_known || builder->design->assembly != ASSEMBLY_TEXT)
        return fail(why, "the GGUF architecture '%.100s' is not supported",
                    conversion.architecture);
    if (conversion_setting(&conversion, "pooling_type", 0) > 0)
        builder->task = TASK_BASE; /* a model for embeddings */
    return true;
}

/* What the converter has done to the weights is not to be done again. */
static void tune_storage(Tower *tower, unsigned changes) {
    Design *design = &tower->design;
    design->rotates_neighbours |= (changes & CHANGE_INTERLEAVED) != 0;
    design->fuses_by_head &= !(changes & CHANGE_GATHERED);
    design->is_transposed &= !(changes & CHANGE_TRANSPOSED);
    design->norms_add_one &= !(changes & CHANGE_SHIFTED);
    design->up_holds_gate = has_weight(tower, SLOT_QKV) && !has_weight(tower, SLOT_GATE);
}

static void refuse_unless(Tower *tower, const char *key, double harmless) {
    const Meta *value = setting_raw(tower->settings, key);
    if (value && setting_as_real(value, harmless + 1) != harmless)
        emit_refusal(tower->out, "the setting %s is not supported", key);
}

/* No key speaks of biases. */
static void find_biases(Tower *tower) {
    static const struct {
        unsigned biases;
        Slot slots[3];
    } signs[] = {{BIAS_QKV, {SLOT_QUERY, SLOT_QKV, SLOT_KV_A}},
                 {BIAS_OUTPUT, {SLOT_ATTENTION_OUTPUT}},
                 {BIAS_MLP, {SLOT_DOWN}}};
    Design *design = &tower->design;
    for (int i = 0; i < COUNT_OF(signs); i++) {
        unsigned optional = signs[i].biases & design->optional_biases;
        design->biases &= ~optional;
        for (int k = 0; k < COUNT_OF(signs[i].slots) && signs[i].slots[k]; k++)
            if (weights_of(tower, signs[i].slots[k]).bias != NONE)
                design->biases |= optional;
    }
}

static void find_routing(Tower *tower) {
    enum { SOFTMAX = 1, SIGMOID = 2 };
    Design *design = &tower->design;
    if (text_equal(tower->settings->family, "llama") && tower->stack->experts > 0) {
        design->routing = ROUTING_SOFTMAX; /* Mixtral */
        design->always_normalizes = true;
    }
    refuse_unless(tower, "expert_gating_func",
                  design->routing == ROUTING_GROUPED ? SIGMOID : SOFTMAX);
    if (design->routing != ROUTING_GROUPED)
        refuse_unless(tower, "expert_weights_scale", 1);
}

/* The largest Gemmas scale their scores by the width over the heads, and not by a head's size.
 * llama.cpp knows them by their depth. */
static bool is_largest_gemma(const Tower *tower) {
    const char *family = tower->settings->family;
    int layers = tower->stack->layer_count;
    return (text_equal(family, "gemma2") && layers == 46) ||
           (text_equal(family, "gemma3_text") && layers == 62);
}

static void tune_by_keys(Tower *tower) {
    Design *design = &tower->design;
    for (int i = 0; i < COUNT_OF(foreign_keys); i++)
        refuse_unless(tower, foreign_keys[i].key, foreign_keys[i].harmless);
    if (!has_weight(tower, SLOT_ROTARY_LONG_FACTORS))
        refuse_unless(tower, "rope.scaling.attn_factor", 1);
    find_biases(tower);
    find_routing(tower);
    design->may_rotate_part = true;
    design->needs_rope_type = false;
    design->scales_by_width = is_largest_gemma(tower);
    design->has_types &= has_weight(tower, SLOT_TYPE_EMBEDDING); /* DistilBERT is a "bert" */
    design->has_local_rotation |= text_equal(tower->settings->family, "olmo2"); /* for OLMo 3 */
}

void tune_for_conversion(Tower *tower) {
    if (!tower->settings->prefix)
        return;
    tune_storage(tower, conversion_of(tower->builder->part).changes);
    tune_by_keys(tower);
}

const char *implied_rope_type(const Tower *tower) {
    const char *type = setting_text(tower->settings, SETTING_ROPE_TYPE);
    if (has_weight(tower, SLOT_ROTARY_LONG_FACTORS))
        return "longrope";
    if (type && !text_equal(type, "linear"))
        return text_equal(type, "none") ? "default" : type;
    return setting_real(tower->settings, SETTING_ROPE_FACTOR, 0) == 0 ? "default" : "linear";
}

static int expand_by_head(Tower *tower, Slot slot, const char *name, int latent, Ints shape,
                          const char *equation) {
    Weights weights = weights_needed(tower, slot);
    int matrices = take(tower->builder, weights.weight, shape);
    int outer = emit_enter(tower->out, weights.module);
    int result = emit(tower->out, "Einsum", name, OF(latent, matrices));
    with_text(tower->out, "equation", equation);
    emit_enter(tower->out, outer);
    return emit_as_activation(tower->out, result);
}

void expand_latent_apart(Tower *tower, int latent, int expanded[2]) {
    const BlueprintLayer *sizes = tower->sizes;
    int64_t plain = sizes->key_size - sizes->rope_size;
    spare_tensor(tower->builder, weights_of(tower, SLOT_KV_B).weight); /* some files have both */
    expanded[0] = expand_by_head(tower, SLOT_KEY_B, "key_plain", latent,
                                 INTS(sizes->heads, sizes->kv_rank, plain), "bsr,hrk->bhsk");
    expanded[1] =
        expand_by_head(tower, SLOT_VALUE_B, "value", latent,
                       INTS(sizes->heads, sizes->value_size, sizes->kv_rank), "bsr,hvr->bhsv");
}
