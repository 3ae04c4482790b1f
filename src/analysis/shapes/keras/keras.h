/* The rules for Keras's layers and operations. An op's inputs are its tensors, and then its
 * weights. Its attributes are its arguments, less those that have their usual values. */
#pragma once

#include "analysis/shapes/inference.h"

#define KERAS "keras"
#define KERAS_OPS "keras.ops"

#define CONVOLUTIONS \
    "Conv1D Conv2D Conv3D SeparableConv1D SeparableConv2D DepthwiseConv1D DepthwiseConv2D"
#define TRANSPOSED_CONVOLUTIONS "Conv1DTranspose Conv2DTranspose Conv3DTranspose"
#define POOLS \
    "MaxPooling1D MaxPooling2D MaxPooling3D AveragePooling1D AveragePooling2D AveragePooling3D"
#define GLOBAL_POOLS \
    "GlobalMaxPooling1D GlobalMaxPooling2D GlobalMaxPooling3D GlobalAveragePooling1D GlobalAveragePooling2D GlobalAveragePooling3D"
#define MERGES "Add Subtract Multiply Average Maximum Minimum"
#define ACTIVATIONS "ReLU LeakyReLU PReLU ELU ThresholdedReLU"
#define NORMS "LayerNormalization GroupNormalization RMSNormalization UnitNormalization Softmax"
#define SCALINGS "BatchNormalization SyncBatchNormalization Normalization Rescaling"
/* These do nothing outside training. */
#define NOISES \
    "Dropout SpatialDropout1D SpatialDropout2D SpatialDropout3D AlphaDropout GaussianDropout GaussianNoise ActivityRegularization Identity Masking RandomFlip RandomRotation RandomZoom RandomTranslation RandomContrast RandomBrightness"

/* With TensorFlow's names for them, which Keras 2 records. */
#define BINARY_OPS \
    "Add Subtract Multiply Divide TrueDivide Power Maximum Minimum add subtract multiply divide truediv pow maximum minimum AddV2 Mul Sub RealDiv"
#define COMPARING_OPS "Equal NotEqual Less LessEqual Greater GreaterEqual LogicalAnd LogicalOr"
#define UNARY_OPS \
    "Relu Relu6 Gelu Silu Sigmoid Tanh Softplus HardSigmoid HardSilu LeakyRelu Elu Exp Log Sqrt Rsqrt Square Abs Absolute Negative Sin Cos Erf Clip relu relu6 gelu silu sigmoid tanh exp log sqrt square abs negative"
#define REDUCING_OPS "Mean Sum Max Min Prod Std Var reduce_mean reduce_sum reduce_max reduce_min"

extern const Rule keras_layer_rules[], keras_window_rules[], keras_op_rules[], keras_flops_rules[];

static inline void keras_add_rules(Inference *inference) {
    rulebook_add(&inference->for_shapes, keras_layer_rules);
    rulebook_add(&inference->for_shapes, keras_window_rules);
    rulebook_add(&inference->for_shapes, keras_op_rules);
    rulebook_add(&inference->for_flops, keras_flops_rules);
}

static inline bool keras_flag(const Call *call, const char *name) {
    return text_equal(text_attribute(call, name, ""), "True");
}

static inline bool keras_channels_first(const Call *call) {
    return text_equal(text_attribute(call, "data_format", ""), "channels_first");
}

/* Unknown if it is not given. */
Size keras_size(const Call *call, const char *name);

/* An argument with a number for each axis, or one for all. */
Size keras_size_along(const Call *call, const char *name, int axis, Size otherwise);

/* The type that the layer computes in. */
const DType *keras_dtype(const Call *call);

/* The activation `glu` halves the last axis. */
static inline bool keras_is_gated(const Call *call) {
    return text_equal(text_attribute(call, "activation", ""), "glu");
}

/* Gives the result what the layer's activation makes of this shape. */
void keras_put_activated(Call *call, const DType *dtype, Sizes shape);

/* How many inputs come before the masks and the weights. */
int keras_operand_count(const Call *call);

/* The first weight from input `*next` on whose path has this ending, or NULL. */
const Fact *keras_next_weight(const Call *call, const char *ending, int *next);

/* einsum_sizes for an EinsumDense, whose bias is no operand. */
bool keras_einsum_sizes(const Call *call, Sizes *labels, Sizes *result);

/* A layer casts floats to that type, and leaves others alone. */
const DType *keras_cast_dtype(const Call *call);

/* layers.c */
void keras_concatenate(Call *call, const DType *dtype);
bool keras_wraps_plain_rnn(const Call *call);

/* Works out the size that is given as -1. */
Sizes keras_fill_shape(const Call *call, Sizes shape, Size elements);
