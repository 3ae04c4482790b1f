/* Ops that sum up, or otherwise do away with, some axes. */
#include "analysis/shapes/inference.h"

static Sizes reduced_shape(const Call *call, const Sizes *list) {
    Sizes from = shape_of(input(call, 0));
    Sizes shape = {0};
    bool keeps = int_attribute(call, "keepdims", 1);
    bool reduced[LIMIT_RANK] = {0};
    int axes[LIMIT_FOLLOWED];
    if (!list->count && !keeps)
        return shape;
    if (!axes_in(list, from.count, axes)) {
        if (keeps)
            return sizes_unknown(from.count);
        return list->count == NONE ? NO_SIZES : sizes_unknown(from.count - list->count);
    }
    for (int i = 0; i < list->count; i++)
        reduced[axes[i]] = true;
    for (int axis = 0; axis < from.count; axis++)
        if (list->count && !reduced[axis])
            sizes_push(&shape, from.at[axis]);
        else if (keeps)
            sizes_push(&shape, NUMBER(1));
    return shape;
}

/* The one element that all the integers of a tensor reduce to. */
static Sizes reduced_items(const Call *call) {
    static const struct {
        const char *type;
        Size (*combine)(Algebra *, Size, Size);
    } reductions[] = {{"ReduceProd", size_multiply},
                      {"ReduceSum", size_add},
                      {"ReduceMin", size_min},
                      {"ReduceMax", size_max}};
    const Fact *data = input(call, 0);
    bool holds_sizes = data->type.dtype == DTYPE(I64) || data->type.dtype == DTYPE(I32);
    if (!data->items || !data->count || !holds_sizes)
        return NO_SIZES;
    for (int i = 0; i < COUNT_OF(reductions); i++)
        if (text_equal(call->op->type, reductions[i].type)) {
            Size result = data->items[0];
            for (int k = 1; k < data->count; k++)
                result = reductions[i].combine(call->algebra, result, data->items[k]);
            return SIZES(result);
        }
    return NO_SIZES;
}

static void rule_reduce(Call *call) {
    Sizes list = list_argument(call, "axes", 1);
    Sizes items = reduced_items(call);
    bool idle = !list.count && int_attribute(call, "noop_with_empty_axes", 0);
    Sizes shape = idle ? shape_of(input(call, 0)) : reduced_shape(call, &list);
    put_items(call, input_dtype(call, 0), &shape, &items);
}

static void rule_arg_extreme(Call *call) {
    put(call, 0, DTYPE(I64), reduced_shape(call, &SIZES(NUMBER(int_attribute(call, "axis", 0)))));
}

static void rule_global_pool(Call *call) {
    Sizes shape = shape_of(input(call, 0));
    for (int axis = 2; axis < shape.count; axis++)
        shape.at[axis] = NUMBER(1);
    put(call, 0, input_dtype(call, 0), shape);
}

static void rule_determinant(Call *call) {
    Sizes from = shape_of(input(call, 0));
    Sizes shape = {0};
    sizes_append(&shape, &from, 0, from.count - 2);
    put(call, 0, input_dtype(call, 0), shape);
}

static void rule_loss(Call *call) {
    bool each = text_equal(text_attribute(call, "reduction", "mean"), "none");
    put(call, 0, input_dtype(call, 0), each ? shape_of(input(call, 1)) : sizes_unknown(0));
    put(call, 1, input_dtype(call, 0), shape_of(input(call, 0)));
}

static Sizes scores_shape(const Call *call) {
    const char *name = has_argument(call, "targets", NONE) ? "targets" : "n_targets";
    Size rows = input_rank(call, 0) == 1 ? NUMBER(1) : dim_of(input(call, 0), 0);
    int64_t by_default = text_starts(call->op->type, "Tree") ? NONE : 1;
    return SIZES(rows, NUMBER(int_attribute(call, name, by_default)));
}

static void rule_regressor(Call *call) {
    put(call, 0, text_equal(call->op->type, "TreeEnsemble") ? input_dtype(call, 0) : DTYPE(F32),
        scores_shape(call));
}

static void rule_classifier(Call *call) {
    Size rows = scores_shape(call).at[0];
    put(call, 0, has_argument(call, "classlabels_strings", NONE) ? DTYPE(STRING) : DTYPE(I64),
        SIZES(rows));
    put(call, 1, DTYPE(F32), SIZES(rows, UNKNOWN));
}

const Rule reduction_rules[] = {
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSum ReduceSumSquare",
     rule_reduce, NULL},
    {"ArgMax ArgMin", rule_arg_extreme, NULL},
    {"GlobalAveragePool GlobalLpPool GlobalMaxPool", rule_global_pool, NULL},
    {"Det", rule_determinant, NULL},
    {"NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", rule_loss, NULL},
    {"TreeEnsemble TreeEnsembleRegressor LinearRegressor", rule_regressor, CLASSICAL},
    {"TreeEnsembleClassifier LinearClassifier SVMClassifier", rule_classifier, CLASSICAL},
    {0},
};
