/* The ops that TFLite has in a form of its own. Images are [batch, height, width, channels]. */
#include "analysis/shapes/inference.h"

static const DType *recorded_dtype(const Call *call) {
    int value = call->op->outputs.count ? call->op->outputs.items[0] : NONE;
    return value == NONE ? NULL : call->inference->graph->values.items[value].type.dtype;
}

static void put_shape(Call *call, Sizes shape) {
    put(call, 0, recorded_dtype(call), shape);
}

static Size item(const Call *call, int index, int at) {
    const Fact *fact = input(call, index);
    return fact->items && at < fact->count ? fact->items[at] : UNKNOWN;
}

static Size positions(const Call *call, Size size, Size kernel, const char *stride_name,
                      const char *dilation_name) {
    Algebra *algebra = call->algebra;
    Size stride = NUMBER(int_attribute(call, stride_name, 1));
    if (text_equal(text_attribute(call, "padding", "SAME"), "SAME"))
        return size_divide_up(algebra, size, stride);
    Size gaps = size_multiply(algebra, size_subtract(algebra, kernel, NUMBER(1)),
                              NUMBER(int_attribute(call, dilation_name, 1)));
    return size_divide_up(algebra, size_subtract(algebra, size, gaps), stride);
}

static void put_slid(Call *call, Size height, Size width, Size channels) {
    const Fact *data = input(call, 0);
    put_shape(call, SIZES(dim_of(data, 0),
                          positions(call, dim_of(data, 1), height, "stride_h", "dilation_h_factor"),
                          positions(call, dim_of(data, 2), width, "stride_w", "dilation_w_factor"),
                          channels));
}

static void rule_conv(Call *call) {
    const Fact *weight = input(call, 1);
    bool is_depthwise = text_starts(call->op->type, "DEPTHWISE");
    put_slid(call, dim_of(weight, 1), dim_of(weight, 2), dim_of(weight, is_depthwise ? 3 : 0));
}

static void rule_conv_3d(Call *call) {
    const Fact *data = input(call, 0);
    const Fact *weight = input(call, 1);
    put_shape(
        call,
        SIZES(dim_of(data, 0),
              positions(call, dim_of(data, 1), dim_of(weight, 0), "stride_d", "dilation_d_factor"),
              positions(call, dim_of(data, 2), dim_of(weight, 1), "stride_h", "dilation_h_factor"),
              positions(call, dim_of(data, 3), dim_of(weight, 2), "stride_w", "dilation_w_factor"),
              dim_of(weight, 4)));
}

static void rule_pool(Call *call) {
    put_slid(call, NUMBER(int_attribute(call, "filter_height", 1)),
             NUMBER(int_attribute(call, "filter_width", 1)), dim_of(input(call, 0), 3));
}

static void rule_resize(Call *call) {
    const Fact *data = input(call, 0);
    put_shape(call, SIZES(dim_of(data, 0), item(call, 1, 0), item(call, 1, 1), dim_of(data, 3)));
}

static void rule_depth_and_space(Call *call) {
    Algebra *algebra = call->algebra;
    const Fact *data = input(call, 0);
    Size block = NUMBER(int_attribute(call, "block_size", 1));
    bool widens = text_starts(call->op->type, "DEPTH");
    Size (*space)(Algebra *, Size, Size) = widens ? size_multiply : size_divide;
    Size (*depth)(Algebra *, Size, Size) = widens ? size_divide : size_multiply;
    put_shape(call, SIZES(dim_of(data, 0), space(algebra, dim_of(data, 1), block),
                          space(algebra, dim_of(data, 2), block),
                          depth(algebra, dim_of(data, 3), size_multiply(algebra, block, block))));
}

/* The inputs are the data, the sizes of a block, and what is padded or cropped at both ends. */
static void rule_batch_and_space(Call *call) {
    Algebra *algebra = call->algebra;
    Sizes shape = shape_of(input(call, 0));
    Sizes blocks = list_argument(call, NULL, 1);
    if (blocks.count < 1 || blocks.count >= shape.count)
        return;
    bool widens = text_starts(call->op->type, "BATCH");
    for (int i = 0; i < blocks.count; i++) {
        Size ends = size_add(algebra, item(call, 2, 2 * i), item(call, 2, 2 * i + 1));
        Size *size = &shape.at[1 + i];
        if (widens)
            *size = size_subtract(algebra, size_multiply(algebra, *size, blocks.at[i]), ends);
        else
            *size = size_divide(algebra, size_add(algebra, *size, ends), blocks.at[i]);
        shape.at[0] = (widens ? size_divide : size_multiply)(algebra, shape.at[0], blocks.at[i]);
    }
    put_shape(call, shape);
}

static void rule_fully_connected(Call *call) {
    Sizes shape = shape_of(input(call, 0));
    const Fact *weight = input(call, 1);
    if (shape.count < 1)
        return;
    if (!int_attribute(call, "keep_num_dims", 0)) {
        Size all = sizes_product(call->algebra, &shape, 0, shape.count);
        shape = SIZES(size_divide(call->algebra, all, dim_of(weight, 1)), UNKNOWN);
    }
    shape.at[shape.count - 1] = dim_of(weight, 0);
    put_shape(call, shape);
}

/* The size of the state is recorded. */
static void rule_recurrent(Call *call) {
    Sizes shape = shape_of(input(call, 0));
    if (shape.count < 1)
        return;
    shape.at[shape.count - 1] = UNKNOWN;
    for (int i = 0; i < call->op->outputs.count; i++)
        put(call, i, recorded_dtype(call), shape);
}

static void rule_given_shape(Call *call) {
    put_shape(call, has_input(call, 0) ? list_argument(call, NULL, 0) : NO_SIZES);
}

static void rule_fill(Call *call) {
    Sizes shape = has_input(call, 0) ? list_argument(call, NULL, 0) : NO_SIZES;
    Size value = scalar_input(call, 1);
    Sizes items = sizes_unknown(value.kind == SIZE_UNKNOWN ? NONE : followed_count(&shape));
    for (int i = 0; i < items.count; i++)
        items.at[i] = value;
    put_items(call, recorded_dtype(call), &shape, &items);
}

static void rule_shape(Call *call) {
    Sizes items = shape_of(input(call, 0));
    if (items.count != NONE)
        put_items(call, recorded_dtype(call), &SIZES(NUMBER(items.count)), &items);
}

static void rule_broadcast_shapes(Call *call) {
    Sizes first = items_of(input(call, 0));
    Sizes second = items_of(input(call, 1));
    Sizes items = broadcast(call->algebra, &first, &second);
    if (items.count != NONE)
        put_items(call, recorded_dtype(call), &SIZES(NUMBER(items.count)), &items);
}

static void rule_cast(Call *call) {
    put_cast(call, recorded_dtype(call));
}

/* The converter merges axes with it, in an einsum of open sizes. */
static void rule_segment_product(Call *call) {
    Sizes factors = items_of(input(call, 0));
    Sizes segments = items_of(input(call, 1));
    Sizes shape = SIZES(scalar_input(call, 2));
    Sizes items = sizes_unknown(followed_count(&shape));
    if (input_rank(call, 0) != 1 || factors.count == NONE || factors.count != segments.count)
        return;
    for (int i = 0; i < items.count; i++)
        items.at[i] = NUMBER(1);
    for (int i = 0; i < factors.count; i++) {
        Size at = segments.at[i];
        if (at.kind != SIZE_NUMBER || at.number < 0 || at.number >= items.count)
            return;
        items.at[at.number] = size_multiply(call->algebra, items.at[at.number], factors.at[i]);
    }
    put_items(call, input_dtype(call, 0), &shape, &items);
}

static void rule_transpose(Call *call) {
    const Fact *data = input(call, 0);
    Sizes shape = items_of(input(call, 1));
    int axes[LIMIT_FOLLOWED];
    if (shape.count != data->type.rank || !axes_in(&shape, shape.count, axes))
        return;
    for (int axis = 0; axis < shape.count; axis++)
        shape.at[axis] = data->dims[axes[axis]];
    put_shape(call, shape);
}

static void rule_pad(Call *call) {
    Sizes shape = shape_of(input(call, 0));
    for (int axis = 0; axis < shape.count; axis++) {
        Size ends = size_add(call->algebra, item(call, 1, 2 * axis), item(call, 1, 2 * axis + 1));
        shape.at[axis] = size_add(call->algebra, shape.at[axis], ends);
    }
    put_shape(call, shape);
}

static void rule_pack(Call *call) {
    Sizes each = shape_of(input(call, 0));
    int count = call->op->inputs.count;
    int64_t axis = int_attribute(call, "axis", 0);
    Sizes shape = sizes_with_axis(&each, axis, NUMBER(count));
    Sizes items = sizes_unknown(followed_count(&shape));
    int run = 1; /* of elements from one input */
    for (int i = shape.count - 1; items.count > 0 && i > axis_in(axis, shape.count); i--)
        run *= (int)shape.at[i].number;
    for (int i = 0; i < items.count; i++)
        items.at[i] = item(call, i / run % count, i / run / count * run + i % run);
    put_items(call, recorded_dtype(call), &shape, &items);
}

static void rule_one_hot(Call *call) {
    Sizes indices = shape_of(input(call, 0));
    put_shape(call,
              sizes_with_axis(&indices, int_attribute(call, "axis", 0), scalar_input(call, 1)));
}

static void rule_unpack(Call *call) {
    Sizes from = shape_of(input(call, 0));
    Sizes shape = sizes_without_axis(&from, int_attribute(call, "axis", 0));
    for (int i = 0; i < call->op->outputs.count; i++) {
        Sizes items = from.count == 1 ? SIZES(item(call, 0, i)) : NO_SIZES;
        put_fact(call, i, fact_new(call->inference, input_dtype(call, 0), &shape, &items));
    }
}

/* A size of -1 is all that is left. */
static void rule_slice(Call *call) {
    const Fact *data = input(call, 0);
    Sizes shape = shape_of(data);
    Cut cuts[LIMIT_RANK];
    for (int axis = 0; axis < shape.count; axis++) {
        Size first = item(call, 1, axis);
        Size count = item(call, 2, axis);
        if (size_is(count, -1))
            count = size_subtract(call->algebra, shape.at[axis], first);
        bool can_follow = size_least(first) >= 0 && size_least(first) <= LIMIT_FOLLOWED;
        cuts[axis] = (Cut){can_follow ? first : UNKNOWN, count, NUMBER(1)};
        shape.at[axis] = count;
    }
    Sizes items = cut_items(data, cuts, &shape);
    put_items(call, data->type.dtype, &shape, &items);
}

static bool is_masked(const Call *call, const char *name, int axis) {
    return (uint64_t)int_attribute(call, name, 0) >> axis & 1;
}

static Cut strided_cut(const Call *call, int axis, Size size) {
    Size step = item(call, 3, axis);
    bool forward = size_least(step) > 0;
    Size start = item(call, 1, axis);
    Size end = item(call, 2, axis);
    if (is_masked(call, "shrink_axis_mask", axis)) {
        if (is_masked(call, "begin_mask", axis))
            start = NUMBER(0);
        Cut cut = cut_axis(call->algebra, size, start, NUMBER(INT32_MAX), NUMBER(1));
        return (Cut){cut.first, NUMBER(1), NUMBER(1)};
    }
    if (is_masked(call, "begin_mask", axis))
        start = NUMBER(forward ? 0 : INT32_MAX);
    if (is_masked(call, "end_mask", axis))
        end = NUMBER(forward ? INT32_MAX : -INT32_MAX);
    return cut_axis(call->algebra, size, start, end, step);
}

/* The converter spells out ellipses and new axes, so those are left to what is recorded. */
static void rule_strided_slice(Call *call) {
    const Fact *data = input(call, 0);
    Sizes kept = shape_of(data);
    int listed = list_argument(call, NULL, 1).count;
    if (kept.count == NONE || listed == NONE || int_attribute(call, "ellipsis_mask", 0) ||
        int_attribute(call, "new_axis_mask", 0) || int_attribute(call, "offset", 0))
        return;
    Cut cuts[LIMIT_RANK];
    Sizes shape = {0};
    for (int axis = 0; axis < kept.count; axis++) {
        cuts[axis] = (Cut){NUMBER(0), kept.at[axis], NUMBER(1)};
        if (axis < listed)
            cuts[axis] = strided_cut(call, axis, kept.at[axis]);
        kept.at[axis] = cuts[axis].count;
        if (axis >= listed || !is_masked(call, "shrink_axis_mask", axis))
            sizes_push(&shape, kept.at[axis]);
    }
    Sizes items = cut_items(data, cuts, &kept);
    put_items(call, data->type.dtype, &shape, &items);
}

const Rule tflite_rules[] = {
    {"CONV_2D DEPTHWISE_CONV_2D", rule_conv, TFLITE},
    {"CONV_3D", rule_conv_3d, TFLITE},
    {"AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D", rule_pool, TFLITE},
    {"RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", rule_resize, TFLITE},
    {"DEPTH_TO_SPACE SPACE_TO_DEPTH", rule_depth_and_space, TFLITE},
    {"BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND", rule_batch_and_space, TFLITE},
    {"FULLY_CONNECTED", rule_fully_connected, TFLITE},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_LSTM "
     "BIDIRECTIONAL_SEQUENCE_RNN RNN SVDF",
     rule_recurrent, TFLITE},
    {"TRANSPOSE_CONV CONV_3D_TRANSPOSE RANDOM_UNIFORM RANDOM_STANDARD_NORMAL", rule_given_shape,
     TFLITE},
    {"FILL", rule_fill, TFLITE},
    {"SHAPE", rule_shape, TFLITE},
    {"BROADCAST_ARGS", rule_broadcast_shapes, TFLITE},
    {"UNSORTED_SEGMENT_PROD", rule_segment_product, TFLITE},
    {"CAST", rule_cast, TFLITE},
    {"TRANSPOSE", rule_transpose, TFLITE},
    {"PAD PADV2 MIRROR_PAD", rule_pad, TFLITE},
    {"PACK", rule_pack, TFLITE},
    {"ONE_HOT", rule_one_hot, TFLITE},
    {"UNPACK", rule_unpack, TFLITE},
    {"SLICE", rule_slice, TFLITE},
    {"STRIDED_SLICE", rule_strided_slice, TFLITE},
    {0},
};
