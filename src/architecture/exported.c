#include "architecture/exported.h"

#define WEIGHT "weight"
#define BIAS "bias"

enum { LABELLED_INPUTS = 9 };

typedef struct {
    const char *type;
    const char *labels[LABELLED_INPUTS];
    Axes axes; /* of the weight */
    bool may_be_turned;
} Roles;

static const Roles roles[] = {
    {"MatMul", .labels = {[1] = WEIGHT}, AXES_IN_OUT},
    {"Gemm", .labels = {[1] = WEIGHT, BIAS}, AXES_IN_OUT},
    {"FusedMatMul", .labels = {[1] = WEIGHT}, AXES_IN_OUT},
    {"FusedGemm", .labels = {[1] = WEIGHT, BIAS}, AXES_IN_OUT},
    {"QGemm", .labels = {[3] = WEIGHT, [6] = BIAS}, AXES_IN_OUT},
    {"QLinearMatMul", .labels = {[3] = WEIGHT}, AXES_IN_OUT},
    {"MatMulInteger", .labels = {[1] = WEIGHT}, AXES_IN_OUT, true},
    {"MatMulIntegerToFloat", .labels = {[1] = WEIGHT, [6] = BIAS}, AXES_IN_OUT, true},
    {"DynamicQuantizeMatMul", .labels = {[1] = WEIGHT, [4] = BIAS}, AXES_IN_OUT, true},
    {"MatMulNBits", .labels = {[1] = WEIGHT, [5] = BIAS}, AXES_OUT_IN, true},
    {"MatMulBnb4", .labels = {[1] = WEIGHT}, AXES_OUT_IN, true},
    {"FULLY_CONNECTED", .labels = {[1] = WEIGHT, BIAS}, AXES_OUT_IN},
    {"Conv", .labels = {[1] = WEIGHT, BIAS}},
    {"FusedConv", .labels = {[1] = WEIGHT, BIAS}},
    {"ConvTranspose", .labels = {[1] = WEIGHT, BIAS}},
    {"ConvInteger", .labels = {[1] = WEIGHT}},
    {"QLinearConv", .labels = {[3] = WEIGHT, [8] = BIAS}},
    {"Gather", .labels = {WEIGHT}},
    {"GatherBlockQuantized", .labels = {WEIGHT}},
    {"PRelu", .labels = {[1] = WEIGHT}},
    {"LayerNormalization", .labels = {[1] = WEIGHT, BIAS}},
    {"RMSNormalization", .labels = {[1] = WEIGHT}},
    {"SimplifiedLayerNormalization", .labels = {[1] = WEIGHT}},
    {"GroupNormalization", .labels = {[1] = WEIGHT, BIAS}},
    {"InstanceNormalization", .labels = {[1] = WEIGHT, BIAS}},
    {"BatchNormalization", .labels = {[1] = WEIGHT, BIAS, "running_mean", "running_var"}},
    {"LSTM", .labels = {[1] = "weight_ih", "weight_hh", BIAS}},
    {"GRU", .labels = {[1] = "weight_ih", "weight_hh", BIAS}},
    {"RNN", .labels = {[1] = "weight_ih", "weight_hh", BIAS}},
    {"DynamicQuantizeLSTM", .labels = {[1] = "weight_ih", "weight_hh", BIAS}},
};

static const Roles *roles_of(const Op *op) {
    for (int i = 0; i < COUNT_OF(roles); i++)
        if (text_equal(op->type, roles[i].type))
            return &roles[i];
    return NULL;
}

static bool transposes_weight(const Op *op) {
    const Attribute *flag = op_attribute(op, "transB");
    return flag && flag->kind == ATTRIBUTE_INT && flag->count == 1 && flag->ints[0];
}

WeightRole exported_role(const Op *op, int value) {
    const Roles *own = roles_of(op);
    for (int i = 0; own && i < MIN(op->inputs.count, LABELLED_INPUTS); i++) {
        if (op->inputs.items[i] != value || !own->labels[i])
            continue;
        if (!own->axes || !text_equal(own->labels[i], WEIGHT))
            return (WeightRole){.label = own->labels[i]};
        return (WeightRole){WEIGHT, transposes_weight(op) ? AXES_OUT_IN : own->axes,
                            own->may_be_turned};
    }
    return (WeightRole){0};
}

int exported_bias(const Op *op) {
    const Roles *own = roles_of(op);
    for (int i = 0; own && i < MIN(op->inputs.count, LABELLED_INPUTS); i++)
        if (text_equal(own->labels[i], BIAS))
            return op->inputs.items[i];
    return NONE;
}

bool exported_hands_on(const Op *op, int value) {
    static const char *const types[] = {
        "Identity", "Cast", "DequantizeLinear", "QuantizeLinear", "DEQUANTIZE", "DENSIFY", NULL};
    return op->inputs.count && op->inputs.items[0] == value && op->outputs.count &&
           op->outputs.items[0] != NONE && text_index(op->type, types) != NONE;
}

static bool cut_suffix(const char *name, size_t *length, const char *suffix) {
    size_t size = strlen(suffix);
    if (*length <= size || memcmp(name + *length - size, suffix, size) != 0)
        return false;
    *length -= size;
    return true;
}

size_t exported_stem(const char *name, bool *transposed) {
    static const char *const suffixes[] = {"_quantized", "_Q2", "_Q4", "_Q8", "_Bnb4", "_DQ"};
    size_t length = strlen(name);
    for (int i = 0; i < COUNT_OF(suffixes); i++)
        cut_suffix(name, &length, suffixes[i]);
    bool found = cut_suffix(name, &length, "_Transposed");
    if (transposed)
        *transposed = found;
    return length;
}

bool exported_is_factor(const char *name) {
    return text_ends(name, "_scale") || text_ends(name, "_zero_point");
}

bool exported_is_renamed(const Tensor *tensor) {
    if (!tensor->aliased)
        return false;
    const char *path = tensor_path(tensor);
    Text name = {0};
    bool renamed = strncmp(tensor_add_name(&name, tensor), path, exported_stem(path, NULL)) != 0;
    text_free(&name);
    return renamed;
}

bool exported_is_constant(const Tensor *tensor) {
    const char *label = tensor->label;
    if (!tensor->aliased)
        return tensor->kind == KIND_BUFFER && tensor->label_is_path && !exported_is_dotted(label);
    bool has_role =
        text_starts(label, WEIGHT) || text_starts(label, BIAS) || text_starts(label, "running_");
    return !has_role && exported_is_renamed(tensor);
}

/* Exporters number their own values as in "input.1". */
bool exported_is_dotted(const char *name) {
    const char *last = strrchr(name, '.');
    return last && last[1] && !text_is_digit(last[1]) && !strchr(name, '/');
}

bool exported_is_own_name(const char *name) {
    return exported_is_dotted(name) && !strstr(name, ".MatMul.");
}

static bool swaps_axes(const Op *op) {
    const Attribute *order = op_attribute(op, "perm");
    bool keeps_order = order && order->kind == ATTRIBUTE_INT && order->count && !order->ints[0];
    return text_equal(op->type, "Transpose") && !keeps_order && op->outputs.count &&
           op->outputs.items[0] != NONE;
}

WeightRole exported_role_in(const Graph *graph, int value) {
    bool turned = false;
    for (int step = 0; step < LONGEST_DETOUR && graph->values.items[value].consumer_count; step++) {
        const Value *own = &graph->values.items[value];
        for (int i = 0; i < own->consumer_count; i++) {
            WeightRole role = exported_role(&graph->ops.items[own->consumers[i]], value);
            if (!role.axes)
                continue;
            if (turned)
                role.axes = role.axes == AXES_IN_OUT ? AXES_OUT_IN : AXES_IN_OUT;
            return role;
        }
        const Op *op = &graph->ops.items[own->consumers[0]];
        if (swaps_axes(op))
            turned = !turned;
        else if (!exported_hands_on(op, value))
            break;
        value = op->outputs.items[0];
    }
    return (WeightRole){0};
}

Axes exported_axes_of(const Model *model, const Graph *graph, const Tensor *tensor) {
    for (int i = 0; i < graph->values.count; i++) {
        int held = graph->values.items[i].tensor;
        if (held == NONE || model_tensor(model, held) != tensor)
            continue;
        Axes axes = exported_role_in(graph, i).axes;
        if (axes != AXES_UNKNOWN)
            return axes;
    }
    return AXES_UNKNOWN;
}
