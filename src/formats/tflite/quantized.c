/* value = (code - zero) * scale. A tensor has its scales and zeros in lists of its own, one for all
 * or for each index of an axis, or it names two tensors that have one for each block. */
#include "formats/packed/pairing.h"
#include "formats/tflite/reading.h"

enum { DETAILS_NONE, DETAILS_CUSTOM, DETAILS_BLOCKS };

#define MISFIT "quantized, but its scales do not fit its shape"
#define UNKNOWN_WAY "quantized in a way that is not known"

static uint64_t details_type(Reading *reading, FlatTable quantization) {
    return flat_unsigned(reading->flat, quantization, QUANTIZATION_DETAILS_TYPE, 1);
}

static FlatTable quantization_of(Reading *reading, FlatTable tensor) {
    return flat_table(reading->flat, tensor, TENSOR_QUANTIZATION);
}

/* Some converters leave the scales that they tried on a tensor that stays of floats. */
bool tflite_is_quantized(Reading *reading, FlatTable tensor) {
    Flat *flat = reading->flat;
    const DType *dtype = tflite_tensor_dtype(reading, tensor);
    FlatTable quantization = quantization_of(reading, tensor);
    bool has_factors = details_type(reading, quantization) != DETAILS_NONE ||
                       flat_list(flat, quantization, QUANTIZATION_SCALES, 0).count;
    return has_factors && (affine_dtype(dtype) || dtype == DTYPE(I64));
}

bool tflite_single_scale(Reading *reading, FlatTable tensor, double *scale, int64_t *zero) {
    Flat *flat = reading->flat;
    FlatTable quantization = quantization_of(reading, tensor);
    FlatList scales = flat_list(flat, quantization, QUANTIZATION_SCALES, 0);
    if (scales.count != 1 || !tflite_is_quantized(reading, tensor))
        return false;
    *scale = flat_real_at(flat, scales, 0, 4);
    *zero = flat_int_at(flat, flat_list(flat, quantization, QUANTIZATION_ZEROS, 0), 0, 8);
    return true;
}

static int find_factors(Reading *reading, int subgraph, FlatTable details, int slot) {
    int64_t index = flat_int(reading->flat, details, slot, 4, 0);
    if (index < 0)
        return NONE;
    int constant = *tflite_entry(reading, &reading->constants_by_index, subgraph, index);
    return MAX(constant, NONE);
}

void tflite_block_factors(Reading *reading, const Constant *constant, int *scales, int *zeros) {
    FlatTable quantization = quantization_of(reading, constant->table);
    FlatTable details = flat_table(reading->flat, quantization, QUANTIZATION_DETAILS);
    *scales = NONE;
    *zeros = NONE;
    if (details_type(reading, quantization) != DETAILS_BLOCKS)
        return;
    *scales = find_factors(reading, constant->subgraph, details, BLOCKS_SCALES);
    *zeros = find_factors(reading, constant->subgraph, details, BLOCKS_ZEROS);
}

static Operand operand_of(const Model *model, int tensor) {
    return (Operand){tensor == NONE ? NULL : tensor_array(model_tensor(model, tensor)), tensor};
}

/* Lists one of the tensor's own lists beside it, as in "NAME@scale". */
static int add_factors(Reading *reading, int codes, const char *suffix, FlatList list,
                       const DType *dtype) {
    Model *model = reading->model;
    const Tensor *weight = model_tensor(model, codes);
    const char *path = arena_printf(&reading->scratch, "%s%s", tensor_path(weight), suffix);
    const char *label = arena_printf(&reading->scratch, "%s%s", weight->label, suffix);
    Traits traits = {tflite_list_array(reading, list, dtype),
                     .bytes = dtype_bytes(dtype, list.count)};
    return tflite_add_tensor(reading, weight->module, path, label, &traits, reading->load->file);
}

/* These two return why they cannot, or NULL. */

static const char *lay_on_axis(Reading *reading, const Constant *constant, const Array *form,
                               Layout *layout) {
    Flat *flat = reading->flat;
    FlatTable quantization = quantization_of(reading, constant->table);
    FlatList scales = flat_list(flat, quantization, QUANTIZATION_SCALES, 0);
    FlatList zeros = flat_list(flat, quantization, QUANTIZATION_ZEROS, 0);
    int64_t axis = flat_int(flat, quantization, QUANTIZATION_AXIS, 4, 0);
    /* Early converters gave a depthwise convolution's bias the axis of its weight. */
    if (form->rank == 1)
        axis = 0;
    int listed = add_factors(reading, constant->tensor, "@scale", scales, DTYPE(F32));
    layout->scales = operand_of(reading->model, listed);
    if (zeros.count) {
        listed = add_factors(reading, constant->tensor, "@zero_point", zeros, DTYPE(I64));
        layout->zeros = operand_of(reading->model, listed);
    }
    if (flat->failed || (zeros.count > 1 && zeros.count != scales.count))
        return MISFIT;
    if (scales.count == 1) {
        layout_flatten(layout, form->count, form->count);
        return NULL;
    }
    if (axis < 0 || axis >= form->rank || form->shape[axis] != scales.count)
        return MISFIT;
    layout_split(layout, form, (int)axis, 1);
    return NULL;
}

static bool holds_numbers(const Array *array) {
    Repr repr = array->dtype->repr;
    return array->dtype->decode && (repr == REPR_F32 || repr == REPR_I64 || repr == REPR_U64);
}

/* Blocks lie along the last axis, unless they have a shape. Only one axis of that may be over 1. */
static bool split_in_blocks(Reading *reading, FlatTable details, const Array *form,
                            Layout *layout) {
    Flat *flat = reading->flat;
    FlatList shape = flat_list(flat, details, BLOCKS_SHAPE, 4);
    int axis = form->rank - 1;
    int64_t block = shape.count ? 1 : flat_int(flat, details, BLOCKS_SIZE, 4, 0);
    if (!form->rank || (shape.count && shape.count != form->rank))
        return false;
    for (int i = 0; i < shape.count; i++) {
        int64_t size = flat_int_at(flat, shape, i, 4);
        if (size == 1)
            continue;
        if (block != 1)
            return false;
        axis = i;
        block = size;
    }
    if (block < 1)
        return false;
    layout_split(layout, form, axis, block);
    layout->blocked = true;
    return true;
}

static bool is_plain_constant(Reading *reading, int index) {
    const Constant *constant = &reading->constants.items[index];
    return !tflite_is_quantized(reading, constant->table) && holds_numbers(&constant->traits.array);
}

static const char *lay_in_blocks(Reading *reading, const Constant *constant, const Array *form,
                                 Layout *layout) {
    FlatTable details =
        flat_table(reading->flat, quantization_of(reading, constant->table), QUANTIZATION_DETAILS);
    int scales, zeros;
    tflite_block_factors(reading, constant, &scales, &zeros);
    bool names_zeros = flat_int(reading->flat, details, BLOCKS_ZEROS, 4, 0) >= 0;
    if (scales == NONE || !is_plain_constant(reading, scales) ||
        (names_zeros && (zeros == NONE || !is_plain_constant(reading, zeros))) ||
        !split_in_blocks(reading, details, form, layout))
        return UNKNOWN_WAY;
    layout->scales = operand_of(reading->model, reading->constants.items[scales].tensor);
    if (zeros != NONE)
        layout->zeros = operand_of(reading->model, reading->constants.items[zeros].tensor);
    int64_t count = form->count / layout->along * layout_blocks(layout);
    const Array *given = layout->zeros.array;
    const Array *factors = &reading->constants.items[scales].traits.array;
    bool fits = holds_floats(factors) && factors->count == count &&
                (!given || given->count == 1 || given->count == count);
    return fits ? NULL : MISFIT;
}

static bool join(Reading *reading, Constant *constant, Array form, const Layout *layout) {
    static const DType wide = PACKED_DTYPE("int64");
    Model *model = reading->model;
    const char *note = tensor_note(model_tensor(model, constant->tensor));
    form.dtype = form.dtype == DTYPE(I64) ? &wide : affine_dtype(form.dtype);
    int codes = affine_join(model, constant->tensor, layout, &form, &reading->pool);
    if (codes == NONE)
        return false;
    constant->held = codes;
    tensor_edit(model_edit_tensor(model, constant->tensor))->note = note;
    affine_name_piece(model, constant->tensor, codes, "@stored");
    affine_name_piece(model, constant->tensor, layout->scales.tensor, "@scale");
    affine_name_piece(model, constant->tensor, layout->zeros.tensor, "@zero_point");
    return true;
}

void tflite_dequantize(Reading *reading, int index) {
    Model *model = reading->model;
    Constant *constant = &reading->constants.items[index];
    Array form = *tensor_form(model_tensor(model, constant->tensor));
    if (!form.count || !tflite_is_quantized(reading, constant->table))
        return;
    const Operand absent = {NULL, NONE};
    Layout layout = {.scales = absent, .zeros = absent, .factor = absent, .groups = absent};
    uint64_t details = details_type(reading, quantization_of(reading, constant->table));
    const char *why = UNKNOWN_WAY;
    if (details == DETAILS_NONE)
        why = lay_on_axis(reading, constant, &form, &layout);
    else if (details == DETAILS_BLOCKS)
        why = lay_in_blocks(reading, constant, &form, &layout);
    if (reading->load->stored || (!why && join(reading, constant, form, &layout)))
        return;
    Tensor *tensor = model_edit_tensor(model, constant->tensor);
    tensor_mark_undecoded(tensor, why ? why : "quantized, but its codes cannot be listed");
    if (text_equal(why, MISFIT))
        model_add_mismatch(model, "%s: '%s' is " MISFIT, reading->load->bytes->name,
                           tensor_path(tensor));
}
