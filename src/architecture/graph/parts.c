/* The smallest parts: numbers from the config, linear layers, norms and activations. */
#include "architecture/graph/builder.h"
#include "architecture/words.h"

#include <float.h>
#include <math.h>

double positive(Tower *tower, const Meta *value, const char *meaning, double otherwise) {
    if (!value && !isnan(otherwise))
        return otherwise;
    double number = setting_as_real(value, NAN);
    if (number >= FLT_MIN && number <= FLT_MAX)
        return number;
    int length = (int)strcspn(meaning, " ");
    if (value)
        emit_refusal(tower->out, "the setting %.200s is not a number above 0", value->key);
    else
        emit_refusal(tower->out, "the setting %.*s is missing", length, meaning);
    return 1;
}

double positive_raw(Tower *tower, const char *keys, double otherwise) {
    return positive(tower, setting_raw(tower->settings, keys), keys, otherwise);
}

int64_t count_raw(Tower *tower, const char *keys, double otherwise) {
    double number = positive_raw(tower, keys, otherwise);
    if (number == floor(number) && number <= INT32_MAX)
        return (int64_t)number;
    emit_refusal(tower->out, "the setting %.*s is not a count", (int)strcspn(keys, " "), keys);
    return 1;
}

int64_t token_number(Tower *tower, const char *keys, int64_t otherwise) {
    const Meta *value = setting_raw(tower->settings, keys);
    if (!value)
        value = setting_raw(tower->builder->settings, keys);
    if (!value)
        return otherwise;
    int64_t number = setting_as_int(value, INT64_MIN);
    if (number == INT64_MIN)
        emit_refusal(tower->out, "the setting %.200s is not one token", value->key);
    return MAX(number, NONE);
}

Biased biased(const Tower *tower, unsigned which) {
    return tower->design.biases & which ? WITH_BIAS : WITHOUT_BIAS;
}

static bool is_gptq(const Builder *builder, int tensor) {
    if (tensor == NONE)
        return false;
    const DType *dtype = tensor_form(model_tensor(builder->model, tensor))->dtype;
    return dtype && text_starts(dtype->name, "gptq");
}

int linear(Tower *tower, Slot slot, const char *name, int x, int64_t inputs, int64_t outputs,
           Biased bias) {
    Builder *builder = tower->builder;
    Weights weights = weights_needed(tower, slot);
    bool is_transposed = tower->design.is_transposed && slot_is_in_layer(slot);
    if (is_kernel(builder, weights.weight)) /* even GPT-2's are turned round */
        is_transposed = !is_transposed;
    int matrix = take(builder, weights.weight,
                      is_transposed ? INTS(inputs, outputs) : INTS(outputs, inputs));
    int added = NONE;
    if (is_gptq(builder, weights.weight) && bias == WITHOUT_BIAS)
        bias = BIAS_AS_STORED; /* AutoGPTQ gave every layer one, and its kernels add it */
    if (bias == WITH_BIAS || (bias == BIAS_AS_STORED && weights.bias != NONE))
        added = take_bias(builder, weights,
                          INTS(size_along(builder, weights.weight, is_transposed ? 1 : 0)));
    int outer = emit_enter(tower->out, weights.module);
    int result = emit(tower->out, "Gemm", name, OF(x, matrix, added));
    if (!is_transposed)
        with_int(tower->out, "transB", 1);
    emit_enter(tower->out, outer);
    return result;
}

static double epsilon_of(const Tower *tower, Slot slot) {
    bool is_latent = slot == SLOT_QUERY_A_NORM || slot == SLOT_KV_A_NORM;
    return is_latent && tower->design.latent_epsilon ? tower->design.latent_epsilon
                                                     : tower->epsilon;
}

int norm(Tower *tower, Slot slot, const char *name, int x, int64_t size) {
    Emitter *out = tower->out;
    Weights weights = weights_needed(tower, slot);
    int outer = emit_enter(out, weights.module);
    int gain = take(tower->builder, weights.weight, INTS(size));
    if (tower->design.norms_add_one)
        gain = emit(out, "Add", "gain", OF(gain, emit_number(out, "one", 1)));
    int result;
    if (tower->design.is_rms)
        result = emit(out, "RMSNormalization", name, OF(x, gain));
    else
        result = emit(out, "LayerNormalization", name,
                      OF(x, gain, take_bias(tower->builder, weights, INTS(size))));
    with_real(out, "epsilon", epsilon_of(tower, slot));
    emit_enter(out, outer);
    return emit_as_activation(out, result);
}

static const Activation activations[] = {
    {"silu swish", "Swish", .gated_type = "SwiGLU"},
    {"gelu gelu_python", "Gelu", .gated_type = "GeGLU"},
    {"gelu_new gelu_fast gelu_pytorch_tanh gelu_python_tanh gelu_accurate", "Gelu", "GeGLU",
     .approximate = "tanh"},
    {"quick_gelu", "Swish", "SwiGLU", .alpha = 1.702},
    {"relu", .type = "Relu"},
    {"relu2", "Relu", .is_squared = true},
    {"leaky_relu", .type = "LeakyRelu"},
    {"mish", .type = "Mish"},
    {"hardswish", .type = "HardSwish"},
    {"sigmoid", .type = "Sigmoid"},
    {"tanh", .type = "Tanh"},
    {"linear", .type = "Identity"},
};

const Activation *activation_named(Emitter *out, const char *name) {
    for (int i = 0; i < COUNT_OF(activations); i++)
        if (words_listed(activations[i].names, name))
            return &activations[i];
    if (name)
        emit_refusal(out, "the activation '%.100s' is not known", name);
    else
        emit_refusal(out, "the config names no activation");
    return activations;
}

void with_activation_options(Emitter *out, const Activation *activation) {
    if (activation->approximate)
        with_text(out, "approximate", activation->approximate);
    if (activation->alpha)
        with_real(out, "alpha", activation->alpha);
}

int activate(Emitter *out, const Activation *activation, const char *name, int x) {
    int result = emit(out, activation->type, name, OF(x));
    with_activation_options(out, activation);
    return activation->is_squared ? emit(out, "Mul", "squared", OF(result, result)) : result;
}
