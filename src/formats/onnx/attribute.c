/* AttributeProto. */
#include "base/number.h"
#include "formats/onnx/reading.h"
#include "tensor/floats.h"

typedef enum { INTS, REALS, TEXTS, TENSORS, SPARSE, GRAPHS, TYPES } Content;

/* For each AttributeType, the field that holds it. */
static const struct {
    uint32_t number;
    Content content;
    bool is_list;
} holders[] = {
    [1] = {2, REALS, false},   [2] = {3, INTS, false},     [3] = {4, TEXTS, false},
    [4] = {5, TENSORS, false}, [5] = {6, GRAPHS, false},   [6] = {7, REALS, true},
    [7] = {8, INTS, true},     [8] = {9, TEXTS, true},     [9] = {10, TENSORS, true},
    [10] = {11, GRAPHS, true}, [11] = {22, SPARSE, false}, [12] = {23, SPARSE, true},
    [13] = {14, TYPES, false}, [14] = {15, TYPES, true},
};

static const AttributeKind kinds[] = {
    [INTS] = ATTRIBUTE_INT,       [REALS] = ATTRIBUTE_REAL,    [TEXTS] = ATTRIBUTE_TEXT,
    [TENSORS] = ATTRIBUTE_TENSOR, [SPARSE] = ATTRIBUTE_TENSOR, [GRAPHS] = ATTRIBUTE_BLOCK,
    [TYPES] = ATTRIBUTE_TEXT,
};

/* The items of one attribute, of whatever type. */
typedef struct {
    Reading *reading;
    int block;
    const char *owner;
    TensorProto *proto;
    Text items;
    int count;
} Collector;

static void collect(Collector *collector, const void *item, size_t size) {
    if (collector->count == INT32_MAX)
        return;
    text_append(&collector->items, item, size);
    collector->count++;
}

static void collect_text(Collector *collector, const char *text) {
    collect(collector, &text, sizeof text);
}

/* A long text is a blob, such as a compiled engine, and is described in its place. */
static const char *read_text(Reading *reading, Span span) {
    if (span_size(span) <= LIMIT_ATTRIBUTE_BYTES)
        return onnx_word(reading, span);
    return arena_printf(reading->arena, "(%s)", number_counted(span_size(span), "byte").text);
}

static const char *read_type_as_text(Reading *reading, Span span) {
    ValueType type = onnx_read_type(reading, span);
    text_clear(&reading->scratch);
    value_type_add_text(&reading->scratch, &type);
    return arena_string(reading->arena, reading->scratch.data);
}

static WireType wire_type_of(Content content) {
    if (content == INTS)
        return WIRE_VARINT;
    return content == REALS ? WIRE_FIXED32 : WIRE_BYTES;
}

static void collect_field(Collector *collector, Content content, Field field) {
    Reading *reading = collector->reading;
    WireType type = field_type(&field);
    WireType own = wire_type_of(content);
    if (type != own && type != WIRE_BYTES) {
        onnx_skip(reading, "AttributeProto", &field, 0);
    } else if (content == INTS) {
        for (uint64_t number; wire_next_number(reading->wire, &field, own, &number);)
            collect(collector, &number, sizeof number);
    } else if (content == REALS) {
        for (uint64_t bits; wire_next_number(reading->wire, &field, own, &bits);)
            collect(collector, &(double){float_from_bits(bits)}, sizeof(double));
    } else if (content == TEXTS) {
        collect_text(collector, read_text(reading, field.span));
    } else if (content == TYPES) {
        collect_text(collector, read_type_as_text(reading, field.span));
    } else if (content == GRAPHS) {
        int block = onnx_add_graph(reading, field.span, collector->block);
        if (block != NONE)
            collect(collector, &block, sizeof block);
        else
            onnx_problem(reading, "node '%.200s': %s", collector->owner, reading->error->text);
    } else {
        *collector->proto = content == SPARSE ? onnx_read_sparse(reading, field, collector->owner)
                                              : onnx_read_tensor(reading, field, collector->owner);
        collect(collector, &collector->proto->array, sizeof(Array));
    }
}

/* Its AttributeType; or 0 for a reference, and for a type that is not known. The oldest files do
 * not record it, and then the field that is set tells. */
static int read_heading(Reading *reading, Span span, Attribute *attribute, Span *reference) {
    uint64_t recorded = 0;
    uint64_t found = 0;
    for (Field field; wire_next(reading->wire, &span, &field);) {
        int type = COUNT_OF(holders) - 1;
        while (type && holders[type].number != field_number(&field))
            type--;
        if (type)
            found = type;
        else if (field.tag == TAG(1, BYTES))
            attribute->name = onnx_word(reading, field.span);
        else if (field.tag == TAG(20, VARINT))
            recorded = field.number;
        else if (field.tag == TAG(21, BYTES))
            *reference = field.span;
        else
            onnx_skip(reading, "AttributeProto", &field, 1 << 13);
    }
    if (span_size(*reference) || recorded >= (uint64_t)COUNT_OF(holders))
        return 0;
    return (int)(recorded ? recorded : found);
}

Attribute onnx_read_attribute(Reading *reading, Span span, int block, const char *owner,
                              TensorProto *proto) {
    Attribute attribute = {.name = "", .kind = ATTRIBUTE_TEXT};
    Collector collector = {.reading = reading, .block = block, .owner = owner, .proto = proto};
    Span reference = {0};
    int type = read_heading(reading, span, &attribute, &reference);
    if (type) {
        attribute.kind = kinds[holders[type].content];
        attribute.single = attribute.kind == ATTRIBUTE_REAL;
        for (Field field; wire_next(reading->wire, &span, &field);)
            if (field_number(&field) == holders[type].number)
                collect_field(&collector, holders[type].content, field);
    } else if (span_size(reference)) {
        attribute.kind = ATTRIBUTE_REFERENCE;
        collect_text(&collector, onnx_word(reading, reference));
    } else {
        collect_text(&collector, "(of an unknown type)");
    }
    /* Writers for proto3 leave out a single value that is zero or empty. */
    bool is_left_out = !collector.count && !holders[type].is_list;
    bool is_number = attribute.kind == ATTRIBUTE_INT || attribute.kind == ATTRIBUTE_REAL;
    if (is_left_out && attribute.kind == ATTRIBUTE_TEXT)
        collect_text(&collector, "");
    else if (is_left_out && is_number)
        collect(&collector, &(int64_t){0}, sizeof(int64_t));
    attribute.count = collector.count;
    attribute.is_list = holders[type].is_list || collector.count != 1;
    attribute.ints = arena_copy(reading->arena, collector.items.data, collector.items.length, 1);
    text_free(&collector.items);
    return attribute;
}
