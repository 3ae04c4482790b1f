/* The shapes of what keras.ops does between layers. Keras 3 records the numbers among their sizes,
 * so these are here to carry the names, such as the batch's. */
#include "analysis/shapes/keras/keras.h"

static bool takes_floats(const Call *call) {
    return input_dtype(call, 0) && repr_is_floating(input_dtype(call, 0)->repr);
}

/* An operand that is no tensor is an attribute, and counts only if it is one number. */
static bool has_array_argument(const Call *call) {
    static const char *const operands[] = {"arg0", "arg1", "x", "y", "x1", "x2", NULL};
    for (const char *const *name = operands; *name; name++) {
        const Attribute *operand = op_attribute(call->op, *name);
        if (operand && (operand->is_list || operand->kind == ATTRIBUTE_TEXT))
            return true;
    }
    return false;
}

static Sizes shape_of_operands(const Call *call) {
    Sizes shape = shape_of(input(call, 0));
    if (has_array_argument(call))
        return NO_SIZES;
    Sizes other = has_input(call, 1) ? shape_of(input(call, 1)) : shape;
    return broadcast(call->algebra, &shape, &other);
}

static const DType *dtype_of_operands(const Call *call) {
    bool are_alike = !has_input(call, 1) || input_dtype(call, 1) == input_dtype(call, 0);
    return are_alike && takes_floats(call) ? input_dtype(call, 0) : NULL;
}

static void rule_arithmetic(Call *call) {
    put(call, 0, dtype_of_operands(call), shape_of_operands(call));
}

static void rule_comparison(Call *call) {
    put(call, 0, DTYPE(BOOL), shape_of_operands(call));
}

static void rule_unary(Call *call) {
    put(call, 0, dtype_of_operands(call), shape_of(input(call, 0)));
}

static void rule_cast(Call *call) {
    put(call, 0, dtype_named(text_attribute(call, "dtype", "")), shape_of(input(call, 0)));
}

static void rule_reduction(Call *call) {
    Sizes listed = list_argument(call, "axis", NONE);
    int rank = input_rank(call, 0);
    int axes[LIMIT_FOLLOWED];
    if (listed.count < 1 || !axes_in(&listed, rank, axes))
        return;
    Sizes shape = sizes_unknown(0);
    for (int axis = 0; axis < rank; axis++) {
        bool is_reduced = false;
        for (int i = 0; i < listed.count; i++)
            is_reduced |= axes[i] == axis;
        if (!is_reduced)
            sizes_push(&shape, dim_of(input(call, 0), axis));
        else if (keras_flag(call, "keepdims"))
            sizes_push(&shape, NUMBER(1));
    }
    put(call, 0, dtype_of_operands(call), shape);
}

static void rule_matmul(Call *call) {
    Sizes a = shape_of(input(call, 0));
    Sizes b = shape_of(input(call, 1));
    if (a.count < 2 || b.count < 2)
        return;
    a.count -= 2;
    b.count -= 2;
    Sizes shape = broadcast(call->algebra, &a, &b);
    sizes_push(&shape, dim_of(input(call, 0), -2));
    sizes_push(&shape, dim_of(input(call, 1), -1));
    put(call, 0, dtype_of_operands(call), shape);
}

static void rule_concatenate(Call *call) {
    if (op_attribute(call->op, "axis"))
        keras_concatenate(call, dtype_of_operands(call));
}

static void rule_reshape(Call *call) {
    Sizes given = shape_of(input(call, 0));
    Size elements = sizes_product(call->algebra, &given, 0, given.count);
    if (attribute(call, "newshape", ATTRIBUTE_INT))
        put(call, 0, input_dtype(call, 0),
            keras_fill_shape(call, list_argument(call, "newshape", NONE), elements));
}

static void rule_transpose(Call *call) {
    Sizes listed = list_argument(call, "axes", NONE);
    int axes[LIMIT_FOLLOWED];
    if (listed.count != input_rank(call, 0) || !axes_in(&listed, listed.count, axes))
        return;
    for (int i = 0; i < listed.count; i++)
        listed.at[i] = dim_of(input(call, 0), axes[i]);
    put(call, 0, input_dtype(call, 0), listed);
}

static void rule_expand(Call *call) {
    Sizes given = shape_of(input(call, 0));
    const Attribute *axes = attribute(call, "axis", ATTRIBUTE_INT);
    if (axes && axes->count == 1)
        put(call, 0, input_dtype(call, 0), sizes_with_axis(&given, axes->ints[0], NUMBER(1)));
}

/* The axes before the first that is indexed stay as they are. The others are recorded. */
static void rule_indexing(Call *call) {
    int result = call->op->outputs.count ? call->op->outputs.items[0] : NONE;
    if (result == NONE)
        return;
    Sizes shape = sizes_unknown(call->inference->graph->values.items[result].type.rank);
    const char *key = text_attribute(call, "arg1", "");
    int whole = 0;
    if (text_starts(key, "[..., ") && !strchr(key + strlen("[..., "), ','))
        whole = input_rank(call, 0) - 1;
    for (key += strspn(key, "["); text_starts(key, ":, "); key += strlen(":, "))
        whole++;
    for (int axis = 0; axis < MIN(whole, shape.count); axis++)
        shape.at[axis] = dim_of(input(call, 0), axis);
    put(call, 0, input_dtype(call, 0), shape);
}

const Rule keras_op_rules[] = {
    {BINARY_OPS, rule_arithmetic, KERAS_OPS},
    {COMPARING_OPS, rule_comparison, KERAS_OPS},
    {UNARY_OPS " Softmax LogSoftmax softmax", rule_unary, KERAS_OPS},
    {"Cast", rule_cast, KERAS_OPS},
    {REDUCING_OPS, rule_reduction, KERAS_OPS},
    {"Matmul", rule_matmul, KERAS_OPS},
    {"Concatenate concat", rule_concatenate, KERAS_OPS},
    {"Reshape", rule_reshape, KERAS_OPS},
    {"Transpose", rule_transpose, KERAS_OPS},
    {"ExpandDims expand_dims", rule_expand, KERAS_OPS},
    {"GetItem", rule_indexing, KERAS_OPS},
    {0},
};
