/* Rotary positions, and the ways of stretching them to a longer context. */
#include "architecture/graph/builder.h"

#include <float.h>
#include <math.h>

enum { MOST_PAIRS = 2048 };

typedef struct {
    Tower *tower;
    bool is_local;
    int length; /* a value */
    int pairs;
    double base;
    double scales[MOST_PAIRS]; /* of the frequencies that the base gives */
    double gain;               /* of the cosines and sines */
} Rope;

static const Meta *option_of(const Tower *tower, bool is_local, const char *name) {
    char keys[256];
    if (is_local)
        snprintf(keys, sizeof keys, "rope_parameters.sliding_attention.%s", name);
    else
        snprintf(keys, sizeof keys,
                 "rope_scaling.%s rope_parameters.full_attention.%s rope_parameters.%s", name, name,
                 name);
    return setting_raw(tower->settings, keys);
}

/* A 0 stands for one that is not given. */
static double option(const Rope *rope, const char *name, double otherwise) {
    const Meta *value = option_of(rope->tower, rope->is_local, name);
    return positive(rope->tower, setting_as_real(value, 1) == 0 ? NULL : value, name, otherwise);
}

static double context_of(const Rope *rope) {
    return positive(rope->tower, setting_find(rope->tower->settings, SETTING_CONTEXT),
                    "max_position_embeddings", NAN);
}

static double original_context_of(const Rope *rope) {
    const char *name = "original_max_position_embeddings";
    const Meta *value = option_of(rope->tower, rope->is_local, name);
    const Meta *of_all = setting_find(rope->tower->settings, SETTING_ROPE_ORIGINAL_CONTEXT);
    if (of_all && !rope->is_local)
        value = of_all;
    return value ? positive(rope->tower, value, name, NAN) : context_of(rope);
}

static const Meta *factor_setting(const Rope *rope) {
    if (rope->is_local)
        return option_of(rope->tower, true, "factor");
    return setting_find(rope->tower->settings, SETTING_ROPE_FACTOR);
}

static double factor_of(const Rope *rope) {
    return positive(rope->tower, factor_setting(rope), "rope_scaling.factor", NAN);
}

static double factor_or_ratio(const Rope *rope) {
    return factor_setting(rope) ? factor_of(rope) : context_of(rope) / original_context_of(rope);
}

static double exponent_of(const Rope *rope, int pair) {
    return -(double)pair / rope->pairs;
}

/* Radians for each position. The base is a value of its own, so that a diff shows it. */
static int scale_nothing(Rope *rope) {
    Emitter *out = rope->tower->out;
    double exponents[MOST_PAIRS];
    for (int i = 0; i < rope->pairs; i++)
        exponents[i] = exponent_of(rope, i);
    int base = emit_f32(out, "base", rope->base);
    return emit(out, "Pow", "rope_base",
                OF(base, emit_f32s(out, "exponents", exponents, rope->pairs)));
}

static int scale_each(Rope *rope) {
    Emitter *out = rope->tower->out;
    for (int i = 0; i < rope->pairs; i++)
        if (!(fabs(rope->scales[i]) <= FLT_MAX))
            return emit_refusal(out, "the rotary settings give no finite frequencies");
    int plain = scale_nothing(rope);
    return emit(out, "Mul", "rope_scaling",
                OF(plain, emit_f32s(out, "scales", rope->scales, rope->pairs)));
}

static int scale_linearly(Rope *rope) {
    double factor = factor_of(rope);
    for (int i = 0; i < rope->pairs; i++)
        rope->scales[i] = 1 / factor;
    return scale_each(rope);
}

/* Pair `i` goes from its own frequency, at a share of 0, to one `factor` times lower at 1. */
static void slow_down(Rope *rope, int i, double factor, double share) {
    share = CLAMP(share, 0, 1);
    rope->scales[i] = 1 - share + share / factor;
}

/* GGUF has the divisors as weights. */
static int divide_by_weight(Rope *rope, Slot slot, int frequencies) {
    Tower *tower = rope->tower;
    Weights weights = weights_needed(tower, slot);
    int divisors = take(tower->builder, weights.weight, INTS(rope->pairs));
    int outer = emit_enter(tower->out, weights.module);
    frequencies = emit(tower->out, "Div", "frequencies", OF(frequencies, divisors));
    emit_enter(tower->out, outer);
    return frequencies;
}

static int scale_as_llama3(Rope *rope) {
    double factor = factor_of(rope);
    double fewest = option(rope, "low_freq_factor", NAN);
    double most = option(rope, "high_freq_factor", NAN);
    double context = original_context_of(rope);
    for (int i = 0; i < rope->pairs; i++) {
        double turns = context * pow(rope->base, exponent_of(rope, i)) / (2 * M_PI);
        if (turns < fewest)
            slow_down(rope, i, factor, 1);
        else if (turns < most)
            slow_down(rope, i, factor, (most - turns) / (most - fewest));
    }
    return scale_each(rope);
}

static double yarn_gain(double factor, double strength) {
    return factor <= 1 ? 1 : 1 + 0.1 * strength * log(factor);
}

/* The pair, as a fraction, that turns so often within the original context. */
static double pair_that_turns(const Rope *rope, double turns) {
    return rope->pairs * log(original_context_of(rope) / (2 * M_PI * turns)) / log(rope->base);
}

/* GGUF keeps one number for both of DeepSeek's, which are equal in its models. */
static double strength_of(const Rope *rope, const char *name) {
    const Meta *tenth = setting_raw(rope->tower->settings, "rope.scaling.yarn_log_multiplier");
    if (setting_as_real(tenth, 0) != 0)
        return 10 * positive(rope->tower, tenth, name, 0);
    return option(rope, name, 0);
}

static int scale_as_yarn(Rope *rope) {
    double factor = factor_or_ratio(rope);
    double first = pair_that_turns(rope, option(rope, "beta_fast", 32));
    double last = pair_that_turns(rope, option(rope, "beta_slow", 1));
    if (setting_as_bool(option_of(rope->tower, rope->is_local, "truncate"), true)) {
        first = floor(first);
        last = ceil(last);
    }
    first = MAX(first, 0);
    last = MIN(last, 2 * rope->pairs - 1);
    for (int i = 0; i < rope->pairs; i++)
        slow_down(rope, i, factor, (i - first) / (last == first ? 0.001 : last - first));
    double own = strength_of(rope, "mscale");
    double of_all = strength_of(rope, "mscale_all_dim");
    double gain = yarn_gain(factor, 1);
    if (own && of_all)
        gain = yarn_gain(factor, own) / yarn_gain(factor, of_all);
    rope->gain = option(rope, "attention_factor", gain);
    return scale_each(rope);
}

/* Past the context, the base grows with the length. */
static int scale_dynamically(Rope *rope) {
    Emitter *out = rope->tower->out;
    double factor = factor_of(rope);
    double exponents[MOST_PAIRS];
    for (int i = 0; i < rope->pairs; i++)
        exponents[i] = -(double)i / MAX(rope->pairs - 1, 1);
    int length = emit_cast(out, "length", rope->length, DTYPE(F32));
    int stretch =
        emit(out, "Mul", "stretch", OF(length, emit_f32(out, "rate", factor / context_of(rope))));
    stretch = emit(out, "Add", "stretch", OF(stretch, emit_f32(out, "offset", 1 - factor)));
    stretch = emit(out, "Max", "stretch", OF(stretch, emit_f32(out, "one", 1)));
    int slowing =
        emit(out, "Pow", "slowing", OF(stretch, emit_f32s(out, "powers", exponents, rope->pairs)));
    return emit(out, "Mul", "frequencies", OF(scale_nothing(rope), slowing));
}

static int divide_by_list(Rope *rope, const char *name, Slot slot) {
    if (rope->tower->settings->prefix)
        return divide_by_weight(rope, slot, scale_nothing(rope));
    const Meta *list = option_of(rope->tower, rope->is_local, name);
    if (!list || list->kind != META_LIST || list->count != rope->pairs)
        return emit_refusal(rope->tower->out, "the setting %s is not a list of %d numbers", name,
                            rope->pairs);
    const Meta *item = list->first;
    for (int i = 0; i < rope->pairs; i++, item = item->next)
        rope->scales[i] = 1 / setting_as_real(item, NAN);
    return scale_each(rope);
}

/* Each frequency has a divisor for sequences within the original context, and one for longer. */
static int scale_as_longrope(Rope *rope) {
    Emitter *out = rope->tower->out;
    double context = original_context_of(rope);
    double factor = factor_or_ratio(rope);
    rope->gain =
        option(rope, "attention_factor", factor <= 1 ? 1 : sqrt(1 + log(factor) / log(context)));
    int limit = emit_int(out, "original_context", (int64_t)MIN(context, 0x1p62));
    int is_long = emit(out, "Greater", "is_long", OF(rope->length, limit));
    int when_long = divide_by_list(rope, "long_factor", SLOT_ROTARY_LONG_FACTORS);
    int when_short = divide_by_list(rope, "short_factor", SLOT_ROTARY_SHORT_FACTORS);
    return emit(out, "Where", "frequencies", OF(is_long, when_long, when_short));
}

static const char *type_of(const Tower *tower, bool is_local) {
    if (tower->settings->prefix && !is_local)
        return implied_rope_type(tower);
    const Meta *value = option_of(tower, is_local, "rope_type");
    if (!value)
        value = option_of(tower, is_local, "type");
    if (!value && !is_local)
        value = setting_find(tower->settings, SETTING_ROPE_TYPE);
    if (!value && tower->design.needs_rope_type)
        emit_refusal(tower->out, "the setting rope_scaling is missing");
    if (!value)
        return "default";
    if (value->kind != META_TEXT)
        return "?";
    bool is_misnamed = tower->design.yarn_means_longrope && text_equal(value->text, "yarn");
    return is_misnamed ? "longrope" : value->text;
}

static int scaled_frequencies(Rope *rope) {
    static const struct {
        const char *type;
        int (*scale)(Rope *rope);
    } scalings[] = {
        {"default", scale_nothing},     {"linear", scale_linearly}, {"llama3", scale_as_llama3},
        {"dynamic", scale_dynamically}, {"yarn", scale_as_yarn},    {"longrope", scale_as_longrope},
        {"su", scale_as_longrope},
    };
    const char *type = type_of(rope->tower, rope->is_local);
    for (int i = 0; i < COUNT_OF(scalings); i++)
        if (text_equal(type, scalings[i].type))
            return scalings[i].scale(rope);
    return emit_refusal(rope->tower->out, "the rotary scaling '%.100s' is not known", type);
}

/* 0 after a refusal. */
static int64_t rotated_size(Tower *tower) {
    const BlueprintLayer *sizes = &tower->stack->layers[0];
    const Meta *fraction = setting_find(tower->settings, SETTING_ROPE_FRACTION);
    double share = positive(tower, fraction, "partial_rotary_factor", 1);
    int64_t whole = tower->design.is_latent ? sizes->rope_size : sizes->key_size;
    int64_t size = (int64_t)((double)whole * MIN(share, 2));
    if (tower->design.may_rotate_part && !fraction)
        size = setting_int(tower->settings, SETTING_ROPE_SIZE, size);
    bool is_possible = size == whole || (size < whole && tower->design.may_rotate_part);
    if (is_possible && size > 0 && size % 2 == 0 && size <= 2 * MOST_PAIRS)
        return size;
    emit_refusal(tower->out, "a rotation of %lld of a head's %lld numbers is not supported",
                 (long long)size, (long long)whole);
    return 0;
}

static int wave(Rope *rope, const char *type, const char *name, int angles) {
    Emitter *out = rope->tower->out;
    const char *in_f32 = out->dtype == DTYPE(F32) ? name : "wave";
    int value = emit(out, type, rope->gain == 1 ? in_f32 : "wave", OF(angles));
    if (!(rope->gain <= FLT_MAX))
        return emit_refusal(out, "the rotary settings give no finite scale");
    if (rope->gain != 1)
        value = emit(out, "Mul", in_f32, OF(value, emit_f32(out, "gain", rope->gain)));
    return emit_from_f32(out, name, value);
}

static Rotation rotation_of(Tower *tower, bool is_local, int positions, int length) {
    Emitter *out = tower->out;
    int64_t size = rotated_size(tower);
    bool has_one_base =
        tower->settings->prefix && !setting_find(tower->settings, SETTING_ROPE_LOCAL_BASE);
    Setting base = is_local && !has_one_base ? SETTING_ROPE_LOCAL_BASE : SETTING_ROPE_BASE;
    Rope rope = {.tower = tower,
                 .is_local = is_local,
                 .length = length,
                 .pairs = (int)size / 2,
                 .base = positive(tower, setting_find(tower->settings, base), "rope_theta", NAN),
                 .gain = 1};
    for (int i = 0; i < rope.pairs; i++)
        rope.scales[i] = 1;
    int frequencies = scaled_frequencies(&rope);
    if (!is_local && has_weight(tower, SLOT_ROTARY_FACTORS))
        frequencies = divide_by_weight(&rope, SLOT_ROTARY_FACTORS, frequencies);
    int angles = emit(out, "Mul", "angles", OF(positions, frequencies));
    int cosines = wave(&rope, "Cos", is_local ? "local_cos" : "cos", angles);
    return (Rotation){cosines, wave(&rope, "Sin", is_local ? "local_sin" : "sin", angles), size};
}

static int kind_of_layer(const Tower *tower, const BlueprintLayer *layer) {
    return tower->design.has_local_rotation && layer->reach == REACH_SLIDING ? LOCAL : GLOBAL;
}

void prepare_rotations(Tower *tower, int x) {
    Emitter *out = tower->out;
    int length = emit_size(out, "length", x, 1);
    int shape = emit(out, "Shape", "shape", OF(x));
    with_int(out, "end", 2);
    int positions = emit(out, "Expand", "positions", OF(position_numbers(out, x), shape));
    positions = emit_cast(out, "positions", positions, DTYPE(F32));
    positions = emit_unsqueeze(out, "positions", positions, INTS(2));
    for (int i = 0; i < tower->stack->layer_count && !out->refused; i++) {
        int kind = kind_of_layer(tower, &tower->stack->layers[i]);
        if (!tower->rotations[kind].size)
            tower->rotations[kind] = rotation_of(tower, kind == LOCAL, positions, length);
    }
}

int rotate(Tower *tower, const char *name, int x, int64_t heads) {
    if (tower->design.positions != POSITIONS_ROTARY)
        return x;
    Emitter *out = tower->out;
    const Rotation *rotation = &tower->rotations[kind_of_layer(tower, tower->sizes)];
    int result = emit(out, "RotaryEmbedding", name, OF(x, rotation->cosines, rotation->sines));
    if (heads)
        with_int(out, "num_heads", heads);
    if (tower->design.rotates_neighbours)
        with_int(out, "interleaved", 1);
    if (!tower->design.is_latent && rotation->size != tower->sizes->key_size)
        with_int(out, "rotary_embedding_dim", rotation->size);
    return result;
}

double latent_score_factor(Tower *tower) {
    Rope rope = {.tower = tower};
    double strength = strength_of(&rope, "mscale_all_dim");
    if (!strength || text_equal(type_of(tower, false), "default"))
        return 1;
    double gain = yarn_gain(factor_of(&rope), strength);
    return gain * gain;
}
