#include "analysis/shapes/inference.h"

/* Floats steer shapes only as a few scales or bounds. */
enum { MOST_FOLLOWED_REALS = 8 };

const Fact fact_unknown = {.type.rank = NONE};
const Fact fact_absent = {.type.rank = NONE};

static Sizes sizes_from(const Size *sizes, int count) {
    Sizes list;
    list.count = count;
    if (sizes && count > 0)
        memcpy(list.at, sizes, count * sizeof *sizes);
    return list;
}

Sizes shape_of(const Fact *fact) {
    return sizes_from(fact->dims, fact->type.rank);
}

Sizes items_of(const Fact *fact) {
    return sizes_from(fact->items, fact->items ? fact->count : NONE);
}

Size dim_of(const Fact *fact, int axis) {
    axis = axis_in(axis, fact->type.rank);
    return axis == NONE ? UNKNOWN : fact->dims[axis];
}

/* A few bytes can ask for 32 new sizes, again and again. Out of room, all shapes are unknown. */
static bool has_room(Inference *inference) {
    enum { SIZES_PER_SUM = 4 }; /* in memory */
    if (inference->algebra.sums.count + inference->kept_sizes / SIZES_PER_SUM <= inference->room)
        return true;
    inference->budget = 0;
    return false;
}

static Fact *make_fact(Inference *inference, const DType *dtype, const Sizes *shape) {
    Fact *fact = arena_new(inference->arena, Fact);
    bool fits = shape->count <= LIMIT_RANK && has_room(inference);
    fact->type = (ValueType){.dtype = dtype, .rank = fits ? shape->count : NONE};
    if (fact->type.rank == NONE)
        return fact;
    inference->kept_sizes += shape->count;
    Size *sizes = arena_array(inference->arena, Size, shape->count);
    Dim *dims = arena_array(inference->arena, Dim, shape->count);
    for (int axis = 0; axis < shape->count; axis++) {
        Size size = shape->at[axis];
        bool valid = size.kind == SIZE_SYMBOLIC || (size.kind == SIZE_NUMBER && size.number >= 0);
        if (!valid)
            size = UNKNOWN;
        sizes[axis] = size;
        dims[axis] = (Dim){size.kind == SIZE_NUMBER ? size.number : NONE, size_text(size)};
    }
    fact->dims = sizes;
    fact->type.dims = dims;
    return fact;
}

const Fact *fact_new(Inference *inference, const DType *dtype, const Sizes *shape,
                     const Sizes *items) {
    Fact *fact = make_fact(inference, dtype, shape);
    bool items_fit = items && items->count != NONE && items->count == followed_count(shape);
    if (items_fit && fact->type.rank != NONE) {
        fact->items = arena_copy(inference->arena, items->at, items->count, sizeof(Size));
        fact->count = items->count;
        inference->kept_sizes += items->count;
    }
    return fact;
}

static Sizes read_items(const Array *array) {
    Repr repr = array->dtype ? array->dtype->repr : REPR_NONE;
    bool real = repr == REPR_F32 || repr == REPR_F64;
    if (!real && repr != REPR_I64 && repr != REPR_BOOL)
        return NO_SIZES;
    int64_t most = real ? MOST_FOLLOWED_REALS : LIMIT_FOLLOWED;
    int64_t values[LIMIT_FOLLOWED];
    Error error;
    if (array->count > most || !array_check_readable(array, &error) ||
        !array_read_run(array, 0, array->count, values, &error))
        return NO_SIZES;
    Sizes items = {.count = (int)array->count};
    for (int i = 0; i < items.count; i++)
        items.at[i] = real ? REAL(repr_real(repr, values, i)) : NUMBER(values[i]);
    return items;
}

const Fact *fact_of_array(Inference *inference, const Array *array) {
    Sizes shape = sizes_unknown(array->rank);
    /* The values of a running process may change, and each read of them is a round trip. */
    Sizes items = model_is_live(inference->model) ? NO_SIZES : read_items(array);
    for (int axis = 0; axis < shape.count; axis++)
        shape.at[axis] = NUMBER(array->shape[axis]);
    return fact_new(inference, array->dtype, &shape, &items);
}

const Fact *fact_in_container(Inference *inference, const Fact *fact, const char *container) {
    Fact *copy = arena_new(inference->arena, Fact);
    *copy = (Fact){.type = fact->type, .dims = fact->dims};
    copy->type.container = container;
    return copy;
}

/* The type alone, without the elements. */
static const Fact *fact_bare(Inference *inference, const Fact *fact) {
    return fact->items || fact->parts ? fact_in_container(inference, fact, fact->type.container)
                                      : fact;
}

static bool same_items(const Fact *a, const Fact *b) {
    if (!a->items || !b->items || a->count != b->count)
        return false;
    for (int i = 0; i < a->count; i++)
        if (!size_equal(a->items[i], b->items[i]))
            return false;
    return true;
}

const Fact *fact_join(Inference *inference, const Fact *a, const Fact *b) {
    if (a == b || a == &fact_unknown)
        return a;
    if (!text_equal(a->type.container, b->type.container))
        return &fact_unknown;
    const DType *dtype = a->type.dtype == b->type.dtype ? a->type.dtype : NULL;
    Sizes shape = a->type.rank == b->type.rank ? shape_of(a) : NO_SIZES;
    bool same = dtype == a->type.dtype && shape.count == a->type.rank;
    for (int axis = 0; axis < shape.count; axis++) {
        bool shared = b->dims && size_equal(shape.at[axis], b->dims[axis]);
        if (shape.at[axis].kind != SIZE_UNKNOWN && !shared) {
            shape.at[axis] = UNKNOWN;
            same = false;
        }
    }
    if (same)
        return same_items(a, b) ? a : fact_bare(inference, a);
    Fact *joined = make_fact(inference, dtype, &shape);
    joined->type.container = a->type.container;
    return joined;
}

/* What onnx and PyTorch's exporter call a size that they could not work out. */
static bool is_placeholder(const char *name) {
    return text_starts(name, "unk__") || strstr(name, "_dim_");
}

/* A recorded name gives way only to a number. `*text` is set if the name still says it all. */
static Size recorded_size(Inference *inference, Dim dim, Size inferred, const char **text) {
    if (dim.size >= 0)
        return NUMBER(dim.size);
    if (!dim.name)
        return inferred;
    charge_length(inference, strlen(dim.name));
    bool is_known = inferred.kind == SIZE_NUMBER || size_text(inferred);
    /* A formula may be a mere label: decoders are exported with "past_sequence_length + 1". */
    bool gives_way = inferred.kind == SIZE_NUMBER || (is_known && is_placeholder(dim.name));
    if (gives_way && !size_name_is_bound(&inference->names, dim.name))
        return inferred;
    Meaning meaning = size_names_meaning(&inference->names, dim.name);
    if (meaning.size.kind == SIZE_NUMBER || inferred.kind == SIZE_NUMBER)
        return size_either(meaning.size, inferred);
    *text = meaning.bound ? NULL : dim.name;
    return meaning.size;
}

/* With `assigning` false, the value's op has not run. */
static const Fact *with_recorded(Inference *inference, int value, const Fact *inferred,
                                 bool assigning) {
    const ValueType *recorded = &inference->graph->values.items[value].type;
    if (!has_room(inference))
        return &fact_unknown;
    const ValueType *type = &inferred->type;
    const DType *dtype = recorded->dtype ? recorded->dtype : type->dtype;
    const char *container = recorded->container ? recorded->container : type->container;
    const char *texts[LIMIT_FOLLOWED] = {0};
    bool keeps_rank = recorded->rank == NONE || recorded->rank == type->rank;
    Sizes shape = keeps_rank ? shape_of(inferred) : sizes_unknown(recorded->rank);
    bool same = keeps_rank && dtype == type->dtype && text_equal(container, type->container);
    for (int axis = 0; axis < shape.count; axis++) {
        Size size = shape.at[axis];
        if (recorded->rank != NONE)
            size = recorded_size(inference, recorded->dims[axis], size, &texts[axis]);
        /* The tensors in a container need not share a size that is not known. */
        if (size.kind == SIZE_UNKNOWN && !container)
            size = assigning ? size_from_data(inference, value, axis)
                             : size_anonymous(&inference->algebra);
        bool same_size = size_equal(size, shape.at[axis]) || size.kind == SIZE_UNKNOWN;
        if (same && texts[axis])
            same = text_equal(texts[axis], type->dims[axis].name);
        same = same && same_size;
        shape.at[axis] = size;
    }
    if (same)
        return inferred;
    Fact *fact = make_fact(inference, dtype, &shape);
    fact->type.container = container;
    for (int axis = 0; axis < fact->type.rank; axis++)
        if (texts[axis])
            ((Dim *)fact->type.dims)[axis].name = texts[axis];
    return fact;
}

void fact_assign(Inference *inference, int value, const Fact *inferred) {
    if (value == NONE)
        return;
    if (inferred == &fact_absent) {
        inference->current[value] = inferred;
        return;
    }
    const Fact *fact = with_recorded(inference, value, inferred, true);
    const Fact **always = &inference->shapes->facts[value];
    inference->current[value] = fact;
    *always = *always ? fact_join(inference, *always, fact) : fact;
}

/* Weights and inputs get their facts when they are first asked for. */
const Fact *fact_of_value(Inference *inference, int index) {
    if (index == NONE)
        return &fact_absent;
    if (!inference->current[index]) {
        const Value *value = &inference->graph->values.items[index];
        if (value->role == VALUE_RESULT)
            return with_recorded(inference, index, &fact_unknown, false);
        const Fact *fact = &fact_unknown;
        if (value->tensor != NONE && value->role != VALUE_INPUT)
            fact = fact_of_array(inference,
                                 tensor_array(model_tensor(inference->model, value->tensor)));
        fact_assign(inference, index, fact);
    }
    return inference->current[index];
}
