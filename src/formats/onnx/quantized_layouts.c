#include "formats/onnx/quantized_layouts.h"

#include "formats/packed/pairing.h"

/* NULL for a width that the ops do not define. */
static const DType *field_type(int64_t bits) {
    if (bits == 2)
        return affine_dtype(DTYPE(U2));
    if (bits == 4)
        return affine_dtype(DTYPE(U4));
    return bits == 8 ? affine_dtype(DTYPE(U8)) : NULL;
}

int64_t op_integer(const Op *op, const char *name, int64_t otherwise) {
    const Attribute *attribute = op_attribute(op, name);
    bool is_integer = attribute && attribute->kind == ATTRIBUTE_INT && attribute->count == 1;
    return is_integer ? attribute->ints[0] : otherwise;
}

static Verdict fits_if(bool fits) {
    return fits ? VERDICT_CERTAIN : VERDICT_MISFIT;
}

/* For codes that are elements of their own type. */
static Verdict finish_elements(Quantized *weight) {
    const Array *zeros = weight->layout.zeros.array;
    weight->dtype = affine_dtype(weight->form.dtype);
    bool zeros_fit =
        !zeros || zeros->count == 1 || zeros->count == weight->layout.scales.array->count;
    return weight->dtype && zeros_fit ? VERDICT_CERTAIN : VERDICT_UNCERTAIN;
}

/* The axis, counted from the start; NONE if there is no such one. */
static int split_at(Quantized *weight, int64_t axis, int64_t block) {
    const Array *form = &weight->form;
    if (axis < -form->rank || axis >= form->rank)
        return NONE;
    if (axis < 0)
        axis += form->rank;
    layout_split(&weight->layout, form, (int)axis, block);
    return (int)axis;
}

/* True when the scales have the weight's shape, but for one entry for each block. */
static bool split_in_blocks(Quantized *weight, int64_t axis, int64_t block) {
    const Array *scales = weight->layout.scales.array;
    int split = block > 0 ? split_at(weight, axis, block) : NONE;
    if (split == NONE || scales->rank != weight->form.rank)
        return false;
    weight->layout.blocked = true;
    for (int i = 0; i < scales->rank; i++)
        if (scales->shape[i] !=
            (i == split ? layout_blocks(&weight->layout) : weight->form.shape[i]))
            return false;
    return true;
}

Verdict fit_whole(Arena *arena, Quantized *weight, int axis) {
    (void)arena;
    (void)axis;
    Layout *layout = &weight->layout;
    layout_flatten(layout, weight->form.count, weight->form.count);
    return layout->scales.array->count == 1 ? finish_elements(weight) : VERDICT_UNCERTAIN;
}

Verdict fit_axis(Arena *arena, Quantized *weight, int axis) {
    const Array *scales = weight->layout.scales.array;
    if (scales->count == 1)
        return fit_whole(arena, weight, axis);
    if (split_at(weight, axis, 1) == NONE || scales->count != weight->layout.along)
        return VERDICT_MISFIT;
    return finish_elements(weight);
}

Verdict fit_columns(Arena *arena, Quantized *weight, int axis) {
    const Array *scales = weight->layout.scales.array;
    if (scales->count == 1)
        return fit_whole(arena, weight, axis);
    if (weight->form.rank < 2)
        return VERDICT_UNCERTAIN;
    if (scales->count == scales->shape[scales->rank - 1])
        return fit_axis(arena, weight, -1);
    return split_in_blocks(weight, -2, INT64_MAX) ? finish_elements(weight) : VERDICT_UNCERTAIN;
}

Verdict fit_gemm(Arena *arena, Quantized *weight, int axis) {
    (void)axis;
    return fit_axis(arena, weight, op_integer(weight->op, "transB", 0) ? 0 : 1);
}

Verdict fit_recurrent(Arena *arena, Quantized *weight, int axis) {
    const Array *scales = weight->layout.scales.array;
    const Array *form = &weight->form;
    if (scales->rank < 2)
        return fit_axis(arena, weight, axis);
    if (form->rank != 3 || scales->count != form->shape[0] * form->shape[2])
        return VERDICT_MISFIT;
    split_at(weight, 1, INT64_MAX);
    weight->layout.blocked = true;
    return finish_elements(weight);
}

Verdict fit_dequantize(Arena *arena, Quantized *weight, int axis) {
    int64_t block = op_integer(weight->op, "block_size", 0);
    int64_t named = op_integer(weight->op, "axis", axis);
    if (!block || weight->layout.scales.array->count == 1)
        return fit_axis(arena, weight, (int)CLAMP(named, -LIMIT_RANK - 1, LIMIT_RANK));
    return split_in_blocks(weight, named, block) ? finish_elements(weight) : VERDICT_MISFIT;
}

/* Gives the weight the op's N and K as its shape. */
static bool shape_by_attributes(Arena *arena, Quantized *weight) {
    int64_t shape[] = {op_integer(weight->op, "N", 0), op_integer(weight->op, "K", 0)};
    Error ignored;
    return shape[0] > 0 && shape[1] > 0 &&
           array_set_shape(&weight->form, arena, shape, 2, &ignored);
}

/* For rows of bit fields, whose zeros are fields too if they are bytes. */
static Verdict finish_fields(Quantized *weight, int bits, int64_t stored_bytes) {
    Layout *layout = &weight->layout;
    const Array *zeros = layout->zeros.array;
    int64_t rows = weight->form.count / layout->along;
    int64_t blocks = layout_blocks(layout);
    layout->blocked = true;
    layout->bits = bits;
    layout->zero = (float)(1 << (bits - 1));
    layout->packed_zeros = zeros && zeros->dtype == DTYPE(U8);
    if (layout->packed_zeros && layout->zeros.tensor == NONE)
        return VERDICT_UNCERTAIN;
    int64_t zeros_in_row = layout->packed_zeros ? ceil_div(blocks * bits, 8) : blocks;
    return fits_if(stored_bytes == capped_mul(rows, layout->row_bytes) &&
                   layout->scales.array->count == rows * blocks &&
                   (!zeros || zeros->count == rows * zeros_in_row));
}

Verdict fit_n_bits(Arena *arena, Quantized *weight, int axis) {
    Layout *layout = &weight->layout;
    int64_t stored_bytes = weight->form.count;
    int64_t bits = op_integer(weight->op, "bits", 4);
    int64_t block = op_integer(weight->op, "block_size", 0);
    weight->dtype = field_type(bits);
    bool is_in_kernel_order = op_integer(weight->op, "weight_prepacked", 0);
    if (!weight->dtype || weight->form.dtype != DTYPE(U8) || is_in_kernel_order)
        return VERDICT_UNCERTAIN;
    if (block < 1 || block > INT32_MAX || block * bits % 8 || !shape_by_attributes(arena, weight))
        return VERDICT_MISFIT;
    split_at(weight, axis, block);
    layout->row_bytes = layout_blocks(layout) * (block * bits / 8);
    const Array *groups = layout->groups.array;
    if (groups && (groups->dtype != DTYPE(I32) || groups->count < layout->along))
        return VERDICT_MISFIT;
    if (groups && (layout->groups.tensor == NONE || layout_blocks(layout) > LONGEST_RUN))
        return VERDICT_UNCERTAIN;
    return finish_fields(weight, (int)bits, stored_bytes);
}

Verdict fit_gathered_blocks(Arena *arena, Quantized *weight, int axis) {
    Array *form = &weight->form;
    int64_t named = op_integer(weight->op, "quantize_axis", axis);
    int64_t block = op_integer(weight->op, "block_size", 128);
    if (form->dtype != DTYPE(U8))
        return split_in_blocks(weight, named, block) ? finish_elements(weight) : VERDICT_MISFIT;
    int64_t bits = op_integer(weight->op, "bits", 4);
    int last = form->rank - 1;
    weight->dtype = field_type(bits);
    if (!weight->dtype || !form->rank || (named != -1 && named != last))
        return VERDICT_UNCERTAIN;
    int64_t stored_bytes = form->count;
    int64_t shape[LIMIT_RANK];
    memcpy(shape, form->shape, form->rank * sizeof *shape);
    weight->layout.row_bytes = shape[last];
    shape[last] *= 8 / bits;
    Error ignored;
    if (!array_set_shape(form, arena, shape, form->rank, &ignored) ||
        !split_in_blocks(weight, last, block))
        return VERDICT_MISFIT;
    return finish_fields(weight, (int)bits, stored_bytes);
}

Verdict fit_bitsandbytes(Arena *arena, Quantized *weight, int axis) {
    (void)axis;
    static const DType types[] = {PACKED_DTYPE("fp4"), PACKED_DTYPE("nf4")};
    static const float tables[][16] = {
        {0, 5.208333333e-03F, 0.66666667F, 1, 0.33333333F, 0.5F, 0.16666667F, 0.25F, -0.0F,
         -5.208333333e-03F, -0.66666667F, -1, -0.33333333F, -0.5F, -0.16666667F, -0.25F},
        {-1, -0.6961928009986877F, -0.5250730514526367F, -0.39491748809814453F,
         -0.28444138169288635F, -0.18477343022823334F, -0.09105003625154495F, 0,
         0.07958029955625534F, 0.16093020141124725F, 0.24611230194568634F, 0.33791524171829224F,
         0.44070982933044434F, 0.5626170039176941F, 0.7229568362236023F, 1},
    };
    Layout *layout = &weight->layout;
    int64_t stored_bytes = weight->form.count;
    int64_t type = op_integer(weight->op, "quant_type", NONE);
    int64_t block = op_integer(weight->op, "block_size", 0);
    if (type < 0 || type >= COUNT_OF(types) || weight->form.dtype != DTYPE(U8) ||
        !op_integer(weight->op, "transB", 1))
        return VERDICT_UNCERTAIN;
    if (block < 1 || !shape_by_attributes(arena, weight))
        return VERDICT_MISFIT;
    weight->dtype = &types[type];
    layout->table = tables[type];
    layout_flatten(layout, weight->form.count, block); /* blocks run on from row to row */
    layout->bits = 4;
    layout->row_bytes = ceil_div(layout->along, 2);
    return fits_if(stored_bytes == layout->row_bytes &&
                   layout->scales.array->count == layout_blocks(layout));
}
