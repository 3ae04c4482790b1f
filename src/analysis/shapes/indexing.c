/* Ops that pick elements, cut tensors up and join them. */
#include "analysis/shapes/inference.h"

/* Exporters write "to the end" as the largest number of 32 or 64 bits. */
#define FAR INT32_MAX

/* An index that may count from the end, brought into [low, high]. */
static Size clamped_index(Algebra *algebra, Size index, Size size, Size low, Size high) {
    bool is_far = index.kind == SIZE_NUMBER && (index.number >= FAR || index.number <= -FAR);
    if (is_far && size.kind != SIZE_NUMBER)
        return index.number > 0 ? high : low;
    if (size_least(index) >= 0)
        return size_min(algebra, index, high);
    if (!size_exceeds(algebra, NUMBER(0), index, true))
        return UNKNOWN;
    return size_max(algebra, size_add(algebra, index, size), low);
}

Cut cut_axis(Algebra *algebra, Size size, Size start, Size end, Size step) {
    if (step.kind != SIZE_NUMBER || !step.number || step.number == INT64_MIN)
        return (Cut){UNKNOWN, UNKNOWN, UNKNOWN};
    bool forward = step.number > 0;
    if (size_is(size, 0))
        return (Cut){size, size, step};
    Size high = forward ? size : size_subtract(algebra, size, NUMBER(1));
    start = clamped_index(algebra, start, size, NUMBER(0), high);
    end = clamped_index(algebra, end, size, NUMBER(forward ? 0 : -1), high);
    Size length = forward ? size_subtract(algebra, end, start) : size_subtract(algebra, start, end);
    length = size_max(algebra, length, NUMBER(0));
    return (Cut){start, size_divide_up(algebra, length, NUMBER(llabs(step.number))), step};
}

Sizes cut_items(const Fact *data, const Cut *cuts, const Sizes *shape) {
    if (!data->items)
        return NO_SIZES;
    Sizes items = sizes_unknown(followed_count(shape));
    for (int position = 0; position < items.count; position++) {
        int64_t source = 0;
        int64_t stride = 1;
        int64_t rest = position;
        for (int axis = shape->count - 1; axis >= 0; axis--) {
            Cut cut = cuts[axis];
            if (cut.first.kind != SIZE_NUMBER)
                return NO_SIZES;
            int64_t index = rest % shape->at[axis].number;
            rest /= shape->at[axis].number;
            source += (cut.first.number + index * cut.step.number) * stride;
            stride *= data->dims[axis].number;
        }
        items.at[position] = source >= 0 && source < data->count ? data->items[source] : UNKNOWN;
    }
    return items;
}

static void start_cuts(const Fact *data, Cut *cuts) {
    for (int axis = 0; axis < data->type.rank; axis++)
        cuts[axis] = (Cut){NUMBER(0), data->dims[axis], NUMBER(1)};
}

static void rule_slice(Call *call) {
    const Fact *data = input(call, 0);
    Sizes starts = list_argument(call, "starts", 1);
    Sizes ends = list_argument(call, "ends", 2);
    Sizes list = list_argument(call, "axes", 3);
    Sizes steps = list_argument(call, NULL, 4);
    Sizes shape = shape_of(data);
    for (int i = 0; i < starts.count && !has_argument(call, "axes", 3); i++)
        sizes_push(&list, NUMBER(i));
    int axes[LIMIT_FOLLOWED];
    if (!axes_in(&list, shape.count, axes) || starts.count != list.count ||
        ends.count != list.count) {
        put(call, 0, data->type.dtype, sizes_unknown(shape.count));
        return;
    }
    Cut cuts[LIMIT_RANK] = {0};
    start_cuts(data, cuts);
    for (int i = 0; i < list.count; i++) {
        Size step = NUMBER(1);
        if (has_input(call, 4))
            step = i < steps.count ? steps.at[i] : UNKNOWN;
        cuts[axes[i]] = cut_axis(call->algebra, shape.at[axes[i]], starts.at[i], ends.at[i], step);
        shape.at[axes[i]] = cuts[axes[i]].count;
    }
    Sizes items = cut_items(data, cuts, &shape);
    put_items(call, data->type.dtype, &shape, &items);
}

static void rule_split(Call *call) {
    Algebra *algebra = call->algebra;
    const Fact *data = input(call, 0);
    Sizes shape = shape_of(data);
    Sizes lengths = list_argument(call, "split", 1);
    int axis = axis_in(int_attribute(call, "axis", 0), shape.count);
    int count = call->op->outputs.count;
    Size whole = axis == NONE ? UNKNOWN : shape.at[axis];
    Size start = NUMBER(0);
    /* Before opset 18 the parts have to be equal; since then the last may be shorter. */
    bool last_takes_rest = has_argument(call, "num_outputs", NONE);
    Size even = last_takes_rest ? size_divide_up(algebra, whole, NUMBER(count))
                                : size_divide(algebra, whole, NUMBER(count));
    Cut cuts[LIMIT_RANK] = {0};
    start_cuts(data, cuts);
    for (int i = 0; i < count; i++) {
        if (axis == NONE) {
            put(call, i, data->type.dtype, NO_SIZES);
            continue;
        }
        if (lengths.count)
            shape.at[axis] = lengths.count == count ? lengths.at[i] : UNKNOWN;
        else if (last_takes_rest && i == count - 1)
            shape.at[axis] = size_subtract(algebra, whole, start);
        else
            shape.at[axis] = even;
        bool can_follow = size_least(start) >= 0 && size_least(start) <= LIMIT_FOLLOWED;
        cuts[axis].first = can_follow ? start : UNKNOWN;
        Sizes items = cut_items(data, cuts, &shape);
        put_fact(call, i, fact_new(call->inference, data->type.dtype, &shape, &items));
        start = size_add(algebra, start, shape.at[axis]);
    }
}

static Sizes joined_items(const Call *call, const Sizes *shape, int axis) {
    Sizes items = {0};
    int count = followed_count(shape);
    int64_t rows = sizes_product(call->algebra, shape, 0, axis).number;
    if (count == NONE || !input_dtype(call, 0) ||
        (input_dtype(call, 0)->repr != REPR_I64 && !input(call, 0)->items))
        return NO_SIZES;
    for (int row = 0; count && row < rows; row++)
        for (int i = 0; i < call->op->inputs.count; i++) {
            const Fact *part = input(call, i);
            Sizes own = shape_of(part);
            int64_t length = followed_count(&own) / rows;
            for (int k = 0; k < length; k++)
                sizes_push(&items, part->items ? part->items[row * length + k] : UNKNOWN);
        }
    return items;
}

static void rule_concat(Call *call) {
    Sizes shape = NO_SIZES;
    const DType *dtype = NULL;
    for (int i = 0; i < call->op->inputs.count; i++) {
        if (!dtype)
            dtype = input_dtype(call, i);
        if (shape.count == NONE)
            shape = shape_of(input(call, i));
    }
    int axis = axis_in(int_attribute(call, "axis", 1), shape.count);
    if (axis == NONE) {
        put(call, 0, dtype, NO_SIZES);
        return;
    }
    Size length = NUMBER(0);
    for (int i = 0; i < call->op->inputs.count; i++) {
        const Fact *part = input(call, i);
        if (part->type.rank != shape.count) {
            length = UNKNOWN;
            continue;
        }
        length = size_add(call->algebra, length, part->dims[axis]);
        for (int other = 0; other < shape.count; other++)
            shape.at[other] = size_either(shape.at[other], part->dims[other]);
    }
    shape.at[axis] = length;
    Sizes items = joined_items(call, &shape, axis);
    put_items(call, dtype, &shape, &items);
}

static Sizes gathered_items(const Call *call, const Sizes *shape, int axis) {
    const Fact *data = input(call, 0);
    const Fact *indices = input(call, 1);
    if (!data->items || !indices->items)
        return NO_SIZES;
    Sizes items = sizes_unknown(followed_count(shape));
    Sizes from = shape_of(data);
    for (int position = 0; position < items.count; position++) {
        int64_t inner = sizes_product(call->algebra, &from, axis + 1, from.count).number;
        int64_t size = from.at[axis].number;
        int64_t outer = position / inner / indices->count;
        Size index = indices->items[position / inner % indices->count];
        int row = index.kind == SIZE_NUMBER ? axis_in(index.number, (int)size) : NONE;
        items.at[position] =
            row == NONE ? UNKNOWN : data->items[(outer * size + row) * inner + position % inner];
    }
    return items;
}

static void rule_gather(Call *call) {
    Sizes from = shape_of(input(call, 0));
    Sizes indices = shape_of(input(call, 1));
    Sizes shape = {0};
    int axis = axis_in(int_attribute(call, "axis", 0), from.count);
    sizes_append(&shape, &from, 0, axis);
    sizes_append(&shape, &indices, 0, indices.count);
    sizes_append(&shape, &from, axis + 1, from.count);
    Sizes items = gathered_items(call, &shape, axis);
    put_items(call, input_dtype(call, 0), &shape, &items);
}

static void rule_gather_elements(Call *call) {
    put(call, 0, input_dtype(call, 0), shape_of(input(call, 1)));
}

static void rule_gather_nd(Call *call) {
    Sizes from = shape_of(input(call, 0));
    Sizes indices = shape_of(input(call, 1));
    Sizes shape = {0};
    Size used = size_add(call->algebra, dim_of(input(call, 1), -1),
                         NUMBER(int_attribute(call, "batch_dims", 0)));
    bool known = used.kind == SIZE_NUMBER && used.number >= 0 && used.number <= from.count;
    sizes_append(&shape, &indices, 0, indices.count - 1);
    sizes_append(&shape, &from, known ? (int)used.number : NONE, from.count);
    put(call, 0, input_dtype(call, 0), shape);
}

static Sizes with_axis(const Call *call, int64_t given, Size size) {
    Sizes shape = shape_of(input(call, 0));
    int axis = axis_in(given, shape.count);
    if (axis == NONE)
        return NO_SIZES;
    shape.at[axis] = size;
    return shape;
}

static void rule_top_k(Call *call) {
    Sizes k = list_argument(call, "k", 1);
    Sizes shape =
        with_axis(call, int_attribute(call, "axis", -1), k.count == 1 ? k.at[0] : UNKNOWN);
    put(call, 0, input_dtype(call, 0), shape);
    put(call, 1, DTYPE(I64), shape);
}

/* How many elements these pick depends on the data. */
static void rule_selection(Call *call) {
    bool along_axis = has_argument(call, "axis", NONE);
    put(call, 0, input_dtype(call, 0),
        along_axis ? with_axis(call, int_attribute(call, "axis", 0), UNKNOWN) : sizes_unknown(1));
    for (int i = 1; i < call->op->outputs.count; i++)
        put(call, i, DTYPE(I64), sizes_unknown(1));
}

static void rule_non_zero(Call *call) {
    put(call, 0, DTYPE(I64),
        SIZES(input_rank(call, 0) > 0 ? NUMBER(input_rank(call, 0)) : UNKNOWN, UNKNOWN));
}

static void rule_suppression(Call *call) {
    put(call, 0, DTYPE(I64), SIZES(UNKNOWN, NUMBER(3)));
}

static void rule_one_hot(Call *call) {
    Sizes from = shape_of(input(call, 0));
    Size depth = scalar_input(call, 1);
    if (depth.kind == SIZE_REAL)
        depth = depth.real >= 0 && depth.real < 0x1p62 ? NUMBER((int64_t)depth.real) : UNKNOWN;
    put(call, 0, input_dtype(call, 2),
        sizes_with_axis(&from, int_attribute(call, "axis", -1), depth));
}

static void rule_feature_extractor(Call *call) {
    Sizes indices = shape_of(input(call, 1));
    Size count = sizes_product(call->algebra, &indices, 0, indices.count);
    put(call, 0, input_dtype(call, 0),
        input_rank(call, 0) > 1 ? with_axis(call, -1, count) : NO_SIZES);
}

static void rule_string_split(Call *call) {
    Sizes shape = shape_of(input(call, 0));
    put(call, 1, DTYPE(I64), shape);
    sizes_push(&shape, UNKNOWN);
    put(call, 0, DTYPE(STRING), shape);
}

static void rule_string_normalizer(Call *call) {
    bool drops = has_argument(call, "stopwords", NONE) || size_is(dim_of(input(call, 0), -1), 0);
    put(call, 0, DTYPE(STRING), drops ? with_axis(call, -1, UNKNOWN) : shape_of(input(call, 0)));
}

static void rule_tf_idf(Call *call) {
    const Attribute *places = attribute(call, "ngram_indexes", ATTRIBUTE_INT);
    Size last = UNKNOWN;
    for (int i = 0; places && i < places->count; i++)
        last = NUMBER(i ? MAX(last.number, places->ints[i]) : places->ints[i]);
    put(call, 0, DTYPE(F32), with_axis(call, -1, size_add(call->algebra, last, NUMBER(1))));
}

const Rule indexing_rules[] = {
    {"Slice", rule_slice, NULL},
    {"Split", rule_split, NULL},
    {"Concat", rule_concat, NULL},
    {"Gather", rule_gather, NULL},
    {"GatherElements", rule_gather_elements, NULL},
    {"GatherND", rule_gather_nd, NULL},
    {"TopK", rule_top_k, NULL},
    {"Compress Unique", rule_selection, NULL},
    {"NonZero", rule_non_zero, NULL},
    {"NonMaxSuppression", rule_suppression, NULL},
    {"OneHot", rule_one_hot, NULL},
    {"StringSplit", rule_string_split, NULL},
    {"StringNormalizer", rule_string_normalizer, NULL},
    {"TfIdfVectorizer", rule_tf_idf, NULL},
    {"ArrayFeatureExtractor", rule_feature_extractor, CLASSICAL},
    {0},
};
