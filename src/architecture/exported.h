/* What exporters and quantizers do to a model's weights, as far as the names of ops and of tensors
 * tell. */
#pragma once

#include "model/graph.h"

/* No exporter puts more ops between a weight and its use, and a damaged graph may have cycles. */
enum { LONGEST_DETOUR = 8 };

/* The axes of a matrix, as an op reads it. PyTorch's Linear holds [out, in]. */
typedef enum { AXES_UNKNOWN, AXES_IN_OUT, AXES_OUT_IN } Axes;

typedef struct {
    const char *label; /* what a module calls the weight; NULL if the op does not say */
    Axes axes;
    bool may_be_turned; /* quantizers that write this op transpose a weight and keep its name */
} WeightRole;

/* What the op takes `value` for. */
WeightRole exported_role(const Op *op, int value);

/* What the first op that computes with a weight takes it for, past casts and transposes. */
WeightRole exported_role_in(const Graph *graph, int value);

/* The axes that it takes a tensor to have. This looks at every value. */
Axes exported_axes_of(const Model *model, const Graph *graph, const Tensor *tensor);

/* The input that is added to the op's result as a bias, or NONE. */
int exported_bias(const Op *op);

/* True when the op hands `value` on to its first output, at most with another type. */
bool exported_hands_on(const Op *op, int value);

/* The length of a name without what quantizers add, as in "fc.weight_quantized". `*transposed`,
 * unless NULL, is whether that says that they transposed the weight. */
size_t exported_stem(const char *name, bool *transposed);

/* True for a name such as "x_scale" or "x_zero_point". */
bool exported_is_factor(const char *name);

/* True for a tensor whose name an exporter made up, and that no op takes for a layer's own: a size,
 * a factor, or a mask or a table that was computed in advance. */
bool exported_is_constant(const Tensor *tensor);

/* True when its alias is more than its path without what a quantizer added. */
bool exported_is_renamed(const Tensor *tensor);

/* True for a name that leads through modules, such as "fc.weight". */
bool exported_is_dotted(const char *name);

/* True when that is the parameter's own, and not made from an op's, as "fc.MatMul.weight" is. */
bool exported_is_own_name(const char *name);
