/* What autograd keeps, by the type of op: ONNX's, and PyTorch's as op_plain_type gives them. */
#include "analysis/fit/course.h"
#include "architecture/words.h"

/* The commonest come first. */
static const struct {
    Keeping keeping;
    const char *types;
} table[] = {
    {KEEPS_PRODUCT, "Gemm MatMul Conv ConvTranspose Einsum linear addmm mm bmm matmul baddbmm "
                    "einsum conv1d conv2d conv3d convolution"},
    {KEEPS_NOTHING,
     "Add Constant Reshape Transpose Split Concat Gather Cast Shape Unsqueeze Squeeze Slice "
     "RotaryEmbedding Sub Neg Sum Mean Expand Tile Flatten Identity Pad CastLike ReduceSum "
     "ReduceMean GatherElements GatherND ScatterElements ScatterND TopK ArgMax CumSum Trilu "
     "AveragePool GlobalAveragePool Resize DequantizeLinear QuantizeLinear "
     "add sub neg view reshape _unsafe_view t transpose permute expand squeeze unsqueeze slice "
     "select split split_with_sizes chunk unbind flatten cat stack clone contiguous to _to_copy "
     "detach alias embedding sum mean index gather getitem type_as adaptive_avg_pool2d pad"},
    {KEEPS_FACTORS, "Mul Div PRelu mul div"},
    {KEEPS_RMS_NORM, "RMSNormalization SimplifiedLayerNormalization rms_norm"},
    {KEEPS_NORM, "LayerNormalization BatchNormalization GroupNormalization InstanceNormalization "
                 "layer_norm native_layer_norm batch_norm native_batch_norm group_norm"},
    {KEEPS_ATTENTION, "Attention AttentionWithSinks scaled_dot_product_attention "
                      "_scaled_dot_product_flash_attention_for_cpu"},
    {KEEPS_EXPERTS, "RoutedExperts"},
    {KEEPS_GATED, "SwiGLU GeGLU"},
    {KEEPS_GELU, "Gelu"},
    {KEEPS_INPUT,
     "Swish HardSwish HardSigmoid Mish Elu Selu LeakyRelu Softplus Erf Log Pow Sin "
     "Cos Abs Clip Min Max MaxPool ReduceL2 ReduceMax LpNormalization gelu silu "
     "hardswish hardtanh leaky_relu softplus erf log pow sin cos abs clamp max_pool2d"},
    {KEEPS_OUTPUT, "Softmax LogSoftmax Sigmoid Tanh Relu Exp Sqrt Reciprocal softmax _softmax "
                   "log_softmax _log_softmax sigmoid tanh relu exp sqrt rsqrt reciprocal"},
    {KEEPS_MASK, "Where Dropout where masked_fill dropout native_dropout"},
};

Keeping keeping_of(const Op *op) {
    size_t length;
    const char *type = op_plain_type(op, &length);
    for (int i = 0; i < COUNT_OF(table); i++)
        if (words_list_has(table[i].types, type, length))
            return table[i].keeping;
    return KEEPS_UNKNOWN;
}
