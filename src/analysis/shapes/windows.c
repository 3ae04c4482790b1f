/* Ops that slide a window over their input: convolutions, pools, samplers and transforms. */
#include "analysis/shapes/inference.h"

/* A window along one axis. */
typedef struct {
    Size extent; /* with its dilation */
    Size stride, before, padding;
    bool same; /* padded so that only the stride changes the size */
} Sliding;

static Size axis_attribute(const Call *call, const char *name, int index, Size otherwise) {
    const Attribute *list = attribute(call, name, ATTRIBUTE_INT);
    if (!list || !list->count)
        return otherwise;
    return index < list->count ? NUMBER(list->ints[index]) : UNKNOWN;
}

static Sliding sliding_along(const Call *call, const Fact *weight, int index) {
    Algebra *algebra = call->algebra;
    const char *automatic = text_attribute(call, "auto_pad", "NOTSET");
    Size kernel = axis_attribute(call, "kernel_shape", index, dim_of(weight, 2 + index));
    Size gaps = size_multiply(algebra, size_subtract(algebra, kernel, NUMBER(1)),
                              axis_attribute(call, "dilations", index, NUMBER(1)));
    Sliding sliding = {.extent = size_add(algebra, gaps, NUMBER(1)),
                       .stride = axis_attribute(call, "strides", index, NUMBER(1)),
                       .before = NUMBER(0),
                       .padding = NUMBER(0),
                       .same = text_starts(automatic, "SAME")};
    if (!text_equal(automatic, "VALID")) {
        int axes = MAX(input_rank(call, 0), weight->type.rank) - 2;
        sliding.before = axis_attribute(call, "pads", index, NUMBER(0));
        sliding.padding = size_add(algebra, sliding.before,
                                   axis_attribute(call, "pads", axes + index, NUMBER(0)));
    }
    return sliding;
}

static Size positions(const Call *call, Size size, Sliding sliding) {
    Algebra *algebra = call->algebra;
    if (sliding.same)
        return size_divide_up(algebra, size, sliding.stride);
    Size room = size_subtract(algebra, size_add(algebra, size, sliding.padding), sliding.extent);
    if (!int_attribute(call, "ceil_mode", 0)) {
        if (room.kind == SIZE_NUMBER && room.number < 0)
            return UNKNOWN;
        return size_add(algebra, size_divide(algebra, room, sliding.stride), NUMBER(1));
    }
    Size count = size_add(algebra, size_divide_up(algebra, room, sliding.stride), NUMBER(1));
    /* No window starts in the padding at the end; a window wider than both never could. */
    Size after = size_subtract(algebra, sliding.padding, sliding.before);
    if (size_exceeds(algebra, sliding.extent, size_add(algebra, after, sliding.stride), false))
        return count;
    return size_min(
        algebra, count,
        size_divide_up(algebra, size_add(algebra, size, sliding.before), sliding.stride));
}

/* The size that would have `size` positions. */
static Size spread(const Call *call, Size size, Sliding sliding, int index) {
    Algebra *algebra = call->algebra;
    if (sliding.same)
        return size_multiply(algebra, size, sliding.stride);
    Size total = size_multiply(algebra, size_subtract(algebra, size, NUMBER(1)), sliding.stride);
    total = size_add(algebra, total, axis_attribute(call, "output_padding", index, NUMBER(0)));
    return size_subtract(algebra, size_add(algebra, total, sliding.extent), sliding.padding);
}

static Sizes slid_shape(const Call *call, const Fact *weight, Size channels, bool transposed) {
    const Fact *data = input(call, 0);
    int rank = MAX(data->type.rank, weight->type.rank);
    if (rank < 3 || (data->type.rank != NONE && data->type.rank != rank))
        return NO_SIZES;
    Sizes shape = SIZES(dim_of(data, 0), channels);
    for (int i = 0; i < rank - 2; i++) {
        Sliding sliding = sliding_along(call, weight, i);
        Size size = dim_of(data, 2 + i);
        sizes_push(&shape,
                   transposed ? spread(call, size, sliding, i) : positions(call, size, sliding));
    }
    return shape;
}

static void put_convolved(Call *call, const DType *dtype, int weight) {
    put(call, 0, dtype,
        slid_shape(call, input(call, weight), dim_of(input(call, weight), 0), false));
}

static void rule_conv(Call *call) {
    put_convolved(call, shared_dtype(call, 0), 1);
}

static void rule_conv_integer(Call *call) {
    put_convolved(call, DTYPE(I32), 1);
}

static void rule_quantised_conv(Call *call) {
    put_convolved(call, input_dtype(call, 7), 3);
}

static void rule_conv_transpose(Call *call) {
    const Fact *weight = input(call, 1);
    Size channels =
        size_multiply(call->algebra, dim_of(weight, 1), NUMBER(int_attribute(call, "group", 1)));
    Sizes shape = slid_shape(call, weight, channels, true);
    Sizes wanted = list_argument(call, "output_shape", NONE);
    for (int back = 1; back <= MIN(wanted.count, shape.count - 2); back++)
        shape.at[shape.count - back] = wanted.at[wanted.count - back];
    put(call, 0, input_dtype(call, 0), shape);
}

static void rule_pool(Call *call) {
    Sizes shape = slid_shape(call, &fact_unknown, dim_of(input(call, 0), 1), false);
    put(call, 0, input_dtype(call, 0), shape);
    put(call, 1, DTYPE(I64), shape);
}

static void rule_unpool(Call *call) {
    put(call, 0, input_dtype(call, 0),
        has_input(call, 2) ? list_argument(call, NULL, 2)
                           : slid_shape(call, &fact_unknown, dim_of(input(call, 0), 1), true));
}

static void rule_causal_conv(Call *call) {
    Algebra *algebra = call->algebra;
    const Fact *data = input(call, 0);
    Size history =
        size_multiply(algebra, size_subtract(algebra, dim_of(input(call, 1), 2), NUMBER(1)),
                      NUMBER(int_attribute(call, "dilation", 1)));
    rule_like_input(call);
    put(call, 1, data->type.dtype, SIZES(dim_of(data, 0), dim_of(data, 1), history));
}

static void rule_col_to_image(Call *call) {
    Sizes image = list_argument(call, NULL, 1);
    Sizes block = list_argument(call, NULL, 2);
    Size area = sizes_product(call->algebra, &block, 0, block.count);
    Sizes shape = SIZES(dim_of(input(call, 0), 0),
                        size_divide(call->algebra, dim_of(input(call, 0), 1), area));
    sizes_append(&shape, &image, 0, image.count);
    put(call, 0, input_dtype(call, 0), shape);
}

static void rule_grid_sample(Call *call) {
    Sizes grid = shape_of(input(call, 1));
    Sizes shape = SIZES(dim_of(input(call, 0), 0), dim_of(input(call, 0), 1));
    sizes_append(&shape, &grid, 1, grid.count - 1);
    put(call, 0, input_dtype(call, 0), shape);
}

static void rule_regions(Call *call) {
    Size height =
        axis_attribute(call, "pooled_shape", 0, NUMBER(int_attribute(call, "output_height", 1)));
    Size width =
        axis_attribute(call, "pooled_shape", 1, NUMBER(int_attribute(call, "output_width", 1)));
    put(call, 0, input_dtype(call, 0),
        SIZES(dim_of(input(call, 1), 0), dim_of(input(call, 0), 1), height, width));
}

Size one_sided(Algebra *algebra, Size length) {
    return size_add(algebra, size_divide(algebra, length, NUMBER(2)), NUMBER(1));
}

static void rule_fourier(Call *call) {
    Algebra *algebra = call->algebra;
    Sizes shape = shape_of(input(call, 0));
    bool halved = int_attribute(call, "onesided", 0);
    bool to_real = halved && int_attribute(call, "inverse", 0);
    int default_axis = call->opset < 20 ? 1 : -2;
    Size given = has_input(call, 2) ? scalar_input(call, 2)
                                    : NUMBER(int_attribute(call, "axis", default_axis));
    int axis = given.kind == SIZE_NUMBER ? axis_in(given.number, shape.count) : NONE;
    if (axis != NONE) {
        Size length = shape.at[axis];
        if (has_input(call, 1))
            length = scalar_input(call, 1);
        else if (to_real)
            length = size_multiply(algebra, size_subtract(algebra, length, NUMBER(1)), NUMBER(2));
        shape.at[axis] = halved && !to_real ? one_sided(algebra, length) : length;
    } else if (halved || has_input(call, 1)) {
        shape = sizes_unknown(shape.count);
    }
    if (shape.count > 0)
        shape.at[shape.count - 1] = NUMBER(to_real ? 1 : 2);
    put(call, 0, input_dtype(call, 0), shape);
}

static void rule_short_time_fourier(Call *call) {
    Algebra *algebra = call->algebra;
    const Fact *signal = input(call, 0);
    Size frame = has_input(call, 2) || has_input(call, 3)
                     ? size_either(scalar_input(call, 3), dim_of(input(call, 2), 0))
                     : dim_of(signal, 1);
    Size steps = size_divide(algebra, size_subtract(algebra, dim_of(signal, 1), frame),
                             scalar_input(call, 1));
    put(call, 0, signal->type.dtype,
        SIZES(dim_of(signal, 0), size_add(algebra, steps, NUMBER(1)),
              int_attribute(call, "onesided", 1) ? one_sided(algebra, frame) : frame, NUMBER(2)));
}

const Rule window_rules[] = {
    {"Conv DeformConv", rule_conv, NULL},
    {"ConvInteger", rule_conv_integer, NULL},
    {"QLinearConv", rule_quantised_conv, NULL},
    {"ConvTranspose", rule_conv_transpose, NULL},
    {"AveragePool LpPool MaxPool", rule_pool, NULL},
    {"MaxUnpool", rule_unpool, NULL},
    {"CausalConvWithState", rule_causal_conv, NULL},
    {"Col2Im", rule_col_to_image, NULL},
    {"GridSample", rule_grid_sample, NULL},
    {"MaxRoiPool RoiAlign", rule_regions, NULL},
    {"DFT", rule_fourier, NULL},
    {"STFT", rule_short_time_fourier, NULL},
    {"FusedConv", rule_conv, MICROSOFT},
    {0},
};
