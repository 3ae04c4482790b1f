/* TFLite's ops that ONNX has too, at most with their arguments in other places. A TFLite file
 * records every size that is fixed, so the rules matter only for those that are open. */
#include "analysis/shapes/inference.h"

#define NUMBER_ATTRIBUTE(key, number)                               \
    {                                                               \
        key, ATTRIBUTE_INT, .count = 1, .ints = (const int64_t[]) { \
            number                                                  \
        }                                                           \
    }

/* Applies the rule of ONNX's `type` to an op that is otherwise `like`. */
static void borrow(Call *call, const char *type, Op like) {
    like.type = type;
    like.domain = NULL;
    Call borrowed = *call;
    borrowed.op = &like;
    rulebook_find(&call->inference->for_shapes, &like)->apply(&borrowed);
}

static Op with_attributes(const Call *call, const Attribute *attributes, int count) {
    Op like = *call->op;
    like.attributes = attributes;
    like.attribute_count = count;
    return like;
}

/* A list of the op's under ONNX's name for it. */
static Attribute renamed(const Attribute *list, const char *name) {
    Attribute copy = *list;
    copy.name = name;
    return copy;
}

static const struct {
    const char *own, *onnx;
} twins[] = {
    {"ADD", "Add"},
    {"MUL", "Mul"},
    {"SUB", "Sub"},
    {"DIV", "Div"},
    {"FLOOR_MOD", "Mod"},
    {"MINIMUM", "Min"},
    {"MAXIMUM", "Max"},
    {"NEG", "Neg"},
    {"ABS", "Abs"},
    {"EQUAL", "Equal"},
    {"LESS", "Less"},
    {"GREATER", "Greater"},
    {"LESS_EQUAL", "LessOrEqual"},
    {"GREATER_EQUAL", "GreaterOrEqual"},
    {"LOGICAL_AND", "And"},
    {"LOGICAL_OR", "Or"},
    {"LOGICAL_NOT", "Not"},
    {"SELECT_V2", "Where"},
    {"TILE", "Tile"},
    {"RANGE", "Range"},
    {"BROADCAST_TO", "Expand"},
    {"CONCATENATION", "Concat"},
    {"EXPAND_DIMS", "Unsqueeze"},
    {"GATHER_ND", "GatherND"},
    {"TOPK_V2", "TopK"},
    {"MEAN", "ReduceMean"},
    {"SUM", "ReduceSum"},
    {"REDUCE_PROD", "ReduceProd"},
    {"REDUCE_MAX", "ReduceMax"},
    {"REDUCE_MIN", "ReduceMin"},
};

static const char *twin_of(const Call *call, const char *otherwise) {
    for (int i = 0; i < COUNT_OF(twins); i++)
        if (text_equal(twins[i].own, call->op->type))
            return twins[i].onnx;
    return otherwise;
}

static void rule_broadcast(Call *call) {
    borrow(call, "Pow", *call->op);
}

/* An activation would change the elements that are followed. */
static void rule_twin(Call *call) {
    if (!op_attribute(call->op, "fused_activation_function"))
        borrow(call, twin_of(call, "Identity"), *call->op);
    else if (!text_equal(call->op->type, "CONCATENATION"))
        rule_broadcast(call);
}

/* ONNX's division rounds towards zero. */
static void rule_floor_divide(Call *call) {
    bool is_plain = true;
    for (int i = 0; i < 2; i++)
        for (int k = 0; input(call, i)->items && k < input(call, i)->count; k++)
            is_plain &= size_least(input(call, i)->items[k]) >= 0;
    borrow(call, is_plain ? "Div" : "Pow", *call->op);
}

/* Its condition may be of the first axis alone. */
static void rule_select(Call *call) {
    if (input_rank(call, 0) == input_rank(call, 1))
        borrow(call, "Where", *call->op);
    else
        put(call, 0, input_dtype(call, 1), shape_of(input(call, 1)));
}

static void rule_reshape(Call *call) {
    const Attribute *listed = op_attribute(call->op, "new_shape");
    Attribute attributes[2] = {NUMBER_ATTRIBUTE("allowzero", 1)};
    bool is_listed = listed && !has_input(call, 1);
    if (is_listed)
        attributes[1] = renamed(listed, "shape");
    if (is_listed || input_rank(call, 1) == 1)
        borrow(call, "Reshape", with_attributes(call, attributes, is_listed ? 2 : 1));
}

static void rule_squeeze(Call *call) {
    const Attribute *listed = op_attribute(call->op, "squeeze_dims");
    bool has_axes = listed && listed->count;
    Attribute axes = has_axes ? renamed(listed, "axes") : (Attribute){0};
    borrow(call, "Squeeze", with_attributes(call, &axes, has_axes ? 1 : 0));
}

static void rule_reduce(Call *call) {
    Attribute attributes[] = {NUMBER_ATTRIBUTE("keepdims", int_attribute(call, "keep_dims", 0)),
                              NUMBER_ATTRIBUTE("noop_with_empty_axes", 1)};
    borrow(call, twin_of(call, "ReduceL1"), with_attributes(call, attributes, 2));
}

static void rule_arg_extreme(Call *call) {
    Attribute drops = NUMBER_ATTRIBUTE("keepdims", 0);
    if (has_input(call, 1))
        borrow(call, "ReduceL1", with_attributes(call, &drops, 1));
}

static void rule_product(Call *call) {
    Attribute attributes[] = {NUMBER_ATTRIBUTE("transA", int_attribute(call, "adj_x", 0)),
                              NUMBER_ATTRIBUTE("transB", int_attribute(call, "adj_y", 0))};
    borrow(call, "MatMul", with_attributes(call, attributes, 2));
}

static void rule_gather(Call *call) {
    if (!int_attribute(call, "batch_dims", 0))
        borrow(call, "Gather", *call->op);
}

static void rule_lookup(Call *call) {
    if (call->op->inputs.count != 2)
        return;
    Op like = with_attributes(call, NULL, 0);
    like.inputs.items = (int[]){call->op->inputs.items[1], call->op->inputs.items[0]};
    borrow(call, "Gather", like);
}

/* SPLIT has its axis first, and SPLIT_V after the data and the sizes, of which one may be -1. */
static void rule_split(Call *call) {
    bool has_sizes = text_equal(call->op->type, "SPLIT_V");
    Size axis = scalar_input(call, has_sizes ? 2 : 0);
    Sizes sizes = has_sizes ? items_of(input(call, 1)) : (Sizes){0};
    for (int i = 0; i < sizes.count; i++)
        if (size_least(sizes.at[i]) < 0)
            return;
    if (axis.kind != SIZE_NUMBER || call->op->inputs.count < 2)
        return;
    Attribute along = NUMBER_ATTRIBUTE("axis", axis.number);
    Op like = with_attributes(call, &along, 1);
    like.inputs = has_sizes ? (Indices){like.inputs.items, 2} : (Indices){like.inputs.items + 1, 1};
    borrow(call, "Split", like);
}

const Rule tflite_twin_rules[] = {
    {"ADD MUL SUB DIV FLOOR_MOD MINIMUM MAXIMUM NEG ABS EQUAL LESS GREATER LESS_EQUAL "
     "GREATER_EQUAL LOGICAL_AND LOGICAL_OR LOGICAL_NOT SELECT_V2 TILE RANGE BROADCAST_TO "
     "CONCATENATION EXPAND_DIMS GATHER_ND TOPK_V2",
     rule_twin, TFLITE},
    {"POW SQUARED_DIFFERENCE NOT_EQUAL ADD_N ATAN2 PRELU BITWISE_XOR RIGHT_SHIFT", rule_broadcast,
     TFLITE},
    {"CEIL COMPLEX_ABS COS CUMSUM DENSIFY DEQUANTIZE DYNAMIC_UPDATE_SLICE ELU EXP FAKE_QUANT FLOOR "
     "GELU HARD_SWISH IMAG L2_NORMALIZATION LEAKY_RELU LOCAL_RESPONSE_NORMALIZATION LOG LOGISTIC "
     "LOG_SOFTMAX MATRIX_SET_DIAG QUANTIZE REAL RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 "
     "REVERSE_SEQUENCE REVERSE_V2 ROUND RSQRT SIGN SIN SOFTMAX SQRT SQUARE TANH ZEROS_LIKE",
     rule_like_input, TFLITE},
    {"FLOOR_DIV", rule_floor_divide, TFLITE},
    {"SELECT", rule_select, TFLITE},
    {"RESHAPE", rule_reshape, TFLITE},
    {"SQUEEZE", rule_squeeze, TFLITE},
    {"MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL", rule_reduce, TFLITE},
    {"ARG_MAX ARG_MIN", rule_arg_extreme, TFLITE},
    {"BATCH_MATMUL", rule_product, TFLITE},
    {"GATHER", rule_gather, TFLITE},
    {"EMBEDDING_LOOKUP", rule_lookup, TFLITE},
    {"SPLIT SPLIT_V", rule_split, TFLITE},
    {0},
};
