/* Ops that make a tensor from attributes or from sizes. */
#include "analysis/shapes/inference.h"

#include <math.h>

static void rule_constant(Call *call) {
    static const struct {
        const char *name;
        AttributeKind kind;
        const DType *dtype;
    } forms[] = {
        {"value", ATTRIBUTE_TENSOR, NULL},
        {"sparse_value", ATTRIBUTE_TENSOR, NULL},
        {"value_int", ATTRIBUTE_INT, DTYPE(I64)},
        {"value_ints", ATTRIBUTE_INT, DTYPE(I64)},
        {"value_float", ATTRIBUTE_REAL, DTYPE(F32)},
        {"value_floats", ATTRIBUTE_REAL, DTYPE(F32)},
        {"value_string", ATTRIBUTE_TEXT, DTYPE(STRING)},
        {"value_strings", ATTRIBUTE_TEXT, DTYPE(STRING)},
    };
    for (int i = 0; i < COUNT_OF(forms); i++) {
        const Attribute *value = attribute(call, forms[i].name, forms[i].kind);
        if (value && forms[i].dtype) {
            Sizes shape =
                text_ends(forms[i].name, "s") ? SIZES(NUMBER(value->count)) : sizes_unknown(0);
            Sizes items = list_argument(call, forms[i].name, NONE);
            put_items(call, forms[i].dtype, &shape, &items);
            return;
        }
        if (value && value->count) {
            put_fact(call, 0, fact_of_array(call->inference, value->tensors));
            return;
        }
    }
}

static void rule_constant_of_shape(Call *call) {
    const Attribute *value = attribute(call, "value", ATTRIBUTE_TENSOR);
    const Fact *fill =
        value && value->count ? fact_of_array(call->inference, value->tensors) : NULL;
    Sizes shape = list_argument(call, NULL, 0);
    Sizes items = NO_SIZES;
    if (fill && fill->items && fill->count == 1) {
        items = sizes_unknown(followed_count(&shape));
        for (int i = 0; i < items.count; i++)
            items.at[i] = fill->items[0];
    }
    put_items(call, fill ? fill->type.dtype : DTYPE(F32), &shape, &items);
}

static int64_t clamped_axis(int64_t axis, int rank) {
    return axis < 0 ? MAX(axis + rank, 0) : MIN(axis, rank);
}

static void rule_shape(Call *call) {
    Sizes from = shape_of(input(call, 0));
    Sizes items = {0};
    if (from.count == NONE) {
        put(call, 0, DTYPE(I64), sizes_unknown(1));
        return;
    }
    int start = (int)clamped_axis(int_attribute(call, "start", 0), from.count);
    int end = (int)clamped_axis(int_attribute(call, "end", from.count), from.count);
    sizes_append(&items, &from, start, end);
    put_items(call, DTYPE(I64), &SIZES(NUMBER(items.count)), &items);
}

static void rule_size(Call *call) {
    Sizes from = shape_of(input(call, 0));
    put_items(call, DTYPE(I64), &(Sizes){0},
              &SIZES(sizes_product(call->algebra, &from, 0, from.count)));
}

static Size range_length(const Call *call, Size start, Size limit, Size step) {
    Algebra *algebra = call->algebra;
    if (start.kind == SIZE_REAL && limit.kind == SIZE_REAL && step.kind == SIZE_REAL) {
        /* Runtimes differ in the precision of this, so both have to agree. */
        double length = ceil((limit.real - start.real) / step.real);
        bool sure = input_dtype(call, 0) == DTYPE(F64) ||
                    length == ceilf((float)(limit.real - start.real) / (float)step.real);
        return sure && length < 0x1p62 ? NUMBER((int64_t)MAX(length, 0)) : UNKNOWN;
    }
    if (step.kind != SIZE_NUMBER || step.number == INT64_MIN)
        return UNKNOWN;
    Size distance = step.number > 0 ? size_subtract(algebra, limit, start)
                                    : size_subtract(algebra, start, limit);
    return size_divide_up(algebra, size_max(algebra, distance, NUMBER(0)),
                          NUMBER(llabs(step.number)));
}

static void rule_range(Call *call) {
    Size start = scalar_input(call, 0);
    Size step = scalar_input(call, 2);
    Sizes shape = SIZES(range_length(call, start, scalar_input(call, 1), step));
    Sizes items = sizes_unknown(step.kind == SIZE_NUMBER ? followed_count(&shape) : NONE);
    for (int i = 0; i < items.count; i++)
        items.at[i] = i ? size_add(call->algebra, items.at[i - 1], step) : start;
    put_items(call, input_dtype(call, 0), &shape, &items);
}

static Sizes shape_attribute(const Call *call) {
    return has_argument(call, "shape", NONE) ? list_argument(call, "shape", NONE) : NO_SIZES;
}

static void rule_random(Call *call) {
    put(call, 0, dtype_attribute(call, "dtype", DTYPE(F32)), shape_attribute(call));
}

static void rule_dequantize_packed(Call *call) {
    put(call, 0, dtype_attribute(call, "output_dtype", DTYPE(F32)), shape_attribute(call));
}

static void rule_multinomial(Call *call) {
    put(call, 0, dtype_attribute(call, "dtype", DTYPE(I32)),
        SIZES(dim_of(input(call, 0), 0), NUMBER(int_attribute(call, "sample_size", 1))));
}

static void rule_window(Call *call) {
    put(call, 0, dtype_attribute(call, "output_datatype", DTYPE(F32)),
        SIZES(scalar_input(call, 0)));
}

static void rule_mel_weights(Call *call) {
    put(call, 0, dtype_attribute(call, "output_datatype", DTYPE(F32)),
        SIZES(one_sided(call->algebra, scalar_input(call, 1)), scalar_input(call, 0)));
}

static void rule_affine_grid(Call *call) {
    Sizes size = list_argument(call, NULL, 1);
    Sizes shape = {0};
    sizes_append(&shape, &size, 0, 1);
    sizes_append(&shape, &size, 2, size.count);
    sizes_push(&shape, NUMBER(size.count - 2));
    put(call, 0, input_dtype(call, 0), shape);
}

static void rule_image_decoder(Call *call) {
    bool grey = text_equal(text_attribute(call, "pixel_format", "RGB"), "Grayscale");
    put(call, 0, DTYPE(U8), SIZES(UNKNOWN, UNKNOWN, NUMBER(grey ? 1 : 3)));
}

const Rule source_rules[] = {
    {"Constant", rule_constant, NULL},
    {"ConstantOfShape", rule_constant_of_shape, NULL},
    {"Shape", rule_shape, NULL},
    {"Size", rule_size, NULL},
    {"Range", rule_range, NULL},
    {"RandomNormal RandomUniform", rule_random, NULL},
    {"DequantizePacked", rule_dequantize_packed, NULL},
    {"Multinomial", rule_multinomial, NULL},
    {"BlackmanWindow HammingWindow HannWindow", rule_window, NULL},
    {"MelWeightMatrix", rule_mel_weights, NULL},
    {"AffineGrid", rule_affine_grid, NULL},
    {"ImageDecoder", rule_image_decoder, NULL},
    {0},
};
