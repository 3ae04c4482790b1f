/* Finds the codes, scales and zeros of quantized weights, from the ops that read them. */
#include "architecture/exported.h"
#include "formats/onnx/dtypes.h"
#include "formats/onnx/quantized_layouts.h"
#include "formats/packed/pairing.h"

#define RUNTIME "com.microsoft"

/* In place of an input's number. Input 0 never holds scales, zeros or the like. */
enum { NO_INPUT = 0, AFTER_OP = -1 };

/* Codes among the inputs of an op. */
typedef struct {
    const char *type;
    Fitter *fit;
    int codes, scales, zeros;
    int axis;
    int factor, groups;
} Reads;

static const Reads reads[] = {
    {"DequantizeLinear", fit_dequantize, .codes = 0, 1, 2, .axis = 1},
    {"MatMulNBits", fit_n_bits, .codes = 1, 2, 3, .axis = 1, .groups = 4},
    {"MatMulBnb4", fit_bitsandbytes, .codes = 1, 2},
    {"GatherBlockQuantized", fit_gathered_blocks, .codes = 0, 2, 3, .axis = 1},
    {"MatMulInteger", fit_whole, .codes = 0, AFTER_OP, 2},
    {"MatMulInteger", fit_columns, .codes = 1, AFTER_OP, 3},
    {"ConvInteger", fit_whole, .codes = 0, AFTER_OP, 2},
    {"ConvInteger", fit_axis, .codes = 1, AFTER_OP, 3},
    {"DynamicQuantizeMatMul", fit_columns, .codes = 1, 2, 3},
    {"MatMulIntegerToFloat", fit_columns, .codes = 1, 3, 5},
    {"DynamicQuantizeLSTM", fit_recurrent, .codes = 1, 8, 9},
    {"DynamicQuantizeLSTM", fit_recurrent, .codes = 2, 10, 11},
    {"QAttention", fit_columns, .codes = 1, 4, 7},
    {"QEmbedLayerNormalization", fit_whole, .codes = 2, 8, 13},
    {"QEmbedLayerNormalization", fit_whole, .codes = 3, 9, 14},
    {"QEmbedLayerNormalization", fit_whole, .codes = 4, 10, 15},
    {"QEmbedLayerNormalization", fit_whole, .codes = 5, 11, 16},
    {"QEmbedLayerNormalization", fit_whole, .codes = 6, 12, 17},
    {"QLinearMatMul", fit_whole, .codes = 0, 1, 2},
    {"QLinearMatMul", fit_columns, .codes = 3, 4, 5},
    {"QLinearConv", fit_whole, .codes = 0, 1, 2},
    {"QLinearConv", fit_axis, .codes = 3, 4, 5},
    {"QLinearConv", fit_axis, .codes = 8, 4, .factor = 1},
    {"QGemm", fit_whole, .codes = 0, 1, 2},
    {"QGemm", fit_gemm, .codes = 3, 4, 5},
    {"QGemm", fit_axis, .codes = 6, 4, .axis = -1, .factor = 1},
    {"QLinearAdd", fit_whole, .codes = 0, 1, 2},
    {"QLinearAdd", fit_whole, .codes = 3, 4, 5},
    {"QLinearMul", fit_whole, .codes = 0, 1, 2},
    {"QLinearMul", fit_whole, .codes = 3, 4, 5},
    {"QLinearConcat", fit_whole, .codes = 2, 3, 4},
    {"QLinearConcat", fit_whole, .codes = 5, 6, 7},
    {"QLinearWhere", fit_whole, .codes = 1, 2, 3},
    {"QLinearWhere", fit_whole, .codes = 4, 5, 6},
};

/* Ops that pick or move elements. One scale for all holds before them as it does after. */
static const char *const movers[] = {"Gather",  "Transpose", "Reshape", "Slice",
                                     "Squeeze", "Unsqueeze", "Expand",  NULL};

typedef struct {
    Model *model;
    Wiring *wiring;
    Quantization found;
    int *entries;   /* by value: its place in found.weights, counted from 1 */
    bool *is_taken; /* by tensor: some op takes it for scales or zeros */
} Finding;

static const Value *value_at(const Finding *finding, int value) {
    return &finding->wiring->graph->values.items[value];
}

static const Array *form_at(const Finding *finding, int value) {
    int tensor = value == NONE ? NONE : value_at(finding, value)->tensor;
    return tensor == NONE ? NULL : tensor_form(model_tensor(finding->model, tensor));
}

static bool is_exact_in(const DType *from, const DType *to) {
    bool widens = to == DTYPE(F32) && (from == DTYPE(F16) || from == DTYPE(BF16));
    return from == to || widens;
}

/* What an op makes without any input from outside; its array is NULL if it is computed. */
static Operand operand_at(Finding *finding, int value) {
    const DType *cast_to = NULL;
    Operand operand = {NULL, NONE};
    for (int step = 0; step < LONGEST_DETOUR && value != NONE && !operand.array; step++) {
        const Op *op = wiring_producer(finding->wiring, value);
        const Attribute *held = op_is(op, "Constant") ? op_attribute(op, "value") : NULL;
        operand.tensor = value_at(finding, value)->tensor;
        if (operand.tensor != NONE)
            operand.array = tensor_array(model_tensor(finding->model, operand.tensor));
        else if (held && held->kind == ATTRIBUTE_TENSOR && held->count == 1)
            operand.array = held->tensors;
        else if (op_is(op, "Cast") && !cast_to)
            cast_to = dtype_of_onnx_code(op_integer(op, "to", 0));
        else if (!op_is(op, "Identity"))
            break;
        value = op ? op_input(op, 0) : NONE;
    }
    const Array *array = operand.array;
    bool is_usable = array && array->count && array->dtype && array->dtype->decode &&
                     (!cast_to || is_exact_in(array->dtype, cast_to));
    return is_usable ? operand : (Operand){NULL, NONE};
}

/* The value of the tensor that `value` has its codes from, or NONE. */
static int codes_behind(Finding *finding, int value, bool *moved) {
    const DType *cast_to = NULL;
    for (int step = 0; step < LONGEST_DETOUR && value != NONE; step++) {
        const Array *form = form_at(finding, value);
        if (form)
            return !cast_to || cast_to == form->dtype ? value : NONE;
        const Op *op = wiring_producer(finding->wiring, value);
        if (op && text_index(op->type, movers) != NONE)
            *moved = true;
        else if (op_is(op, "Cast") && !cast_to)
            cast_to = dtype_of_onnx_code(op_integer(op, "to", 0));
        else if (!op_is(op, "Identity"))
            return NONE;
        value = op_input(op, 0);
    }
    return NONE;
}

/* True when `scale` is what the op's other input was quantized with. */
static bool is_scale_of_input(Finding *finding, const Op *op, const Reads *read, int scale) {
    const Op *maker = wiring_producer(finding->wiring, op_input(op, 1 - read->codes));
    if (op_is(maker, "DynamicQuantizeLinear"))
        return maker->outputs.count > 1 && maker->outputs.items[1] == scale;
    return op_is(maker, "QuantizeLinear") && op_input(maker, 1) == scale;
}

/* Where both scales of a product are stored, only their names tell them apart. */
static bool is_named_for(const Finding *finding, int scale, int codes) {
    const char *name = value_at(finding, codes)->name;
    const char *own = scale == NONE ? "" : value_at(finding, scale)->name;
    size_t stem = exported_stem(name, NULL);
    return strncmp(own, name, stem) == 0 &&
           (text_equal(own + stem, "_scale") || text_equal(own + stem, "_Transposed_scale"));
}

/* An op on integers has no scales. Its result, perhaps with a bias added, is cast and then
 * multiplied by the product of the scales of its two inputs. */
static int scales_after(Finding *finding, const Quantized *weight, const Reads *read) {
    const Op *op = weight->op;
    Wiring *wiring = finding->wiring;
    const Op *cast = wiring_consumer(wiring, op_result(op));
    if (op_is(cast, "Add"))
        cast = wiring_consumer(wiring, op_result(cast));
    const Op *scaling = op_is(cast, "Cast") ? wiring_consumer(wiring, op_result(cast)) : NULL;
    if (!op_is(scaling, "Mul"))
        return NONE;
    const Op *product = wiring_producer(wiring, op_other_input(scaling, op_result(cast)));
    for (int i = 0; op_is(product, "Mul") && i < 2; i++)
        if (is_scale_of_input(finding, op, read, op_input(product, i)))
            return op_input(product, 1 - i);
    for (int i = 0; op_is(product, "Mul") && i < 2; i++)
        if (is_named_for(finding, op_input(product, i), weight->value))
            return op_input(product, i);
    return NONE;
}

static int scales_of(Finding *finding, const Quantized *weight, const Reads *read) {
    const Op *op = weight->op;
    if (read->scales == AFTER_OP)
        return scales_after(finding, weight, read);
    int value = op_input(op, read->scales);
    /* The fusion that makes this op takes the two scales in the order that it finds them. */
    if (op_is(op, "MatMulIntegerToFloat") && !operand_at(finding, value).array)
        return op_input(op, read->scales - 1);
    return value;
}

/* False if the op has that input, but it is computed or of a type that is not for it. */
static bool take(Finding *finding, int value, Operand *operand) {
    *operand = operand_at(finding, value);
    if (operand->tensor != NONE)
        finding->is_taken[operand->tensor] = true;
    if (!operand->array)
        return value == NONE;
    Repr repr = operand->array->dtype->repr;
    return repr == REPR_F32 || repr == REPR_I64 || repr == REPR_U64;
}

static int optional_input(const Op *op, int index) {
    return index == NO_INPUT ? NONE : op_input(op, index);
}

static bool take_operands(Finding *finding, const Reads *read, Quantized *weight) {
    const Op *op = weight->op;
    Layout *layout = &weight->layout;
    bool has_scales = take(finding, scales_of(finding, weight, read), &layout->scales);
    bool has_zeros = take(finding, optional_input(op, read->zeros), &layout->zeros);
    bool has_factor = take(finding, optional_input(op, read->factor), &layout->factor);
    bool has_groups = take(finding, optional_input(op, read->groups), &layout->groups);
    return has_scales && has_zeros && has_factor && has_groups && layout->scales.array &&
           holds_floats(layout->scales.array) &&
           (!layout->factor.array || layout->factor.array->count == 1);
}

/* Scales that multiply a convolution's result are those of its channels only in this shape. */
static bool scales_channels(const Quantized *weight) {
    const Array *scales = weight->layout.scales.array;
    int axis = scales->rank - (weight->form.rank - 1);
    return scales->count == 1 ||
           (axis >= 0 && axis < scales->rank && scales->shape[axis] == scales->count);
}

/* A QGemm multiplies its bias by this too, which a Gemm does not. */
static bool has_alpha(const Op *op) {
    const Attribute *alpha = op_attribute(op, "alpha");
    return alpha && alpha->kind == ATTRIBUTE_REAL && alpha->count == 1 && alpha->reals[0] != 1;
}

static Verdict judge(Finding *finding, const Reads *read, Quantized *weight, bool moved) {
    if (!take_operands(finding, read, weight))
        return VERDICT_UNCERTAIN;
    if (op_is(weight->op, "ConvInteger") && !scales_channels(weight))
        return VERDICT_UNCERTAIN;
    if (read->factor && has_alpha(weight->op))
        return VERDICT_UNCERTAIN;
    if (!moved)
        return read->fit(&finding->model->arena, weight, read->axis);
    bool holds_fields = read->fit == fit_n_bits || read->fit == fit_bitsandbytes ||
                        read->fit == fit_gathered_blocks;
    return holds_fields ? VERDICT_UNCERTAIN : fit_whole(&finding->model->arena, weight, 0);
}

static bool agree(const Quantized *first, const Quantized *second) {
    const Layout *a = &first->layout;
    const Layout *b = &second->layout;
    return first->dtype == second->dtype && array_same_shape(&first->form, &second->form) &&
           a->scales.array == b->scales.array && a->zeros.array == b->zeros.array &&
           a->factor.array == b->factor.array && a->groups.array == b->groups.array &&
           a->along == b->along && a->inner == b->inner && a->block == b->block &&
           a->zero == b->zero;
}

static void record(Finding *finding, const Quantized *weight) {
    int *entry = &finding->entries[weight->value];
    if (!*entry) {
        vec_push(&finding->found.weights, *weight);
        *entry = finding->found.weights.count;
        return;
    }
    Quantized *earlier = &finding->found.weights.items[*entry - 1];
    if (earlier->verdict != VERDICT_CERTAIN)
        return;
    if (weight->verdict != VERDICT_CERTAIN)
        *earlier = *weight;
    else if (!agree(earlier, weight))
        earlier->verdict = VERDICT_UNCERTAIN;
}

static void ask(Finding *finding, const Op *op, const Reads *read) {
    bool moved = false;
    int value = codes_behind(finding, op_input(op, read->codes), &moved);
    const Array *form = form_at(finding, value);
    if (!form || !form->count || !form->dtype || !form->dtype->decode)
        return;
    Quantized weight = {.value = value, .op = op, .form = *form};
    weight.verdict = judge(finding, read, &weight, moved);
    record(finding, &weight);
}

/* The op that makes a narrow tensor look like codes, though no row of the table has read it: one
 * that ONNX does not define, or a multiplication by a tensor of scales. Or else NULL. */
static const Op *scaling_op(Finding *finding, int value) {
    static const char *const unpackers[] = {"Identity", "Cast",       "Sub",    "Split",
                                            "BitShift", "BitwiseAnd", "Concat", NULL};
    for (int step = 0; step < LONGEST_DETOUR; step++) {
        const Op *op = wiring_consumer(finding->wiring, value);
        if (!op)
            return NULL;
        if (op->domain || op_is(op, "DequantizeLinear"))
            return op;
        if (op_is(op, "Mul")) {
            const Array *scales = operand_at(finding, op_other_input(op, value)).array;
            return scales && holds_floats(scales) ? op : NULL;
        }
        bool goes_on =
            text_index(op->type, movers) != NONE || text_index(op->type, unpackers) != NONE;
        if (!goes_on || op_input(op, 0) != value)
            return NULL;
        value = op_result(op);
    }
    return NULL;
}

static void find_unknown(Finding *finding) {
    for (int value = 0; value < finding->wiring->graph->values.count; value++) {
        const Array *form = form_at(finding, value);
        if (!form || form->rank < 2 || !dtype_is_narrow(form->dtype) || finding->entries[value] ||
            finding->is_taken[value_at(finding, value)->tensor])
            continue;
        const Op *op = scaling_op(finding, value);
        if (op)
            record(finding, &(Quantized){.value = value, .op = op, .verdict = VERDICT_UNCERTAIN});
    }
}

/* Scales that are codes themselves, as in NVFP4, would be both a weight and a piece. */
static void mark_factors(Finding *finding) {
    Quantization *found = &finding->found;
    found->is_factor = mem_array(bool, model_tensor_count(finding->model));
    for (int i = 0; i < found->weights.count; i++) {
        Quantized *weight = &found->weights.items[i];
        const Layout *layout = &weight->layout;
        if (weight->verdict == VERDICT_CERTAIN &&
            finding->is_taken[value_at(finding, weight->value)->tensor])
            weight->verdict = VERDICT_UNCERTAIN;
        int pieces[] = {layout->scales.tensor, layout->zeros.tensor, layout->groups.tensor};
        for (int k = 0; weight->verdict == VERDICT_CERTAIN && k < COUNT_OF(pieces); k++)
            if (pieces[k] != NONE)
                found->is_factor[pieces[k]] = true;
    }
}

Quantization quantization_find(Model *model, Wiring *wiring) {
    const Graph *graph = wiring->graph;
    Finding finding = {.model = model,
                       .wiring = wiring,
                       .entries = mem_array(int, graph->values.count),
                       .is_taken = mem_array(bool, model_tensor_count(model))};
    for (int i = 0; i < graph->ops.count; i++) {
        const Op *op = &graph->ops.items[i];
        bool is_defined = !op->domain || text_equal(op->domain, RUNTIME);
        for (int k = 0; is_defined && k < COUNT_OF(reads); k++)
            if (op_is(op, reads[k].type))
                ask(&finding, op, &reads[k]);
    }
    find_unknown(&finding);
    mark_factors(&finding);
    free(finding.entries);
    free(finding.is_taken);
    return finding.found;
}
