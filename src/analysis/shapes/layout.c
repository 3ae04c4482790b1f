/* Ops that give the same elements another shape or order, or repeat or pad them. */
#include "analysis/shapes/inference.h"

#include <math.h>

static void put_reshaped(Call *call, const Sizes *shape) {
    Sizes items = items_of(input(call, 0));
    put_items(call, input_dtype(call, 0), shape, &items);
}

/* What `from` leaves for axis `open` of `to`. Like sizes cancel first, which keeps sums such as
 * past+seq out of the division. */
static Size remaining_size(Algebra *algebra, Sizes from, Sizes to, int open) {
    to.at[open] = NUMBER(1);
    for (int i = 0; i < to.count; i++)
        for (int k = 0; k < from.count && to.at[i].kind == SIZE_SYMBOLIC; k++)
            if (size_equal(to.at[i], from.at[k])) {
                to.at[i] = NUMBER(1);
                from.at[k] = NUMBER(1);
            }
    Size whole = sizes_product(algebra, &from, 0, from.count);
    Size known = sizes_product(algebra, &to, 0, to.count);
    bool uneven = whole.kind == SIZE_NUMBER && known.kind == SIZE_NUMBER && known.number > 0 &&
                  whole.number % known.number;
    return uneven ? UNKNOWN : size_divide(algebra, whole, known);
}

static void rule_reshape(Call *call) {
    Algebra *algebra = call->algebra;
    Sizes from = shape_of(input(call, 0));
    Sizes shape = has_argument(call, "shape", 1) ? list_argument(call, "shape", 1) : NO_SIZES;
    int open = NONE;
    for (int axis = 0; axis < shape.count; axis++)
        if (size_is(shape.at[axis], 0) && !int_attribute(call, "allowzero", 0))
            shape.at[axis] = dim_of(input(call, 0), axis);
        else if (size_is(shape.at[axis], -1))
            open = axis;
    if (open != NONE)
        shape.at[open] = remaining_size(algebra, from, shape, open);
    Size before = sizes_product(algebra, &from, 0, from.count);
    Size after = sizes_product(algebra, &shape, 0, shape.count);
    if (before.kind == SIZE_NUMBER && after.kind == SIZE_NUMBER && before.number != after.number)
        shape = sizes_unknown(shape.count);
    put_reshaped(call, &shape);
}

static void rule_flatten(Call *call) {
    Sizes from = shape_of(input(call, 0));
    Sizes shape = sizes_unknown(2);
    int64_t given = int_attribute(call, "axis", 1);
    int axis = given == from.count ? from.count : axis_in(given, from.count);
    if (axis != NONE)
        shape = SIZES(sizes_product(call->algebra, &from, 0, axis),
                      sizes_product(call->algebra, &from, axis, from.count));
    put_reshaped(call, &shape);
}

static void rule_squeeze(Call *call) {
    Sizes from = shape_of(input(call, 0));
    Sizes list = list_argument(call, "axes", 1);
    Sizes shape = {0};
    int axes[LIMIT_FOLLOWED];
    bool dropped[LIMIT_RANK] = {0};
    if (!axes_in(&list, from.count, axes)) {
        put(call, 0, input_dtype(call, 0),
            sizes_unknown(list.count > 0 ? from.count - list.count : NONE));
        return;
    }
    for (int i = 0; i < list.count; i++)
        dropped[axes[i]] = true;
    for (int axis = 0; axis < from.count; axis++) {
        Size size = from.at[axis];
        bool may_be_one = size.kind != SIZE_NUMBER && size_least(size) < 2;
        if (!list.count && may_be_one)
            shape.count = NONE;
        bool is_dropped = list.count ? dropped[axis] : size_is(size, 1);
        if (!is_dropped)
            sizes_push(&shape, size);
    }
    /* Runtimes disagree on what an empty list of axes means. */
    if (!list.count && has_argument(call, "axes", 1) && shape.count != from.count)
        shape.count = NONE;
    put_reshaped(call, &shape);
}

static void rule_unsqueeze(Call *call) {
    Sizes from = shape_of(input(call, 0));
    Sizes list = list_argument(call, "axes", 1);
    Sizes shape =
        sizes_unknown(from.count == NONE || list.count == NONE ? NONE : from.count + list.count);
    int axes[LIMIT_FOLLOWED];
    if (axes_in(&list, shape.count, axes)) {
        for (int i = 0; i < list.count; i++)
            shape.at[axes[i]] = NUMBER(1);
        int next = 0;
        for (int axis = 0; axis < shape.count; axis++)
            if (shape.at[axis].kind == SIZE_UNKNOWN)
                shape.at[axis] = from.at[next++];
    }
    put_reshaped(call, &shape);
}

static void rule_transpose(Call *call) {
    const Fact *data = input(call, 0);
    Sizes order = list_argument(call, "perm", NONE);
    for (int axis = data->type.rank - 1; axis >= 0 && !has_argument(call, "perm", NONE); axis--)
        sizes_push(&order, NUMBER(axis));
    int axes[LIMIT_FOLLOWED];
    if (order.count != data->type.rank || !axes_in(&order, order.count, axes)) {
        put(call, 0, data->type.dtype,
            sizes_unknown(order.count && data->type.rank == NONE ? order.count : NONE));
        return;
    }
    Sizes shape = order;
    Sizes items = items_of(data);
    for (int axis = 0; axis < shape.count; axis++)
        shape.at[axis] = data->dims[axes[axis]];
    for (int position = 0; position < items.count; position++) {
        int64_t index[LIMIT_RANK] = {0};
        int64_t rest = position;
        for (int axis = shape.count - 1; axis >= 0; axis--) {
            index[axes[axis]] = rest % shape.at[axis].number;
            rest /= shape.at[axis].number;
        }
        int64_t source = 0;
        for (int axis = 0; axis < shape.count; axis++)
            source = source * data->dims[axis].number + index[axis];
        items.at[position] = data->items[source];
    }
    put_items(call, data->type.dtype, &shape, &items);
}

static void rule_expand(Call *call) {
    const Fact *data = input(call, 0);
    Sizes from = shape_of(data);
    Sizes wanted = list_argument(call, NULL, 1);
    Sizes shape = broadcast(call->algebra, &from, &wanted);
    Sizes items = sizes_unknown(data->items ? followed_count(&shape) : NONE);
    for (int position = 0; position < items.count; position++)
        items.at[position] = broadcast_item(data, &shape, position);
    put_items(call, data->type.dtype, &shape, &items);
}

static Size item_at(const Sizes *list, int index) {
    return index < list->count ? list->at[index] : UNKNOWN;
}

static void rule_tile(Call *call) {
    Sizes shape = shape_of(input(call, 0));
    Sizes repeats = list_argument(call, NULL, 1);
    bool one_for_each_axis = repeats.count == shape.count && !has_input(call, 2);
    for (int axis = 0; axis < shape.count; axis++)
        shape.at[axis] = one_for_each_axis
                             ? size_multiply(call->algebra, shape.at[axis], repeats.at[axis])
                             : UNKNOWN;
    put(call, 0, input_dtype(call, 0), shape);
}

/* The axes that an op names, or else all. Their count, or NONE. */
static int chosen_axes(const Call *call, int index, int *axes) {
    Sizes list = list_argument(call, "axes", index);
    for (int axis = 0; axis < input_rank(call, 0) && !has_argument(call, "axes", index); axis++)
        sizes_push(&list, NUMBER(axis));
    return axes_in(&list, input_rank(call, 0), axes) ? list.count : NONE;
}

static void rule_pad(Call *call) {
    Sizes shape = shape_of(input(call, 0));
    Sizes pads = list_argument(call, "pads", 1);
    int axes[LIMIT_FOLLOWED];
    int count = chosen_axes(call, 3, axes);
    for (int i = 0; i < count; i++) {
        Size both = pads.count == 2 * count
                        ? size_add(call->algebra, pads.at[i], pads.at[count + i])
                        : UNKNOWN;
        shape.at[axes[i]] = size_add(call->algebra, shape.at[axes[i]], both);
    }
    put(call, 0, input_dtype(call, 0), count == NONE ? sizes_unknown(shape.count) : shape);
}

static void rule_center_crop(Call *call) {
    Sizes shape = shape_of(input(call, 0));
    Sizes wanted = list_argument(call, NULL, 1);
    int axes[LIMIT_FOLLOWED];
    int count = chosen_axes(call, NONE, axes);
    for (int i = 0; i < count; i++)
        shape.at[axes[i]] = item_at(&wanted, i);
    put(call, 0, input_dtype(call, 0), count == NONE ? sizes_unknown(shape.count) : shape);
}

/* Runtimes multiply in single precision, and round down. */
static Size scaled(Algebra *algebra, Size size, Size scale) {
    if (scale.kind != SIZE_REAL || !(scale.real > 0x1p-20 && scale.real < 0x1p20))
        return UNKNOWN;
    if (size.kind == SIZE_NUMBER)
        return size.number < 1 << 24 ? NUMBER((int64_t)((float)size.number * (float)scale.real))
                                     : UNKNOWN;
    int64_t denominator = 1;
    while (denominator < 64 &&
           scale.real * denominator != (double)(int64_t)(scale.real * denominator))
        denominator *= 2;
    Size product = size_multiply(algebra, size, NUMBER((int64_t)(scale.real * denominator)));
    return denominator < 64 ? size_divide(algebra, product, NUMBER(denominator)) : UNKNOWN;
}

/* One scale for all the axes: the least or the greatest that the wanted sizes ask for. */
static void keep_aspect(Sizes *wanted, const Sizes *from, const int *axes, bool not_larger) {
    float scale = 0;
    for (int i = 0; i < wanted->count; i++) {
        Size to = wanted->at[i];
        Size size = from->at[axes[i]];
        if (to.kind != SIZE_NUMBER || size.kind != SIZE_NUMBER || size.number < 1 ||
            to.number < 0 || MAX(to.number, size.number) >= 1 << 24) {
            *wanted = sizes_unknown(wanted->count);
            return;
        }
        float own = (float)to.number / (float)size.number;
        if (i == 0)
            scale = own;
        else
            scale = not_larger ? MIN(scale, own) : MAX(scale, own);
    }
    for (int i = 0; i < wanted->count; i++)
        wanted->at[i] = NUMBER(llroundf(scale * (float)from->at[axes[i]].number));
}

static void rule_resize(Call *call) {
    Sizes shape = shape_of(input(call, 0));
    Sizes wanted = list_argument(call, NULL, 3);
    Sizes scales = list_argument(call, "scales", call->op->inputs.count == 2 ? 1 : 2);
    int axes[LIMIT_FOLLOWED];
    int count = chosen_axes(call, NONE, axes);
    const char *policy = text_attribute(call, "keep_aspect_ratio_policy", "stretch");
    bool crops = text_equal(text_attribute(call, "coordinate_transformation_mode", ""),
                            "tf_crop_and_resize");
    if (wanted.count == count && !text_equal(policy, "stretch"))
        keep_aspect(&wanted, &shape, axes, text_equal(policy, "not_larger"));
    for (int i = 0; i < count; i++) {
        Size *size = &shape.at[axes[i]];
        if (wanted.count == count)
            *size = wanted.at[i];
        else if (wanted.count || crops)
            *size = UNKNOWN;
        else
            *size = scaled(call->algebra, *size, item_at(&scales, i));
    }
    put(call, 0, input_dtype(call, 0), count == NONE ? sizes_unknown(shape.count) : shape);
}

typedef Size Scaling(Algebra *algebra, Size size, Size by);

static void put_blocks_moved(Call *call, Scaling *of_depth, Scaling *of_space) {
    Algebra *algebra = call->algebra;
    const Fact *data = input(call, 0);
    Size block = NUMBER(int_attribute(call, "blocksize", 0));
    Size area = size_multiply(algebra, block, block);
    Sizes shape = SIZES(dim_of(data, 0), of_depth(algebra, dim_of(data, 1), area));
    for (int axis = 2; axis < 4; axis++)
        sizes_push(&shape, of_space(algebra, dim_of(data, axis), block));
    put(call, 0, data->type.dtype, shape);
}

static void rule_depth_to_space(Call *call) {
    put_blocks_moved(call, size_divide, size_multiply);
}

static void rule_space_to_depth(Call *call) {
    put_blocks_moved(call, size_multiply, size_divide);
}

static void rule_unpack(Call *call) {
    Sizes shape = shape_of(input(call, 0));
    int axis = axis_in(int_attribute(call, "axis", -1), shape.count);
    if (axis != NONE)
        shape.at[axis] = scalar_input(call, 1);
    put(call, 0, DTYPE(U8), axis == NONE ? NO_SIZES : shape);
}

/* The bits that a group of codes takes, or 0. */
static int64_t group_width(const Call *call) {
    int64_t radix = int_attribute(call, "radix", 0);
    int64_t codes = 1;
    int64_t bits = 0;
    if (radix < 2)
        return int_attribute(call, "bits", 0);
    for (int64_t i = int_attribute(call, "group_size", 0); i > 0; i--)
        if (!checked_mul(codes, radix, &codes))
            return 0;
    while ((codes - 1) >> bits)
        bits++;
    return bits;
}

static void rule_pack(Call *call) {
    Algebra *algebra = call->algebra;
    const DType *dtype = dtype_attribute(call, "output_type", DTYPE(U8));
    Sizes shape = shape_of(input(call, 0));
    int axis = axis_in(int_attribute(call, "axis", -1), shape.count);
    if (axis == NONE || !dtype || !group_width(call))
        return;
    Size groups =
        size_divide_up(algebra, shape.at[axis], NUMBER(int_attribute(call, "group_size", 1)));
    shape.at[axis] =
        size_divide_up(algebra, size_multiply(algebra, groups, NUMBER(group_width(call))),
                       NUMBER(8 * dtype->block_bytes));
    put(call, 0, dtype, shape);
}

const Rule layout_rules[] = {
    {"Reshape", rule_reshape, NULL},
    {"Flatten", rule_flatten, NULL},
    {"Squeeze", rule_squeeze, NULL},
    {"Unsqueeze", rule_unsqueeze, NULL},
    {"Transpose", rule_transpose, NULL},
    {"Expand", rule_expand, NULL},
    {"Tile", rule_tile, NULL},
    {"Pad", rule_pad, NULL},
    {"CenterCropPad", rule_center_crop, NULL},
    {"Resize Upsample", rule_resize, NULL},
    {"DepthToSpace", rule_depth_to_space, NULL},
    {"SpaceToDepth", rule_space_to_depth, NULL},
    {"Pack", rule_pack, NULL},
    {"Unpack", rule_unpack, NULL},
    {0},
};
