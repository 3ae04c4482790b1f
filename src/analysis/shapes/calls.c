/* What rules are written with. */
#include "analysis/shapes/inference.h"
#include "formats/onnx/dtypes.h"

static const Fact *port(const Call *call, Indices values, int index) {
    bool exists = index >= 0 && index < values.count;
    return fact_of_value(call->inference, exists ? values.items[index] : NONE);
}

const Fact *input(const Call *call, int index) {
    const Fact *fact = port(call, call->op->inputs, index);
    return fact == &fact_absent ? &fact_unknown : fact;
}

const Fact *output(const Call *call, int index) {
    return port(call, call->op->outputs, index);
}

bool has_input(const Call *call, int index) {
    return port(call, call->op->inputs, index) != &fact_absent;
}

void put_fact(Call *call, int index, const Fact *fact) {
    if (index < call->op->outputs.count)
        fact_assign(call->inference, call->op->outputs.items[index], fact);
}

static bool says_only(const Fact *fact, const DType *dtype, const Sizes *shape) {
    if (fact->type.dtype != dtype || fact->type.rank != shape->count || fact->type.container ||
        fact->items)
        return false;
    for (int axis = 0; axis < shape->count; axis++)
        if (!size_equal(fact->dims[axis], shape->at[axis]))
            return false;
    return true;
}

/* Most results are like their op's first input, and share its fact. */
void put(Call *call, int index, const DType *dtype, Sizes shape) {
    const Fact *first = input(call, 0);
    if (index >= call->op->outputs.count)
        return;
    if (says_only(first, dtype, &shape))
        put_fact(call, index, first);
    else
        put_fact(call, index, fact_new(call->inference, dtype, &shape, NULL));
}

void put_items(Call *call, const DType *dtype, const Sizes *shape, const Sizes *items) {
    if (items->count == NONE)
        put(call, 0, dtype, *shape);
    else
        put_fact(call, 0, fact_new(call->inference, dtype, shape, items));
}

void rule_like_input(Call *call) {
    put(call, 0, input_dtype(call, 0), shape_of(input(call, 0)));
}

static const Attribute *resolve(const Call *call, const char *name) {
    const Attribute *found = op_attribute(call->op, name);
    if (!found || found->kind != ATTRIBUTE_REFERENCE)
        return found;
    if (!call->caller || !found->count)
        return NULL;
    const Attribute *given = resolve(call->caller, found->texts[0]);
    const Block *function = &call->inference->graph->blocks.items[call->caller->op->function];
    size_t compared = 1 + call->caller->op->attribute_count + function->attribute_count;
    charge_length(call->inference, compared * strlen(found->texts[0]));
    for (int i = 0; !given && i < function->attribute_count; i++)
        if (text_equal(function->attributes[i].name, found->texts[0]))
            given = &function->attributes[i];
    return given;
}

const Attribute *attribute(const Call *call, const char *name, AttributeKind kind) {
    const Attribute *found = name ? resolve(call, name) : NULL;
    if (!found || found->kind != kind)
        return NULL;
    bool has_text = kind == ATTRIBUTE_TEXT && found->count;
    charge_length(call->inference, found->count + (has_text ? strlen(found->texts[0]) : 0));
    return found;
}

int64_t int_attribute(const Call *call, const char *name, int64_t otherwise) {
    const Attribute *found = attribute(call, name, ATTRIBUTE_INT);
    return found && found->count ? found->ints[0] : otherwise;
}

const char *text_attribute(const Call *call, const char *name, const char *otherwise) {
    const Attribute *found = attribute(call, name, ATTRIBUTE_TEXT);
    return found && found->count ? found->texts[0] : otherwise;
}

const DType *dtype_attribute(const Call *call, const char *name, const DType *otherwise) {
    int64_t code = int_attribute(call, name, 0);
    return code ? dtype_of_onnx_code(code) : otherwise;
}

bool has_argument(const Call *call, const char *name, int index) {
    return (name && resolve(call, name)) || has_input(call, index);
}

Sizes list_argument(const Call *call, const char *name, int index) {
    const Attribute *given = name ? resolve(call, name) : NULL;
    if (given) {
        bool real = given->kind == ATTRIBUTE_REAL;
        Sizes list = sizes_unknown(real || given->kind == ATTRIBUTE_INT ? given->count : NONE);
        for (int i = 0; i < list.count; i++)
            list.at[i] = real ? REAL(given->reals[i]) : NUMBER(given->ints[i]);
        return list;
    }
    const Fact *fact = input(call, index);
    if (fact->items)
        return items_of(fact);
    Sizes shape = shape_of(fact);
    return sizes_unknown(has_input(call, index) ? followed_count(&shape) : 0);
}

Size scalar_input(const Call *call, int index) {
    const Fact *fact = input(call, index);
    return fact->items && fact->count == 1 ? fact->items[0] : UNKNOWN;
}

int axis_in(int64_t axis, int rank) {
    if (rank <= 0 || axis < -rank || axis >= rank)
        return NONE;
    return (int)(axis < 0 ? axis + rank : axis);
}

bool axes_in(const Sizes *list, int rank, int *axes) {
    uint64_t seen = 0;
    if (rank > LIMIT_RANK)
        return false;
    for (int i = 0; i < list->count; i++) {
        axes[i] = list->at[i].kind == SIZE_NUMBER ? axis_in(list->at[i].number, rank) : NONE;
        if (axes[i] == NONE || (seen & UINT64_C(1) << axes[i]))
            return false;
        seen |= UINT64_C(1) << axes[i];
    }
    return list->count != NONE && rank != NONE;
}

void sizes_push(Sizes *sizes, Size size) {
    if (sizes->count == NONE || sizes->count == LIMIT_FOLLOWED)
        sizes->count = NONE;
    else
        sizes->at[sizes->count++] = size;
}

void sizes_append(Sizes *sizes, const Sizes *more, int first, int end) {
    if (more->count == NONE || first < 0 || end < 0 || first > more->count || end > more->count)
        sizes->count = NONE;
    for (int i = first; i < end && sizes->count != NONE; i++)
        sizes_push(sizes, more->at[i]);
}

Sizes sizes_unknown(int64_t count) {
    return (Sizes){.count = count < 0 || count > LIMIT_FOLLOWED ? NONE : (int)count};
}

Sizes sizes_with_axis(const Sizes *from, int64_t axis, Size size) {
    Sizes shape = {0};
    int at = axis_in(axis, from->count + 1);
    sizes_append(&shape, from, 0, at);
    sizes_push(&shape, size);
    sizes_append(&shape, from, at, from->count);
    return shape;
}

Sizes sizes_without_axis(const Sizes *from, int64_t axis) {
    Sizes shape = {0};
    int at = axis_in(axis, from->count);
    sizes_append(&shape, from, 0, at);
    sizes_append(&shape, from, at + 1, from->count);
    return shape;
}

Size sizes_product(Algebra *algebra, const Sizes *sizes, int first, int end) {
    Size product = sizes->count == NONE || end > sizes->count ? UNKNOWN : NUMBER(1);
    for (int i = first; i < MIN(end, sizes->count); i++)
        product = size_multiply(algebra, product, sizes->at[i]);
    return product;
}

int followed_count(const Sizes *shape) {
    int64_t count = shape->count == NONE ? NONE : 1;
    for (int axis = 0; axis < shape->count; axis++) {
        Size size = shape->at[axis];
        if (size.kind != SIZE_NUMBER || size.number < 0 || size.number > LIMIT_FOLLOWED)
            return NONE;
        count *= size.number;
        if (count > LIMIT_FOLLOWED)
            return NONE;
    }
    return (int)count;
}

Size size_either(Size a, Size b) {
    if (a.kind == SIZE_NUMBER)
        return a;
    if (b.kind == SIZE_NUMBER)
        return b;
    return size_text(a) || b.kind == SIZE_UNKNOWN ? a : b;
}

static Size broadcast_size(Algebra *algebra, Size a, Size b) {
    if (size_is(a, 1))
        return b;
    if (size_is(b, 1) || size_equal(a, b))
        return a;
    if (a.kind == SIZE_NUMBER)
        return b.kind == SIZE_NUMBER ? UNKNOWN : a;
    if (b.kind == SIZE_NUMBER)
        return b;
    return size_text(a) && size_text(b) ? size_max(algebra, a, b) : UNKNOWN;
}

Sizes broadcast(Algebra *algebra, const Sizes *a, const Sizes *b) {
    if (a->count == NONE || b->count == NONE)
        return NO_SIZES;
    const Sizes *shorter = a->count < b->count ? a : b;
    Sizes shape = shorter == a ? *b : *a;
    for (int i = 0; i < shorter->count; i++) {
        Size *size = &shape.at[shape.count - shorter->count + i];
        *size = broadcast_size(algebra, *size, shorter->at[i]);
    }
    return shape;
}

Size broadcast_item(const Fact *fact, const Sizes *shape, int position) {
    if (!fact->items || fact->type.rank > shape->count)
        return UNKNOWN;
    int64_t source = 0;
    int64_t stride = 1;
    for (int back = 1; back <= fact->type.rank; back++) {
        int64_t size = shape->at[shape->count - back].number;
        int64_t own = dim_of(fact, -back).number;
        if (own != 1)
            source += position % size * stride;
        stride *= own;
        position /= (int)size;
    }
    return source < fact->count ? fact->items[source] : UNKNOWN;
}
