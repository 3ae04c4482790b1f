/* The arithmetic in each op, by the convention that docs/models/graphs.md states. A multiply-add is
 * two, and a bias is not counted, as in torch.utils.flop_counter. */
#include "analysis/shapes/flops.h"

#include <float.h>
#include <math.h>

#define ATEN "aten"
#define GGML "ggml"

double flops_amount(Call *call, Size size) {
    if (size.kind == SIZE_NUMBER)
        return (double)MAX(size.number, 0);
    call->cost.flops_lower_bound = true;
    return (double)MAX(size_least(size), 1);
}

static double length(Call *call, const Fact *fact, int axis) {
    return flops_amount(call, dim_of(fact, axis));
}

/* The elements in axes [first, rank - spared). Nothing, if the rank is not known. */
static double elements_between(Call *call, const Fact *fact, int first, int spared) {
    if (fact->type.rank == NONE) {
        call->cost.flops_lower_bound = true;
        return 0;
    }
    double count = 1;
    for (int axis = first; axis < fact->type.rank - spared; axis++)
        count *= length(call, fact, axis);
    return MIN(count, DBL_MAX);
}

double flops_elements(Call *call, const Fact *fact) {
    return elements_between(call, fact, 0, 0);
}

void flops_charge(Call *call, double flops) {
    call->cost.flops = fmin(call->cost.flops + flops, DBL_MAX);
}

/* Arithmetic on indices, sizes and masks is not what FLOPs are about. */
static bool is_bookkeeping(const Call *call) {
    const DType *dtypes[] = {input_dtype(call, 0), output(call, 0)->type.dtype};
    for (int i = 0; i < COUNT_OF(dtypes); i++)
        if (dtypes[i] != DTYPE(I64) && dtypes[i] != DTYPE(I32) && dtypes[i] != DTYPE(BOOL))
            return false;
    return true;
}

void flops_none(Call *call) {
    (void)call;
}

static void flops_per_output(Call *call) {
    flops_charge(call, is_bookkeeping(call) ? 0 : flops_elements(call, output(call, 0)));
}

static void flops_per_operand(Call *call) {
    if (!is_bookkeeping(call))
        flops_charge(call,
                     flops_elements(call, output(call, 0)) * MAX(call->op->inputs.count - 1, 0));
}

void flops_per_input(Call *call) {
    flops_charge(call, is_bookkeeping(call) ? 0 : flops_elements(call, input(call, 0)));
}

void flops_normalising(Call *call) {
    flops_charge(call, NORMALISING_FLOPS * flops_elements(call, input(call, 0)));
}

void flops_affine(Call *call) {
    flops_charge(call, 2 * flops_elements(call, input(call, 0)));
}

static void flops_pool(Call *call) {
    Sizes kernel = list_argument(call, call->op->domain ? "kernel_size" : "kernel_shape", NONE);
    if (kernel.count < 1)
        flops_per_input(call);
    else
        flops_charge(
            call, flops_elements(call, output(call, 0)) *
                      flops_amount(call, sizes_product(call->algebra, &kernel, 0, kernel.count)));
}

/* Each element of the result is a sum over the last axis of the first factor. */
static void charge_product(Call *call, int first_factor) {
    const Fact *a = input(call, first_factor);
    const Fact *b = input(call, first_factor + 1);
    bool a_turned = int_attribute(call, "transA", 0) && a->type.rank > 1;
    Size inner = dim_of(a, a_turned ? -2 : -1);
    if (text_equal(call->op->type, "MatMul") || text_equal(call->op->type, "Gemm")) {
        bool b_ends_with_inner = b->type.rank == 1 || int_attribute(call, "transB", 0);
        inner = size_either(inner, dim_of(b, b_ends_with_inner ? -1 : -2));
    }
    flops_charge(call, 2 * flops_elements(call, output(call, 0)) * flops_amount(call, inner));
}

static void flops_product(Call *call) {
    charge_product(call, 0);
}

static void flops_added_product(Call *call) {
    charge_product(call, 1);
}

/* Of two matrices, as for the gradient of the experts' weights, each group takes its own share of
 * the inner axis. */
static void flops_grouped_product(Call *call) {
    if (input_rank(call, 0) == 2 && input_rank(call, 1) == 2)
        flops_charge(call,
                     2 * flops_elements(call, input(call, 0)) * length(call, input(call, 1), -1));
    else
        flops_product(call);
}

static void flops_einsum(Call *call) {
    Sizes all, result;
    /* With more operands it depends on the order that they are taken in. */
    if (call->op->inputs.count > 2 || !einsum_sizes(call, &all, &result)) {
        call->cost.flops_lower_bound = true;
        return;
    }
    int multiplications = call->op->inputs.count - 1;
    int additions = all.count > result.count ? 1 : 0;
    int each = multiplications + additions;
    flops_charge(call, each * flops_amount(call, sizes_product(call->algebra, &all, 0, all.count)));
}

/* Each weight meets each position of the output; if transposed, of the input. */
static double convolution(Call *call, const Fact *data, const Fact *weight, const Fact *result) {
    bool transposed = strcasestr(call->op->type, "transpose") ||
                      int_attribute(call, "transposed", 0) ||
                      text_equal(text_attribute(call, "transposed", ""), "True");
    return 2 * flops_elements(call, transposed ? data : result) *
           elements_between(call, weight, 1, 0);
}

static void flops_conv(Call *call) {
    int weight = text_starts(call->op->type, "QLinear") ? 3 : 1;
    flops_charge(call, convolution(call, input(call, 0), input(call, weight), output(call, 0)));
}

/* The gradients of the input and of the weight each cost what the convolution did. */
static void flops_conv_backward(Call *call) {
    const Attribute *mask = attribute(call, "output_mask", ATTRIBUTE_INT);
    int gradients = 0;
    for (int i = 0; i < call->op->outputs.count && !mask; i++)
        if (output(call, i)->type.rank > 1)
            gradients++;
    for (int i = 0; mask && i < MIN(mask->count, 2); i++)
        if (mask->ints[i])
            gradients++;
    flops_charge(call,
                 gradients * convolution(call, input(call, 1), input(call, 2), input(call, 0)));
}

static void flops_recurrent(Call *call) {
    const Fact *data = input(call, 0);
    flops_charge(call,
                 2 * length(call, data, 0) * length(call, data, 1) *
                     (flops_elements(call, input(call, 1)) + flops_elements(call, input(call, 2))));
}

/* Every element of the queries, and of the result, meets every key. */
static void flops_attention(Call *call) {
    double keys = length(call, input(call, 1), -2);
    if (!call->op->domain && has_input(call, 4))
        keys += length(call, input(call, 4), -2);
    flops_charge(
        call,
        2 * keys * (flops_elements(call, input(call, 0)) + flops_elements(call, output(call, 0))));
}

/* The scores again, and then a product for the gradient of each of scores, values, keys and
 * queries. */
static void flops_attention_backward(Call *call) {
    flops_charge(call, 2 * length(call, input(call, 2), -2) *
                           (3 * flops_elements(call, input(call, 1)) +
                            2 * flops_elements(call, input(call, 0))));
}

/* Each token passes through three matrices of each expert that was chosen for it. */
static void flops_experts(Call *call) {
    double inner = flops_amount(call, NUMBER(int_attribute(call, "inner", 0)));
    flops_charge(call, 2 * 3 * flops_elements(call, input(call, 1)) *
                           length(call, input(call, 0), -1) * inner);
}

/* With channels last, each weight meets each position of the result, or of a transposed input. */
static void flops_channels_last(Call *call) {
    const Fact *places = output(call, 0);
    if (strcasestr(call->op->type, "transpose"))
        places = input(call, text_equal(call->op->domain, TFLITE) ? 2 : 0);
    flops_charge(call,
                 2 * elements_between(call, places, 0, 1) * flops_elements(call, input(call, 1)));
}

static void flops_adjoint_product(Call *call) {
    Size inner = size_either(dim_of(input(call, 0), int_attribute(call, "adj_x", 0) ? -2 : -1),
                             dim_of(input(call, 1), int_attribute(call, "adj_y", 0) ? -1 : -2));
    flops_charge(call, 2 * flops_elements(call, output(call, 0)) * flops_amount(call, inner));
}

static void flops_filter(Call *call) {
    flops_charge(call, flops_elements(call, output(call, 0)) *
                           flops_amount(call, NUMBER(int_attribute(call, "filter_height", 1))) *
                           flops_amount(call, NUMBER(int_attribute(call, "filter_width", 1))));
}

/* Every step of every sequence meets the matrices. The states are matrices too, but no weights. */
static void flops_gates(Call *call) {
    double weights = 0;
    for (int i = 1; i < call->op->inputs.count; i++)
        if (input_rank(call, i) == 2 &&
            value_weight(call->inference->graph, call->op->inputs.items[i]) != NONE)
            weights += flops_elements(call, input(call, i));
    call->cost.flops_lower_bound |= !weights;
    flops_charge(call, 2 * elements_between(call, input(call, 0), 0, 1) * weights);
}

/* The runtime widens a weight once, as it loads the model. */
static void flops_converting(Call *call) {
    int value = call->op->inputs.count ? call->op->inputs.items[0] : NONE;
    if (value_weight(call->inference->graph, value) == NONE)
        flops_affine(call);
}

const Rule flops_rules[] = {
    {"MatMul MatMulInteger QLinearMatMul Gemm GroupedMatMul", flops_product, NULL},
    {"Einsum", flops_einsum, NULL},
    {"Conv ConvInteger QLinearConv ConvTranspose DeformConv CausalConvWithState", flops_conv, NULL},
    {"GRU LSTM RNN", flops_recurrent, NULL},
    {"DynamicQuantizeLSTM", flops_recurrent, MICROSOFT},
    {"Attention", flops_attention, NULL},
    {"AveragePool LpPool MaxPool", flops_pool, NULL},
    {"Softmax LogSoftmax LayerNormalization RMSNormalization SimplifiedLayerNormalization "
     "GroupNormalization InstanceNormalization LpNormalization MeanVarianceNormalization LRN "
     "SoftmaxCrossEntropyLoss",
     flops_normalising, NULL},
    {"BatchNormalization QuantizeLinear DequantizeLinear DynamicQuantizeLinear", flops_affine,
     NULL},
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSum ReduceSumSquare ArgMax ArgMin GlobalAveragePool GlobalLpPool GlobalMaxPool Hardmax "
     "TopK",
     flops_per_input, NULL},
    {"Sum Mean Min Max", flops_per_operand, NULL},
    {"Abs Acos Acosh Add Asin Asinh Atan Atanh Ceil Celu Clip Cos Cosh CumProd CumSum Div Elu "
     "Equal Erf Exp Expm1 Floor GeGLU Gelu Greater GreaterOrEqual HardSigmoid HardSwish IsInf "
     "IsNaN LeakyRelu Less LessOrEqual Log Log1p LogCumSumExp Mish Mod Mul Neg PRelu Pow "
     "Reciprocal Relu RotaryEmbedding Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign "
     "Sqrt Sub SwiGLU Swish Tan Tanh ThresholdedRelu Resize Upsample",
     flops_per_output, NULL},
    {"And BitCast BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast CastLike CenterCropPad "
     "Compress Concat ConcatFromSequence Constant ConstantOfShape DepthToSpace Dropout Expand "
     "EyeLike Flatten Gather GatherElements GatherND Identity MaxUnpool NonZero Not OneHot Optional "
     "OptionalGetElement OptionalHasElement Or Pack Pad Range Reshape ReverseSequence Scatter "
     "ScatterElements ScatterND SequenceAt SequenceConstruct SequenceEmpty SequenceErase "
     "SequenceInsert SequenceLength Shape Size Slice SpaceToDepth Split SplitToSequence Squeeze "
     "TensorScatter Tile Transpose Trilu Unpack Unsqueeze Where Xor",
     flops_none, NULL},

    {"FusedMatMul FusedGemm DynamicQuantizeMatMul MatMulIntegerToFloat MatMulNBits MatMulBnb4",
     flops_product, MICROSOFT},
    {"FusedConv", flops_conv, MICROSOFT},
    {"SkipLayerNormalization SkipSimplifiedLayerNormalization GroupNorm", flops_normalising,
     MICROSOFT},
    {"QuantizeLinear DequantizeLinear", flops_affine, MICROSOFT},
    {"Gelu FastGelu BiasGelu QuickGelu RotaryEmbedding", flops_per_output, MICROSOFT},

    {"CONV_2D DEPTHWISE_CONV_2D CONV_3D TRANSPOSE_CONV CONV_3D_TRANSPOSE FULLY_CONNECTED",
     flops_channels_last, TFLITE},
    {"Convolution2DTransposeBias", flops_channels_last, "tflite.custom"},
    {"BATCH_MATMUL", flops_adjoint_product, TFLITE},
    {"AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D", flops_filter, TFLITE},
    {"LSTM UNIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_LSTM RNN SVDF "
     "UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN",
     flops_gates, TFLITE},
    {"SOFTMAX LOG_SOFTMAX L2_NORMALIZATION LOCAL_RESPONSE_NORMALIZATION", flops_normalising,
     TFLITE},
    {"QUANTIZE DEQUANTIZE FAKE_QUANT", flops_converting, TFLITE},
    {"MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN ARG_MAX ARG_MIN TOPK_V2 SEGMENT_SUM "
     "UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN",
     flops_per_input, TFLITE},
    {"ADD_N", flops_per_operand, TFLITE},
    {"ABS ADD ATAN2 CEIL COMPLEX_ABS COS CUMSUM DIV ELU EQUAL EXP FLOOR FLOOR_DIV FLOOR_MOD GELU "
     "GREATER GREATER_EQUAL HARD_SWISH LEAKY_RELU LESS LESS_EQUAL LOG LOGISTIC MAXIMUM MINIMUM MUL "
     "NEG NOT_EQUAL POW PRELU RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 RESIZE_BILINEAR "
     "RESIZE_NEAREST_NEIGHBOR ROUND RSQRT SIGN SIN SQRT SQUARE SQUARED_DIFFERENCE SUB TANH "
     "STABLEHLO_ABS STABLEHLO_ADD STABLEHLO_CBRT STABLEHLO_CLAMP STABLEHLO_COMPARE "
     "STABLEHLO_COSINE STABLEHLO_DIVIDE STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG "
     "STABLEHLO_LOGISTIC STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_MULTIPLY STABLEHLO_NEGATE "
     "STABLEHLO_POWER STABLEHLO_REMAINDER STABLEHLO_RSQRT STABLEHLO_SUBTRACT STABLEHLO_TANH",
     flops_per_output, TFLITE},
    {"ASSIGN_VARIABLE BATCH_TO_SPACE_ND BITCAST BITWISE_XOR BROADCAST_ARGS BROADCAST_TO CALL_ONCE "
     "CAST CONCATENATION DENSIFY DEPTH_TO_SPACE DILATE DYNAMIC_UPDATE_SLICE EMBEDDING_LOOKUP "
     "EXPAND_DIMS FILL GATHER GATHER_ND HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_LOOKUP "
     "HASHTABLE_SIZE IMAG LOGICAL_AND LOGICAL_NOT LOGICAL_OR MATRIX_DIAG MATRIX_SET_DIAG "
     "MIRROR_PAD ONE_HOT PACK PAD PADV2 RANGE RANK READ_VARIABLE REAL REDUCE_ALL REDUCE_ANY "
     "RESHAPE REVERSE_SEQUENCE REVERSE_V2 RIGHT_SHIFT SCATTER_ND SELECT SELECT_V2 SHAPE SLICE "
     "SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPARSE_TO_DENSE SPLIT SPLIT_V SQUEEZE STRIDED_SLICE TILE "
     "TRANSPOSE UNPACK VAR_HANDLE WHERE ZEROS_LIKE STABLEHLO_AND STABLEHLO_BROADCAST_IN_DIM "
     "STABLEHLO_CONCATENATE STABLEHLO_CONVERT STABLEHLO_DYNAMIC_SLICE "
     "STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_GATHER STABLEHLO_IOTA STABLEHLO_OR STABLEHLO_PAD "
     "STABLEHLO_RESHAPE STABLEHLO_SELECT STABLEHLO_SHIFT_LEFT STABLEHLO_SLICE STABLEHLO_TRANSPOSE",
     flops_none, TFLITE},

    {"AttentionWithSinks", flops_attention, OURS},
    {"RoutedExperts", flops_experts, OURS},

    {"mm bmm matmul mv dot linear _int_mm _scaled_mm", flops_product, ATEN},
    {"_grouped_mm", flops_grouped_product, ATEN},
    {"addmm baddbmm addmv _addmm_activation", flops_added_product, ATEN},
    {"einsum", flops_einsum, ATEN},
    {"convolution _convolution conv1d conv2d conv3d conv_transpose1d conv_transpose2d "
     "conv_transpose3d cudnn_convolution mkldnn_convolution",
     flops_conv, ATEN},
    {"convolution_backward", flops_conv_backward, ATEN},
    {"scaled_dot_product_attention _scaled_dot_product_flash_attention "
     "_scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_efficient_attention "
     "_scaled_dot_product_cudnn_attention",
     flops_attention, ATEN},
    {"_scaled_dot_product_flash_attention_backward "
     "_scaled_dot_product_flash_attention_for_cpu_backward "
     "_scaled_dot_product_efficient_attention_backward "
     "_scaled_dot_product_cudnn_attention_backward",
     flops_attention_backward, ATEN},
    {"max_pool1d max_pool2d max_pool3d max_pool2d_with_indices max_pool3d_with_indices avg_pool1d "
     "avg_pool2d avg_pool3d",
     flops_pool, ATEN},
    {"softmax _softmax _safe_softmax log_softmax _log_softmax layer_norm native_layer_norm "
     "rms_norm _fused_rms_norm group_norm native_group_norm instance_norm cross_entropy_loss "
     "_softmax_backward_data _log_softmax_backward_data native_layer_norm_backward "
     "native_group_norm_backward native_batch_norm_backward cudnn_batch_norm_backward",
     flops_normalising, ATEN},
    {"batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_functional "
     "_native_batch_norm_legit_no_training cudnn_batch_norm mse_loss addcmul addcdiv lerp "
     "_weight_norm_interface",
     flops_affine, ATEN},
    {"sum mean prod amax amin max min argmax argmin var std var_mean norm linalg_vector_norm "
     "logsumexp adaptive_avg_pool1d adaptive_avg_pool2d _adaptive_avg_pool2d adaptive_max_pool2d "
     "embedding_dense_backward max_pool2d_with_indices_backward topk sort histc bincount",
     flops_per_input, ATEN},
    {"abs add ceil clamp clamp_max clamp_min cos cumsum div elu eq erf exp expm1 floor "
     "floor_divide ge gelu glu gt hardsigmoid hardswish hardtanh isinf isnan le leaky_relu log "
     "log1p lt maximum minimum mish mul ne neg pow prelu reciprocal relu relu6 remainder round "
     "rsqrt rsub sigmoid sign silu sin softplus sqrt square sub tan tanh threshold native_dropout "
     "upsample_nearest2d upsample_bilinear2d elu_backward gelu_backward hardtanh_backward "
     "leaky_relu_backward mse_loss_backward native_dropout_backward sigmoid_backward "
     "silu_backward tanh_backward threshold_backward avg_pool2d_backward "
     "upsample_nearest1d upsample_nearest3d upsample_linear1d upsample_trilinear3d upsample_bicubic2d _upsample_bicubic2d_aa _upsample_bilinear2d_aa _upsample_nearest_exact2d grid_sampler_2d",
     flops_per_output, ATEN},
    {"__and__ __or__ _assert_scalar _assert_tensor_metadata _local_scalar_dense _reshape_alias "
     "_to_copy _unsafe_view alias all any arange as_strided bitwise_and bitwise_not bitwise_or cat "
     "chunk clone constant_pad_nd contiguous copy detach dropout embedding empty empty_like "
     "empty_strided expand expand_as fill flatten flip full full_like gather getitem index "
     "index_put index_select item lift_fresh lift_fresh_copy logical_and logical_not logical_or "
     "masked_fill narrow new_empty new_full new_ones new_zeros ones ones_like pad permute repeat "
     "repeat_interleave reshape roll scalar_tensor scatter select select_backward slice "
     "slice_backward slice_scatter split split_with_sizes squeeze stack sym_size t to transpose "
     "tril triu type_as unbind unflatten unsqueeze view view_as where zero zeros zeros_like "
     "nll_loss_forward nll_loss_backward _assert_async _is_all_true _is_any_true bernoulli diagonal eye im2col linspace masked_scatter nonzero pixel_shuffle pixel_unshuffle rand rand_like randn randn_like reflection_pad1d reflection_pad2d unfold unsafe_split",
     flops_none, ATEN},
    {"view_update", flops_none, OURS},

    {"MUL_MAT MUL_MAT_ID", flops_product, GGML},
    {"FLASH_ATTN_EXT", flops_attention, GGML},
    {"SOFT_MAX NORM RMS_NORM GROUP_NORM L2_NORM", flops_normalising, GGML},
    {"SUM SUM_ROWS MEAN ARGMAX ARGSORT TOP_K", flops_per_input, GGML},
    {"ADD ADD_ID ADD1 SUB MUL DIV SQR SQRT LOG SIN COS SCALE CLAMP CUMSUM ROPE ABS NEG EXP EXPM1 "
     "TANH ELU RELU LEAKY_RELU SIGMOID SOFTPLUS GELU GELU_ERF GELU_QUICK SILU HARDSWISH "
     "HARDSIGMOID REGLU GEGLU GEGLU_ERF GEGLU_QUICK SWIGLU SWIGLU_OAI",
     flops_per_output, GGML},
    {"DUP CPY CONT RESHAPE VIEW PERMUTE TRANSPOSE GET_ROWS SET_ROWS SET REPEAT CONCAT PAD ROLL "
     "ARANGE FILL TRI DIAG DIAG_MASK_INF DIAG_MASK_ZERO IM2COL",
     flops_none, GGML},
    {0},
};
