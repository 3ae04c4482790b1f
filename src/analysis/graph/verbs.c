#include "analysis/graph/verbs.h"

static const Op *constant_behind(const Graph *graph, int value) {
    int producer = graph->values.items[value].producer;
    bool is_constant = producer != NONE && text_equal(graph->ops.items[producer].type, "Constant");
    return is_constant ? &graph->ops.items[producer] : NULL;
}

static const Array *array_behind(const Model *model, int value) {
    int tensor = model->graph->values.items[value].tensor;
    if (tensor != NONE)
        return tensor_form(model_tensor(model, tensor));
    const Op *constant = constant_behind(model->graph, value);
    const Attribute *held = constant ? op_attribute(constant, "value") : NULL;
    return held && held->kind == ATTRIBUTE_TENSOR && held->count ? held->tensors : NULL;
}

bool value_is_vector(const Model *model, int value) {
    const Array *array = array_behind(model, value);
    return array && array->rank == 1 && array->count > 1;
}

bool attribute_scalar(const Op *op, const char *name, double *number) {
    const Attribute *attribute = op_attribute(op, name);
    if (!attribute || attribute->count != 1)
        return false;
    if (attribute->kind == ATTRIBUTE_INT)
        *number = (double)attribute->ints[0];
    else if (attribute->kind == ATTRIBUTE_REAL)
        *number = attribute->reals[0];
    return attribute->kind == ATTRIBUTE_INT || attribute->kind == ATTRIBUTE_REAL;
}

/* Exporters cast and unsqueeze their constants. */
static int behind_views(const Graph *graph, int value) {
    enum { MOST_VIEWS = 4 };
    for (int hops = 0; hops < MOST_VIEWS; hops++) {
        int producer = graph->values.items[value].producer;
        if (producer == NONE || !op_hands_on(&graph->ops.items[producer]))
            break;
        value = graph->ops.items[producer].inputs.items[0];
    }
    return value;
}

bool value_scalar(const Model *model, const Plumbing *plumbing, int value, double *number) {
    if (value == NONE || plumbing->from_data[value])
        return false;
    value = behind_views(model->graph, value);
    const Op *constant = constant_behind(model->graph, value);
    if (constant && (attribute_scalar(constant, "value_float", number) ||
                     attribute_scalar(constant, "value_int", number) ||
                     attribute_scalar(constant, "value_ints", number)))
        return true;
    const Array *array = array_behind(model, value);
    if (!array || array->count != 1 || !array->dtype || model_is_live(model))
        return false;
    int tensor = model->graph->values.items[value].tensor;
    if (tensor != NONE)
        array = tensor_array(model_tensor(model, tensor));
    Repr repr = array->dtype->repr;
    int64_t element;
    Error error;
    if ((repr != REPR_F32 && repr != REPR_F64 && repr != REPR_I64) ||
        !array_check_readable(array, &error) || !array_read_run(array, 0, 1, &element, &error))
        return false;
    *number = repr_real(repr, &element, 0);
    return true;
}

/* One number that is an input in some opsets, and one of two attributes elsewhere. */
static bool argument(const Model *model, const Plumbing *plumbing, const Op *op, int input,
                     const char *name, const char *other_name, double *number) {
    if (attribute_scalar(op, name, number) || attribute_scalar(op, other_name, number))
        return true;
    return input < op->inputs.count &&
           value_scalar(model, plumbing, op->inputs.items[input], number);
}

static int recorded_rank(const Model *model, const Op *op) {
    int input = op->inputs.count ? op->inputs.items[0] : NONE;
    return input == NONE ? NONE : model->graph->values.items[input].type.rank;
}

/* What a norm takes the mean of has the rank of its input, which may be the only one recorded. */
static int rank_in_norm(const Model *model, const Op *op) {
    enum { MOST_HOPS = 4 };
    static const char *const keepers[] = {"Sub", "Pow", "Mul", "Cast", NULL};
    const Graph *graph = model->graph;
    for (int hops = 0; hops < MOST_HOPS && recorded_rank(model, op) == NONE; hops++) {
        int input = op->inputs.count ? op->inputs.items[0] : NONE;
        int producer = input == NONE ? NONE : graph->values.items[input].producer;
        if (producer == NONE)
            break;
        const Op *before = &graph->ops.items[producer];
        bool is_product = text_equal(before->type, "Mul");
        bool is_square =
            before->inputs.count == 2 && before->inputs.items[0] == before->inputs.items[1];
        if (text_index(before->type, keepers) == NONE || (is_product && !is_square))
            break;
        op = before;
    }
    return recorded_rank(model, op);
}

static bool is_plain_sum(const Model *model, const Plumbing *plumbing, const Op *op, int result) {
    (void)model, (void)plumbing, (void)result;
    double alpha;
    return !attribute_scalar(op, "alpha", &alpha) || alpha == 1;
}

static bool is_true_division(const Model *model, const Plumbing *plumbing, const Op *op,
                             int result) {
    (void)model, (void)plumbing, (void)result;
    return !op_attribute(op, "rounding_mode");
}

static bool is_mean_of_rows(const Model *model, const Plumbing *plumbing, const Op *op,
                            int result) {
    (void)result;
    double keeps = op->domain ? 0 : 1;
    attribute_scalar(op, op->domain ? "keepdim" : "keepdims", &keeps);
    double axis;
    return keeps != 0 && argument(model, plumbing, op, 1, "axes", "dim", &axis) &&
           (axis == -1 || (axis >= 0 && axis == rank_in_norm(model, op) - 1));
}

/* Files seldom record the rank. Before opset 13 the axes that follow `axis` count too. */
static bool is_softmax_of_rows(const Model *model, const Plumbing *plumbing, const Op *op,
                               int result) {
    enum { AXIS_OF_KEYS = 3, ONE_AXIS_SINCE = 13 };
    (void)plumbing, (void)result;
    int64_t opset = model->graph->blocks.items[op->block].opset;
    bool flattens = !op->domain && opset && opset < ONE_AXIS_SINCE;
    double axis = flattens ? 1 : -1;
    attribute_scalar(op, op->domain ? "dim" : "axis", &axis);
    int rank = recorded_rank(model, op);
    if (axis == -1)
        return true;
    if (rank != NONE)
        return axis == rank - 1;
    return axis == AXIS_OF_KEYS || (flattens && axis == AXIS_OF_KEYS - 1);
}

static bool is_first_part(const Model *model, const Plumbing *plumbing, const Op *op, int result) {
    if (op->outputs.count > 1)
        return op->outputs.items[0] == result;
    double start;
    if (argument(model, plumbing, op, 1, "starts", "start", &start))
        return start == 0;
    return op->domain && !op_attribute(op, "start") && op_attribute(op, "end");
}

static bool is_later_part(const Model *model, const Plumbing *plumbing, const Op *op, int result) {
    return !is_first_part(model, plumbing, op, result);
}

static bool joins_two(const Model *model, const Plumbing *plumbing, const Op *op, int result) {
    (void)model, (void)plumbing, (void)result;
    return op->inputs.count == 2;
}

static bool is_used_once(const Model *model, const Plumbing *plumbing, const Op *op, int result) {
    const Value *value = &model->graph->values.items[result];
    int uses = 0;
    for (int i = 0; i < value->consumer_count && uses < 2; i++) {
        int user = value->consumers[i];
        if (ops_compute_together(op, &model->graph->ops.items[user]) &&
            plumbing->kinds[user] != PLUMBING_SIZES)
            uses++;
    }
    return uses == 1 && is_true_division(model, plumbing, op, result);
}

static const char products[] = "Mul mul";
static const char quotients[] = "Div div";
static const char parts[] = "Slice Split slice split chunk split_with_sizes";

const Verb verbs[] = {
    {"add", "Add add", true, is_plain_sum, "other"},
    {"sub", "Sub sub", false, is_plain_sum, "other"},
    {"mul", products, true, NULL, "other"},
    {"own_mul", products, true, is_used_once, "other"},
    {"div", quotients, false, is_true_division, "other"},
    {"own_div", quotients, false, is_used_once, "other"},
    {"pow", "Pow pow", false, NULL, "exponent"},
    {"square", "square", false, NULL, NULL},
    {"sqrt", "Sqrt sqrt", false, NULL, NULL},
    {"rsqrt", "rsqrt", false, NULL, NULL},
    {"reciprocal", "Reciprocal reciprocal", false, NULL, NULL},
    {"neg", "Neg neg", false, NULL, NULL},
    {"erf", "Erf erf", false, NULL, NULL},
    {"tanh", "Tanh tanh", false, NULL, NULL},
    {"sigmoid", "Sigmoid sigmoid", false, NULL, NULL},
    {"mean", "ReduceMean mean", false, is_mean_of_rows, NULL},
    {"softmax", "Softmax softmax _softmax _safe_softmax", false, is_softmax_of_rows, NULL},
    {"matmul", "MatMul FusedMatMul matmul bmm", false, NULL, NULL},
    {"dropout", "Dropout dropout native_dropout", false, NULL, NULL},
    {"where", "Where where", false, NULL, NULL},
    {"fill", "masked_fill", false, NULL, NULL},
    {"isnan", "IsNaN isnan", false, NULL, NULL},
    {"concat", "Concat cat stack", false, joins_two, NULL},
    {"head", parts, false, is_first_part, NULL},
    {"tail", parts, false, is_later_part, NULL},
};

const int verb_count = COUNT_OF(verbs);
