/* The shapes of Keras's layers, but those that slide a window. */
#include "analysis/shapes/keras/keras.h"

static Sizes with_last(Sizes shape, Size last) {
    if (shape.count < 1)
        return NO_SIZES;
    shape.at[shape.count - 1] = last;
    return shape;
}

static void rule_same(Call *call) {
    keras_put_activated(call, keras_cast_dtype(call), shape_of(input(call, 0)));
}

static void rule_computed(Call *call) {
    put(call, 0, keras_dtype(call), shape_of(input(call, 0)));
}

static void rule_dense(Call *call) {
    keras_put_activated(call, keras_dtype(call),
                        with_last(shape_of(input(call, 0)), keras_size(call, "units")));
}

static void rule_einsum_dense(Call *call) {
    Sizes labels, result;
    keras_put_activated(call, keras_dtype(call),
                        keras_einsum_sizes(call, &labels, &result) ? result : NO_SIZES);
}

static void rule_embedding(Call *call) {
    Sizes shape = shape_of(input(call, 0));
    if (keras_flag(call, "reverse"))
        shape = with_last(shape, keras_size(call, "input_dim"));
    else
        sizes_push(&shape, keras_size(call, "output_dim"));
    put(call, 0, keras_dtype(call), shape);
}

/* Unlike NumPy, these layers keep the batch first, and add the axes that are lacking after it. */
static Sizes widened(const Sizes *given, int rank) {
    if (given->count < 1 || given->count >= rank)
        return *given;
    Sizes shape = SIZES(given->at[0]);
    for (int i = given->count; i < rank; i++)
        sizes_push(&shape, NUMBER(1));
    sizes_append(&shape, given, 1, given->count);
    return shape;
}

static void rule_merge(Call *call) {
    Sizes shape = shape_of(input(call, 0));
    int count = keras_operand_count(call);
    for (int i = 1; i < count; i++) {
        Sizes other = shape_of(input(call, i));
        other = widened(&other, shape.count);
        shape = widened(&shape, other.count);
        shape = broadcast(call->algebra, &shape, &other);
    }
    put(call, 0, keras_cast_dtype(call), shape);
}

void keras_concatenate(Call *call, const DType *dtype) {
    Sizes shape = shape_of(input(call, 0));
    int axis = axis_in(int_attribute(call, "axis", -1), shape.count);
    int count = keras_operand_count(call);
    for (int i = 1; i < count && axis != NONE; i++)
        shape.at[axis] = size_add(call->algebra, shape.at[axis], dim_of(input(call, i), axis));
    put(call, 0, dtype, axis == NONE ? NO_SIZES : shape);
}

static void rule_concatenate(Call *call) {
    keras_concatenate(call, keras_cast_dtype(call));
}

static Size elements_of_sample(const Call *call) {
    Sizes shape = shape_of(input(call, 0));
    return shape.count < 1 ? UNKNOWN : sizes_product(call->algebra, &shape, 1, shape.count);
}

static void rule_flatten(Call *call) {
    put(call, 0, keras_cast_dtype(call),
        SIZES(dim_of(input(call, 0), 0), elements_of_sample(call)));
}

Sizes keras_fill_shape(const Call *call, Sizes shape, Size elements) {
    for (int open = 0; open < shape.count; open++) {
        if (!size_is(shape.at[open], -1))
            continue;
        shape.at[open] = NUMBER(1);
        Size others = sizes_product(call->algebra, &shape, 0, shape.count);
        shape.at[open] = size_divide(call->algebra, elements, others);
    }
    return shape;
}

static void rule_reshape(Call *call) {
    if (!attribute(call, "target_shape", ATTRIBUTE_INT))
        return;
    Sizes target =
        keras_fill_shape(call, list_argument(call, "target_shape", NONE), elements_of_sample(call));
    Sizes shape = SIZES(dim_of(input(call, 0), 0));
    sizes_append(&shape, &target, 0, target.count);
    put(call, 0, keras_cast_dtype(call), shape);
}

static void rule_permute(Call *call) {
    const Attribute *axes = attribute(call, "dims", ATTRIBUTE_INT);
    Sizes shape = SIZES(dim_of(input(call, 0), 0));
    for (int i = 0; axes && i < axes->count; i++)
        sizes_push(&shape, dim_of(input(call, 0), (int)CLAMP(axes->ints[i], 0, LIMIT_RANK)));
    put(call, 0, keras_cast_dtype(call), axes ? shape : NO_SIZES);
}

static void rule_repeat(Call *call) {
    const Fact *data = input(call, 0);
    put(call, 0, keras_cast_dtype(call),
        SIZES(dim_of(data, 0), keras_size(call, "n"), dim_of(data, 1)));
}

static void put_recurrent(Call *call, int index, bool is_state, Size width) {
    const Fact *data = input(call, 0);
    if (keras_flag(call, "time_major") || data->type.rank != 3)
        return;
    bool has_steps = !is_state && keras_flag(call, "return_sequences");
    put(call, index, keras_dtype(call),
        has_steps ? SIZES(dim_of(data, 0), dim_of(data, 1), width) : SIZES(dim_of(data, 0), width));
}

/* Its result, and then its states. */
static void rule_recurrent(Call *call) {
    for (int i = 0; i < call->op->outputs.count; i++)
        put_recurrent(call, i, i > 0, keras_size(call, "units"));
}

bool keras_wraps_plain_rnn(const Call *call) {
    static const char *const plain[] = {"LSTM", "GRU", "SimpleRNN", NULL};
    return text_index(text_attribute(call, "layer", ""), plain) != NONE;
}

/* One result or one for each way, then the forward layer's states, and then the backward one's. */
static void rule_bidirectional(Call *call) {
    if (!keras_wraps_plain_rnn(call))
        return;
    const char *mode = text_attribute(call, "merge_mode", "concat");
    Size forward = keras_size(call, "units");
    Size backward = keras_size_along(call, "backward_units", 0, forward);
    int results = text_equal(mode, "None") ? 2 : 1;
    int forward_end = results + (text_equal(text_attribute(call, "layer", ""), "LSTM") ? 2 : 1);
    for (int i = 0; i < call->op->outputs.count; i++) {
        bool is_forward = i < results ? !i : i < forward_end;
        Size width = is_forward ? forward : backward;
        if (!i && text_equal(mode, "concat"))
            width = size_add(call->algebra, forward, backward);
        put_recurrent(call, i, i >= results, width);
    }
}

static void rule_heads(Call *call) {
    const Fact *query = input(call, 0);
    Sizes shape = shape_of(query);
    Sizes asked = list_argument(call, "output_shape", NONE);
    if (asked.count > 0 && shape.count > 0) {
        shape.count--;
        sizes_append(&shape, &asked, 0, asked.count);
    }
    put(call, 0, keras_dtype(call), shape);
    Size heads = size_either(keras_size(call, "num_heads"), keras_size(call, "num_query_heads"));
    if (query->type.rank == 3)
        put(call, 1, keras_dtype(call),
            SIZES(dim_of(query, 0), heads, dim_of(query, 1), dim_of(input(call, 1), 1)));
}

static void rule_attention(Call *call) {
    put(call, 0, keras_dtype(call),
        with_last(shape_of(input(call, 0)), dim_of(input(call, 1), -1)));
}

static void rule_dot(Call *call) {
    Sizes shape = SIZES(dim_of(input(call, 0), 0));
    for (int side = 0; side < 2; side++) {
        Size summed = keras_size_along(call, "axes", side, UNKNOWN);
        int rank = input_rank(call, side);
        if (summed.kind != SIZE_NUMBER || axis_in(summed.number, rank) == NONE)
            return;
        for (int axis = 1; axis < rank; axis++)
            if (axis != axis_in(summed.number, rank))
                sizes_push(&shape, dim_of(input(call, side), axis));
    }
    if (shape.count == 1)
        sizes_push(&shape, NUMBER(1));
    put(call, 0, keras_cast_dtype(call), shape);
}

/* Only if it says what it gives. */
static void rule_lambda(Call *call) {
    Sizes shape = SIZES(dim_of(input(call, 0), 0));
    Sizes rest = list_argument(call, "output_shape", NONE);
    if (rest.count > 0 && call->op->outputs.count == 1) {
        sizes_append(&shape, &rest, 0, rest.count);
        put(call, 0, NULL, shape);
    }
}

static void rule_merge_steps(Call *call) {
    Sizes given = shape_of(input(call, 0));
    if (given.count < 2)
        return;
    Sizes shape = SIZES(sizes_product(call->algebra, &given, 0, 2));
    sizes_append(&shape, &given, 2, given.count);
    put(call, 0, input_dtype(call, 0), shape);
}

static void rule_split_steps(Call *call) {
    Sizes given = shape_of(input(call, 0));
    if (given.count < 1)
        return;
    Sizes shape = SIZES(dim_of(input(call, 1), 0), dim_of(input(call, 1), 1));
    sizes_append(&shape, &given, 1, given.count);
    put(call, 0, input_dtype(call, 0), shape);
}

const Rule keras_layer_rules[] = {
    {"Activation " ACTIVATIONS " " NOISES, rule_same, KERAS},
    {NORMS " " SCALINGS, rule_computed, KERAS},
    {"Dense", rule_dense, KERAS},
    {"EinsumDense", rule_einsum_dense, KERAS},
    {"Embedding ReversibleEmbedding", rule_embedding, KERAS},
    {MERGES, rule_merge, KERAS},
    {"Concatenate", rule_concatenate, KERAS},
    {"Dot", rule_dot, KERAS},
    {"Flatten", rule_flatten, KERAS},
    {"Reshape", rule_reshape, KERAS},
    {"Permute", rule_permute, KERAS},
    {"RepeatVector", rule_repeat, KERAS},
    {"LSTM GRU SimpleRNN", rule_recurrent, KERAS},
    {"Bidirectional", rule_bidirectional, KERAS},
    {"MultiHeadAttention GroupedQueryAttention", rule_heads, KERAS},
    {"Attention AdditiveAttention", rule_attention, KERAS},
    {"Lambda", rule_lambda, KERAS},
    {"MergeSteps", rule_merge_steps, KERAS},
    {"SplitSteps", rule_split_steps, KERAS},
    {0},
};
