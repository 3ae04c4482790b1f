/* The shapes of Keras's layers that work along the axes of an image or a sequence. */
#include "analysis/shapes/keras/keras.h"

typedef Size Resizing(const Call *call, Size size, int axis);

static int channel_axis(const Call *call) {
    return keras_channels_first(call) ? 1 : input_rank(call, 0) - 1;
}

static Size channels_of(const Call *call) {
    return dim_of(input(call, 0), channel_axis(call));
}

static void put_resized(Call *call, const DType *dtype, Resizing *resize, Size channels) {
    Sizes shape = shape_of(input(call, 0));
    if (shape.count < 3)
        return;
    int first = keras_channels_first(call) ? 2 : 1;
    for (int axis = 0; axis < shape.count - 2; axis++)
        shape.at[first + axis] = resize(call, shape.at[first + axis], axis);
    shape.at[channel_axis(call)] = channels;
    keras_put_activated(call, dtype, shape);
}

static Size extent_along(const Call *call, int axis) {
    Algebra *algebra = call->algebra;
    Size kernel = keras_size_along(call, "kernel_size", axis,
                                   keras_size_along(call, "pool_size", axis, UNKNOWN));
    Size gaps = size_multiply(algebra, size_subtract(algebra, kernel, NUMBER(1)),
                              keras_size_along(call, "dilation_rate", axis, NUMBER(1)));
    return size_add(algebra, gaps, NUMBER(1));
}

static bool is_padded(const Call *call) {
    return !text_equal(text_attribute(call, "padding", "valid"), "valid");
}

static Size slide(const Call *call, Size size, int axis) {
    Algebra *algebra = call->algebra;
    Size stride = keras_size_along(call, "strides", axis, NUMBER(1));
    if (is_padded(call))
        return size_divide_up(algebra, size, stride);
    Size room = size_subtract(algebra, size, extent_along(call, axis));
    return size_add(algebra, size_divide(algebra, room, stride), NUMBER(1));
}

static Size spread(const Call *call, Size size, int axis) {
    Algebra *algebra = call->algebra;
    Size stride = keras_size_along(call, "strides", axis, NUMBER(1));
    Size extent = extent_along(call, axis);
    Size starts = size_multiply(algebra, size_subtract(algebra, size, NUMBER(1)), stride);
    if (!op_attribute(call->op, "output_padding"))
        return size_add(algebra, starts,
                        is_padded(call) ? stride : size_max(algebra, extent, stride));
    if (is_padded(call)) /* half of it is cut from each end */
        extent = size_subtract(
            algebra, extent,
            size_multiply(algebra, size_divide(algebra, extent, NUMBER(2)), NUMBER(2)));
    return size_add(algebra, size_add(algebra, starts, extent),
                    keras_size_along(call, "output_padding", axis, UNKNOWN));
}

static Size both_ends(const Call *call, const char *name, int axis) {
    return size_add(call->algebra, keras_size_along(call, name, 2 * axis, UNKNOWN),
                    keras_size_along(call, name, 2 * axis + 1, UNKNOWN));
}

static Size pad(const Call *call, Size size, int axis) {
    return size_add(call->algebra, size, both_ends(call, "padding", axis));
}

static Size crop(const Call *call, Size size, int axis) {
    return size_subtract(call->algebra, size, both_ends(call, "cropping", axis));
}

static Size repeat(const Call *call, Size size, int axis) {
    return size_multiply(call->algebra, size, keras_size_along(call, "size", axis, UNKNOWN));
}

static Size fit(const Call *call, Size size, int axis) {
    (void)size;
    return keras_size(call, axis ? "width" : "height");
}

static void rule_convolution(Call *call) {
    Size channels = keras_size(call, "filters");
    if (text_starts(call->op->type, "Depthwise"))
        channels = size_multiply(call->algebra, channels_of(call),
                                 keras_size_along(call, "depth_multiplier", 0, NUMBER(1)));
    put_resized(call, keras_dtype(call), slide, channels);
}

static void rule_transposed(Call *call) {
    put_resized(call, keras_dtype(call), spread, keras_size(call, "filters"));
}

static void rule_pool(Call *call) {
    put_resized(call, keras_cast_dtype(call), slide, channels_of(call));
}

static void rule_padding(Call *call) {
    put_resized(call, keras_cast_dtype(call), pad, channels_of(call));
}

static void rule_cropping(Call *call) {
    put_resized(call, keras_cast_dtype(call), crop, channels_of(call));
}

static void rule_upsampling(Call *call) {
    put_resized(call, keras_cast_dtype(call), repeat, channels_of(call));
}

static void rule_resizing(Call *call) {
    if (input_rank(call, 0) == 4)
        put_resized(call, keras_dtype(call), fit, channels_of(call));
}

static Size one(const Call *call, Size size, int axis) {
    (void)call, (void)size, (void)axis;
    return NUMBER(1);
}

static void rule_global_pool(Call *call) {
    if (keras_flag(call, "keepdims"))
        put_resized(call, keras_cast_dtype(call), one, channels_of(call));
    else
        put(call, 0, keras_cast_dtype(call), SIZES(dim_of(input(call, 0), 0), channels_of(call)));
}

const Rule keras_window_rules[] = {
    {CONVOLUTIONS, rule_convolution, KERAS},
    {TRANSPOSED_CONVOLUTIONS, rule_transposed, KERAS},
    {POOLS, rule_pool, KERAS},
    {GLOBAL_POOLS, rule_global_pool, KERAS},
    {"ZeroPadding1D ZeroPadding2D ZeroPadding3D", rule_padding, KERAS},
    {"Cropping1D Cropping2D Cropping3D", rule_cropping, KERAS},
    {"UpSampling1D UpSampling2D UpSampling3D", rule_upsampling, KERAS},
    {"Resizing CenterCrop RandomCrop", rule_resizing, KERAS},
    {0},
};
