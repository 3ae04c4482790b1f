/* What the rules ask of a Keras op. */
#include "analysis/shapes/keras/keras.h"

Size keras_size(const Call *call, const char *name) {
    return keras_size_along(call, name, 0, UNKNOWN);
}

Size keras_size_along(const Call *call, const char *name, int axis, Size otherwise) {
    const Attribute *list = attribute(call, name, ATTRIBUTE_INT);
    if (!list)
        return op_attribute(call->op, name) ? UNKNOWN : otherwise;
    if (list->count == 1)
        return NUMBER(list->ints[0]);
    return axis < list->count ? NUMBER(list->ints[axis]) : UNKNOWN;
}

const DType *keras_dtype(const Call *call) {
    return dtype_named(text_attribute(call, "dtype", "f32"));
}

void keras_put_activated(Call *call, const DType *dtype, Sizes shape) {
    if (keras_is_gated(call) && shape.count > 0)
        shape.at[shape.count - 1] =
            size_divide(call->algebra, shape.at[shape.count - 1], NUMBER(2));
    put(call, 0, dtype, shape);
}

static const Value *input_value(const Call *call, int index) {
    int value = call->op->inputs.items[index];
    return value == NONE ? NULL : &call->inference->graph->values.items[value];
}

int keras_operand_count(const Call *call) {
    int count = 0;
    for (; count < call->op->inputs.count; count++) {
        const Value *value = input_value(call, count);
        bool is_mask =
            input_dtype(call, count) == DTYPE(BOOL) && input_dtype(call, 0) != DTYPE(BOOL);
        if (is_mask || (value && value->role == VALUE_WEIGHT))
            break;
    }
    return count;
}

const Fact *keras_next_weight(const Call *call, const char *ending, int *next) {
    while (*next < call->op->inputs.count) {
        const Value *value = input_value(call, (*next)++);
        if (value && value->role == VALUE_WEIGHT && text_ends(value->name, ending))
            return input(call, *next - 1);
    }
    return NULL;
}

bool keras_einsum_sizes(const Call *call, Sizes *labels, Sizes *result) {
    Op op = *call->op;
    Call product = *call;
    op.inputs.count = MIN(op.inputs.count, 2);
    product.op = &op;
    return op.inputs.count == 2 && einsum_sizes(&product, labels, result);
}

const DType *keras_cast_dtype(const Call *call) {
    const DType *given = input_dtype(call, 0);
    return given && repr_is_floating(given->repr) ? keras_dtype(call) : given;
}
