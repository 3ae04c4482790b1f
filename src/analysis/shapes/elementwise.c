/* Ops whose result has the shape of their input, or that of all inputs broadcast together. */
#include "analysis/shapes/inference.h"

#include <math.h>

typedef Size Arithmetic(Call *call, const Size *operands);
enum { MOST_OPERANDS = 3 };

/* What a value of `dtype` holds of a number. Unknown where that would wrap or is not worked out. */
static Size stored_as(const DType *dtype, Size size) {
    if (size.kind == SIZE_REAL && dtype == DTYPE(F64))
        return size;
    if (size.kind == SIZE_REAL)
        return dtype == DTYPE(F32) ? REAL((float)size.real) : UNKNOWN;
    if (size.kind == SIZE_SYMBOLIC)
        return dtype == DTYPE(I64) || dtype == DTYPE(I32) ? size : UNKNOWN;
    bool fits = dtype == DTYPE(I64) || dtype == DTYPE(BOOL) ||
                (dtype == DTYPE(I32) && size.number >= INT32_MIN && size.number <= INT32_MAX);
    return fits ? size : UNKNOWN;
}

static Sizes broadcast_inputs(const Call *call) {
    Sizes shape = shape_of(input(call, 0));
    /* Before opset 7, the second operand was fitted to the first. */
    for (int i = 1; i < call->op->inputs.count && !int_attribute(call, "broadcast", 0); i++) {
        Sizes other = shape_of(input(call, i));
        shape = broadcast(call->algebra, &shape, &other);
    }
    return shape;
}

static void put_computed(Call *call, const DType *dtype, const Sizes *shape, Arithmetic *compute,
                         int operands) {
    bool followed = false;
    for (int i = 0; i < operands && call->op->inputs.count <= MOST_OPERANDS; i++)
        followed |= input(call, i)->items != NULL;
    Sizes items;
    items.count = followed && !int_attribute(call, "broadcast", 0) ? followed_count(shape) : NONE;
    for (int position = 0; position < items.count; position++) {
        Size values[MOST_OPERANDS] = {0};
        for (int i = 0; i < operands; i++)
            values[i] = broadcast_item(input(call, i), shape, position);
        items.at[position] = stored_as(dtype, compute(call, values));
    }
    put_items(call, dtype, shape, &items);
}

static bool are_real(const Size *x) {
    return x[0].kind == SIZE_REAL && x[1].kind == SIZE_REAL;
}

static bool are_numbers(const Size *x) {
    return x[0].kind == SIZE_NUMBER && x[1].kind == SIZE_NUMBER;
}

static Size add(Call *call, const Size *x) {
    return are_real(x) ? REAL(x[0].real + x[1].real) : size_add(call->algebra, x[0], x[1]);
}

static Size subtract(Call *call, const Size *x) {
    return are_real(x) ? REAL(x[0].real - x[1].real) : size_subtract(call->algebra, x[0], x[1]);
}

static Size multiply(Call *call, const Size *x) {
    return are_real(x) ? REAL(x[0].real * x[1].real) : size_multiply(call->algebra, x[0], x[1]);
}

/* Integers are divided towards zero. */
static Size divide(Call *call, const Size *x) {
    if (are_real(x))
        return x[1].real != 0 ? REAL(x[0].real / x[1].real) : UNKNOWN;
    if (are_numbers(x) && x[1].number && x[1].number != -1)
        return NUMBER(x[0].number / x[1].number);
    return size_least(x[0]) >= 0 ? size_divide(call->algebra, x[0], x[1]) : UNKNOWN;
}

static Size modulo(Call *call, const Size *x) {
    Algebra *algebra = call->algebra;
    Size quotient =
        int_attribute(call, "fmod", 0) ? divide(call, x) : size_divide(algebra, x[0], x[1]);
    return size_subtract(algebra, x[0], size_multiply(algebra, quotient, x[1]));
}

static Size least(Call *call, const Size *x) {
    return call->op->inputs.count == 2 ? size_min(call->algebra, x[0], x[1]) : UNKNOWN;
}

static Size greatest(Call *call, const Size *x) {
    return call->op->inputs.count == 2 ? size_max(call->algebra, x[0], x[1]) : UNKNOWN;
}

static Size negate(Call *call, const Size *x) {
    return x->kind == SIZE_REAL ? REAL(-x->real) : size_subtract(call->algebra, NUMBER(0), *x);
}

static Size absolute(Call *call, const Size *x) {
    return x->kind == SIZE_REAL ? REAL(fabs(x->real))
                                : size_max(call->algebra, *x, negate(call, x));
}

static Size round_down(Call *call, const Size *x) {
    (void)call;
    return x->kind == SIZE_REAL ? REAL(floor(x->real)) : UNKNOWN;
}

static Size round_up(Call *call, const Size *x) {
    (void)call;
    return x->kind == SIZE_REAL ? REAL(ceil(x->real)) : UNKNOWN;
}

static Size square_root(Call *call, const Size *x) {
    (void)call;
    return x->kind == SIZE_REAL ? REAL(sqrt(x->real)) : UNKNOWN;
}

static Size is_above(Call *call, Size a, Size b, bool strictly) {
    if (a.kind == SIZE_REAL && b.kind == SIZE_REAL)
        return NUMBER(strictly ? a.real > b.real : a.real >= b.real);
    if (size_exceeds(call->algebra, a, b, strictly))
        return NUMBER(1);
    return size_exceeds(call->algebra, b, a, !strictly) ? NUMBER(0) : UNKNOWN;
}

static Size less(Call *call, const Size *x) {
    return is_above(call, x[1], x[0], true);
}

static Size greater(Call *call, const Size *x) {
    return is_above(call, x[0], x[1], true);
}

static Size at_most(Call *call, const Size *x) {
    return is_above(call, x[1], x[0], false);
}

static Size at_least(Call *call, const Size *x) {
    return is_above(call, x[0], x[1], false);
}

static Size equal(Call *call, const Size *x) {
    if (are_real(x))
        return NUMBER(x[0].real == x[1].real);
    if (size_equal(x[0], x[1]))
        return NUMBER(1);
    bool differ = size_exceeds(call->algebra, x[0], x[1], true) ||
                  size_exceeds(call->algebra, x[1], x[0], true);
    return differ ? NUMBER(0) : UNKNOWN;
}

static Size both(Call *call, const Size *x) {
    (void)call;
    if (size_is(x[0], 0) || size_is(x[1], 0))
        return NUMBER(0);
    return are_numbers(x) ? NUMBER(1) : UNKNOWN;
}

static Size either(Call *call, const Size *x) {
    (void)call;
    if (size_is(x[0], 1) || size_is(x[1], 1))
        return NUMBER(1);
    return are_numbers(x) ? NUMBER(0) : UNKNOWN;
}

static Size opposite(Call *call, const Size *x) {
    (void)call;
    return x->kind == SIZE_NUMBER ? NUMBER(!x->number) : UNKNOWN;
}

static Size choice(Call *call, const Size *x) {
    (void)call;
    if (x[0].kind == SIZE_NUMBER)
        return x[0].number ? x[1] : x[2];
    return size_equal(x[1], x[2]) ? x[1] : UNKNOWN;
}

/* The ops that sizes are computed with. */
static const struct {
    const char *type;
    Arithmetic *compute;
    int operands;
    bool gives_bool;
} operations[] = {
    {"Add", add, 2, false},
    {"Mul", multiply, 2, false},
    {"Sub", subtract, 2, false},
    {"Div", divide, 2, false},
    {"Mod", modulo, 2, false},
    {"Min", least, 2, false},
    {"Max", greatest, 2, false},
    {"Neg", negate, 1, false},
    {"Abs", absolute, 1, false},
    {"Floor", round_down, 1, false},
    {"Ceil", round_up, 1, false},
    {"Sqrt", square_root, 1, false},
    {"Equal", equal, 2, true},
    {"Less", less, 2, true},
    {"Greater", greater, 2, true},
    {"LessOrEqual", at_most, 2, true},
    {"GreaterOrEqual", at_least, 2, true},
    {"And", both, 2, true},
    {"Or", either, 2, true},
    {"Not", opposite, 1, true},
};

static void rule_arithmetic(Call *call) {
    Sizes shape = broadcast_inputs(call);
    int i = 0;
    while (i < COUNT_OF(operations) - 1 && !text_equal(operations[i].type, call->op->type))
        i++;
    put_computed(call, operations[i].gives_bool ? DTYPE(BOOL) : shared_dtype(call, 0), &shape,
                 operations[i].compute, operations[i].operands);
}

static void rule_broadcast(Call *call) {
    put(call, 0, input_dtype(call, 0), broadcast_inputs(call));
}

static void rule_test(Call *call) {
    put(call, 0, DTYPE(BOOL), broadcast_inputs(call));
}

static void rule_where(Call *call) {
    Sizes shape = broadcast_inputs(call);
    put_computed(call, shared_dtype(call, 1), &shape, choice, 3);
}

static Size size_converted(Call *call, Size size, const DType *to) {
    if (to == DTYPE(BOOL)) {
        Size pair[] = {size, size.kind == SIZE_REAL ? REAL(0) : NUMBER(0)};
        Size is_zero = equal(call, pair);
        return opposite(call, &is_zero);
    }
    if (size.kind == SIZE_NUMBER && (to == DTYPE(F32) || to == DTYPE(F64)))
        return REAL(to == DTYPE(F32) ? (float)size.number : (double)size.number);
    if (size.kind == SIZE_REAL && to && to->repr == REPR_I64)
        size = fabs(size.real) < 0x1p62 ? NUMBER((int64_t)size.real) : UNKNOWN;
    return stored_as(to, size);
}

void put_cast(Call *call, const DType *to) {
    Sizes shape = shape_of(input(call, 0));
    Sizes items = items_of(input(call, 0));
    for (int i = 0; i < items.count; i++)
        items.at[i] = size_converted(call, items.at[i], to);
    put_items(call, to, &shape, &items);
}

static void rule_cast(Call *call) {
    put_cast(call, has_input(call, 1) ? input_dtype(call, 1) : dtype_attribute(call, "to", NULL));
}

static void put_like_input(Call *call, int index, const DType *dtype) {
    put(call, index, dtype, shape_of(input(call, 0)));
}

static void rule_bit_cast(Call *call) {
    put_like_input(call, 0, dtype_attribute(call, "to", NULL));
}

static void rule_identity(Call *call) {
    put_fact(call, 0, input(call, 0));
}

static void rule_random_like(Call *call) {
    put_like_input(call, 0, dtype_attribute(call, "dtype", input_dtype(call, 0)));
}

static void rule_dropout(Call *call) {
    rule_like_input(call);
    put_like_input(call, 1, call->opset < 10 ? input_dtype(call, 0) : DTYPE(BOOL));
}

static void rule_quantize(Call *call) {
    const DType *of_zero_point = has_input(call, 2) ? input_dtype(call, 2) : DTYPE(U8);
    put_like_input(call, 0, dtype_attribute(call, "output_dtype", of_zero_point));
}

static void rule_dequantize(Call *call) {
    put_like_input(call, 0, dtype_attribute(call, "output_dtype", input_dtype(call, 1)));
}

static void rule_dynamic_quantize(Call *call) {
    put_like_input(call, 0, DTYPE(U8));
    put(call, 1, DTYPE(F32), sizes_unknown(0));
    put(call, 2, DTYPE(U8), sizes_unknown(0));
}

static void rule_batch_norm(Call *call) {
    rule_like_input(call);
    for (int i = 1; i < call->op->outputs.count; i++)
        put(call, i, input_dtype(call, 3), shape_of(input(call, 3)));
}

static void rule_layer_norm(Call *call) {
    rule_like_input(call);
    Sizes shape = shape_of(input(call, 0));
    int first = axis_in(int_attribute(call, "axis", -1), shape.count);
    for (int axis = MAX(first, 0); axis < shape.count; axis++)
        shape.at[axis] = first == NONE ? UNKNOWN : NUMBER(1);
    for (int i = 1; i < call->op->outputs.count; i++)
        put(call, i, dtype_attribute(call, "stash_type", DTYPE(F32)), shape);
}

static void rule_rms_norm(Call *call) {
    put_like_input(call, 0, input_dtype(call, 1));
}

static void rule_skip_norm(Call *call) {
    rule_like_input(call);
    put_like_input(call, 3, input_dtype(call, 0));
}

/* The inputs are a rate, a step count, and then the tensors, their gradients and their states. */
static void rule_optimizer(Call *call) {
    int tensors = call->op->inputs.count - 2 - call->op->outputs.count;
    for (int i = 0; tensors > 0 && i < call->op->outputs.count; i++) {
        int skipped_gradients = i < tensors ? 0 : tensors;
        const Fact *updated = input(call, 2 + i + skipped_gradients);
        put(call, i, updated->type.dtype, shape_of(updated));
    }
}

static const DType *label_dtype(const Call *call) {
    const Attribute *tensor = attribute(call, "values_tensor", ATTRIBUTE_TENSOR);
    if (tensor && tensor->count)
        return tensor->tensors->dtype;
    if (has_argument(call, "values_int64s", NONE))
        return DTYPE(I64);
    if (has_argument(call, "values_floats", NONE))
        return DTYPE(F32);
    return has_argument(call, "values_strings", NONE) ? DTYPE(STRING) : NULL;
}

static void rule_label_encoder(Call *call) {
    put_like_input(call, 0, label_dtype(call));
}

static void rule_to_float(Call *call) {
    put_like_input(call, 0, DTYPE(F32));
}

const Rule elementwise_rules[] = {
    {"Add Mul Sub Div Mod Min Max Neg Abs Floor Ceil Sqrt Equal Less Greater LessOrEqual "
     "GreaterOrEqual And Or Not",
     rule_arithmetic, NULL},
    {"Pow Sum Mean BitShift BitwiseAnd BitwiseOr BitwiseXor StringConcat GeGLU SwiGLU",
     rule_broadcast, NULL},
    {"Xor IsNaN IsInf RegexFullMatch", rule_test, NULL},
    {"Acos Acosh Asin Asinh Atan Atanh BitwiseNot Celu Clip Cos Cosh CumProd CumSum Elu Erf Exp "
     "Expm1 Gelu GroupNormalization HardSigmoid HardSwish Hardmax InstanceNormalization LRN "
     "LeakyRelu Log Log1p LogCumSumExp LogSoftmax LpNormalization MeanVarianceNormalization Mish "
     "PRelu Reciprocal Relu ReverseSequence RotaryEmbedding Round Scatter ScatterElements "
     "ScatterND Selu Shrink Sigmoid Sign SimplifiedLayerNormalization Sin Sinh Softmax Softplus "
     "Softsign Swish Tan Tanh TensorScatter ThresholdedRelu Trilu",
     rule_like_input, NULL},
    {"Where", rule_where, NULL},
    {"Cast CastLike", rule_cast, NULL},
    {"BitCast", rule_bit_cast, NULL},
    {"Identity", rule_identity, NULL},
    {"Bernoulli EyeLike RandomNormalLike RandomUniformLike", rule_random_like, NULL},
    {"Dropout", rule_dropout, NULL},
    {"QuantizeLinear", rule_quantize, NULL},
    {"DequantizeLinear", rule_dequantize, NULL},
    {"DynamicQuantizeLinear", rule_dynamic_quantize, NULL},
    {"BatchNormalization", rule_batch_norm, NULL},
    {"LayerNormalization", rule_layer_norm, NULL},
    {"RMSNormalization", rule_rms_norm, NULL},
    {"Gelu FastGelu BiasGelu QuickGelu RotaryEmbedding GroupNorm", rule_like_input, MICROSOFT},
    {"SkipLayerNormalization SkipSimplifiedLayerNormalization", rule_skip_norm, MICROSOFT},
    {"QuantizeLinear", rule_quantize, MICROSOFT},
    {"DequantizeLinear", rule_dequantize, MICROSOFT},
    {"Binarizer Imputer", rule_like_input, CLASSICAL},
    {"Normalizer Scaler", rule_to_float, CLASSICAL},
    {"LabelEncoder", rule_label_encoder, CLASSICAL},
    {"Adagrad Adam Momentum", rule_optimizer, "ai.onnx.preview.training"},
    {0},
};
