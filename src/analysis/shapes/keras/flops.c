/* The arithmetic in Keras's layers, by the convention of ../flops.c. */
#include "analysis/shapes/flops.h"
#include "analysis/shapes/keras/keras.h"

#include <float.h>

/* The elements of all axes but that of the channels. */
static double positions(Call *call, const Fact *fact) {
    if (fact->type.rank == NONE) {
        call->cost.flops_lower_bound = true;
        return 0;
    }
    int channels = keras_channels_first(call) ? 1 : fact->type.rank - 1;
    double count = 1;
    for (int axis = 0; axis < fact->type.rank; axis++)
        if (axis != channels)
            count = MIN(count * flops_amount(call, dim_of(fact, axis)), DBL_MAX);
    return count;
}

/* The elements of the weights whose paths end so. There must be one. */
static double weights(Call *call, const char *ending) {
    double count = 0;
    int next = 0;
    for (const Fact *weight; (weight = keras_next_weight(call, ending, &next));)
        count += flops_elements(call, weight);
    call->cost.flops_lower_bound |= count == 0;
    return count;
}

static void flops_per_output(Call *call) {
    const DType *dtype = input_dtype(call, 0);
    bool is_bookkeeping = dtype == DTYPE(I32) || dtype == DTYPE(I64) || dtype == DTYPE(BOOL);
    if (!is_bookkeeping)
        flops_charge(call, flops_elements(call, output(call, 0)));
}

static void flops_activation(Call *call) {
    const char *name = text_attribute(call, "activation", "linear");
    if (!text_equal(name, "linear"))
        flops_charge(call, (text_ends(name, "softmax") ? NORMALISING_FLOPS : 1) *
                               flops_elements(call, output(call, 0)));
}

static void flops_merge(Call *call) {
    flops_charge(call,
                 MAX(keras_operand_count(call) - 1, 0) * flops_elements(call, output(call, 0)));
}

static void flops_product(Call *call) {
    double results = flops_elements(call, output(call, 0)) * (keras_is_gated(call) ? 2 : 1);
    flops_charge(call, 2 * results * flops_amount(call, dim_of(input(call, 0), -1)));
    flops_activation(call);
}

static void flops_embedding(Call *call) {
    if (keras_flag(call, "reverse"))
        flops_product(call);
}

static void flops_dot(Call *call) {
    Size axis = keras_size(call, "axes");
    int summed = axis.kind == SIZE_NUMBER ? axis_in(axis.number, input_rank(call, 0)) : NONE;
    call->cost.flops_lower_bound |= keras_flag(call, "normalize");
    flops_charge(call,
                 2 * flops_elements(call, output(call, 0)) *
                     flops_amount(call, summed == NONE ? UNKNOWN : dim_of(input(call, 0), summed)));
}

static void flops_einsum_dense(Call *call) {
    Sizes labels, result;
    if (keras_einsum_sizes(call, &labels, &result) && labels.count != NONE)
        flops_charge(
            call, 2 * flops_amount(call, sizes_product(call->algebra, &labels, 0, labels.count)));
    else
        call->cost.flops_lower_bound = true;
    flops_activation(call);
}

/* Each weight meets each position of the output; if transposed, of the input. */
static void flops_convolution(Call *call) {
    bool is_transposed = text_ends(call->op->type, "Transpose");
    double met = positions(call, is_transposed ? input(call, 0) : output(call, 0));
    if (!is_transposed && keras_is_gated(call) && keras_channels_first(call))
        met *= 2;
    flops_charge(call, 2 * met * weights(call, "kernel"));
    flops_activation(call);
}

static void flops_pool(Call *call) {
    double window = 1;
    for (int axis = 0; axis < input_rank(call, 0) - 2; axis++)
        window *= flops_amount(call, keras_size_along(call, "pool_size", axis, UNKNOWN));
    flops_charge(call, window * flops_elements(call, output(call, 0)));
}

static void flops_recurrent(Call *call) {
    if (text_equal(call->op->type, "Bidirectional") && !keras_wraps_plain_rnn(call))
        call->cost.flops_lower_bound = true;
    else
        flops_charge(call, 2 * positions(call, input(call, 0)) * weights(call, "kernel"));
}

/* Every query meets every key, in a product this wide for the scores and the values together. */
static void charge_pairs(Call *call, double width) {
    if (input_rank(call, 0) == 3)
        flops_charge(call, 2 * positions(call, input(call, 0)) *
                               flops_amount(call, dim_of(input(call, 1), 1)) * width);
    else
        call->cost.flops_lower_bound = true;
}

/* The key and the value are projected for each of their own positions, the others for each query.
 */
static void flops_heads(Call *call) {
    double of_keys = 0;
    static const char *const endings[] = {"key.kernel", "value.kernel", "key_dense.kernel",
                                          "value_dense.kernel"};
    for (int i = 0; i < COUNT_OF(endings); i++) {
        const Fact *weight = keras_next_weight(call, endings[i], &(int){0});
        of_keys += weight ? flops_elements(call, weight) : 0;
    }
    flops_charge(call, 2 * positions(call, input(call, 1)) * of_keys);
    flops_charge(call,
                 2 * positions(call, input(call, 0)) * MAX(weights(call, "kernel") - of_keys, 0));
    Size heads = size_either(keras_size(call, "num_heads"), keras_size(call, "num_query_heads"));
    Size key = size_either(keras_size(call, "key_dim"), keras_size(call, "head_dim"));
    Size value = keras_size_along(call, "value_dim", 0, key);
    charge_pairs(call,
                 flops_amount(call, heads) * (flops_amount(call, key) + flops_amount(call, value)));
}

static void flops_attention(Call *call) {
    call->cost.flops_lower_bound |= text_equal(text_attribute(call, "score_mode", ""), "concat");
    charge_pairs(call, flops_amount(call, dim_of(input(call, 0), -1)) +
                           flops_amount(call, dim_of(input(call, 1), -1)));
}

const Rule keras_flops_rules[] = {
    {"Dense", flops_product, KERAS},
    {"EinsumDense", flops_einsum_dense, KERAS},
    {"Embedding ReversibleEmbedding", flops_embedding, KERAS},
    {"Dot", flops_dot, KERAS},
    {CONVOLUTIONS " " TRANSPOSED_CONVOLUTIONS, flops_convolution, KERAS},
    {POOLS, flops_pool, KERAS},
    {GLOBAL_POOLS, flops_per_input, KERAS},
    {"LSTM GRU SimpleRNN Bidirectional", flops_recurrent, KERAS},
    {"MultiHeadAttention GroupedQueryAttention", flops_heads, KERAS},
    {"Attention", flops_attention, KERAS},
    {NORMS, flops_normalising, KERAS},
    {SCALINGS, flops_affine, KERAS},
    {"Activation", flops_activation, KERAS},
    {ACTIVATIONS " UpSampling1D UpSampling2D UpSampling3D Resizing", flops_per_output, KERAS},
    {MERGES, flops_merge, KERAS},
    {NOISES " Concatenate Flatten Reshape Permute RepeatVector MergeSteps SplitSteps CenterCrop "
            "RandomCrop ZeroPadding1D ZeroPadding2D ZeroPadding3D Cropping1D Cropping2D Cropping3D",
     flops_none, KERAS},

    {BINARY_OPS " " UNARY_OPS " " COMPARING_OPS, flops_per_output, KERAS_OPS},
    {"Softmax LogSoftmax softmax", flops_normalising, KERAS_OPS},
    {REDUCING_OPS, flops_per_input, KERAS_OPS},
    {"Matmul", flops_product, KERAS_OPS},
    {"Cast Concatenate Reshape Transpose ExpandDims Squeeze Stack Split GetItem Pad Tile Repeat "
     "BroadcastTo Where Any All cast concat reshape transpose expand_dims squeeze stack split getitem",
     flops_none, KERAS_OPS},
    {0},
};
