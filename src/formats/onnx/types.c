/* TypeProto: the recorded types of values. */
#include "formats/onnx/dtypes.h"
#include "formats/onnx/reading.h"

enum { MOST_CONTAINERS = 8 };

const DType *onnx_dtype(Reading *reading, int64_t code) {
    const DType *dtype = dtype_of_onnx_code(code);
    return dtype || !code ? dtype : load_numbered_dtype(reading->load, code);
}

/* Exporters write a size that they do not know as -1, or as "?". */
static Dim read_dim(Reading *reading, Span span) {
    Dim dim = {NONE, NULL};
    for (Field field; wire_next(reading->wire, &span, &field);)
        if (field.tag == TAG(1, VARINT))
            dim = (Dim){MAX((int64_t)field.number, NONE), NULL};
        else if (field.tag == TAG(2, BYTES) && !field.cut && field.number <= LIMIT_WORD_BYTES)
            dim = (Dim){NONE, onnx_word(reading, field.span)};
    if (text_equal(dim.name, "") || text_equal(dim.name, "?"))
        dim.name = NULL;
    return dim;
}

static void read_shape(Reading *reading, Span span, ValueType *type) {
    Dim dims[LIMIT_RANK];
    int rank = 0;
    int64_t faults = reading->wire->faults;
    for (Field field; wire_next(reading->wire, &span, &field);) {
        if (field.tag != TAG(1, BYTES))
            continue;
        if (rank == LIMIT_RANK)
            return;
        dims[rank++] = read_dim(reading, field.span);
    }
    if (faults != reading->wire->faults)
        return;
    type->dims = arena_copy(reading->arena, dims, rank, sizeof *dims);
    type->rank = rank;
}

static void read_tensor_type(Reading *reading, Span span, ValueType *type) {
    for (Field field; wire_next(reading->wire, &span, &field);)
        if (field.tag == TAG(1, VARINT))
            type->dtype = onnx_dtype(reading, (int64_t)field.number);
        else if (field.tag == TAG(2, BYTES) && !field.cut)
            read_shape(reading, field.span, type);
}

static Span find_bytes(Reading *reading, Span span, uint32_t number) {
    for (Field field; wire_next(reading->wire, &span, &field);)
        if (field.tag == TAG(number, BYTES))
            return field.span;
    return (Span){0};
}

/* Reads one level of a type, and returns that of its elements. */
static Span read_level(Reading *reading, Span span, ValueType *type, Text *containers) {
    static const struct {
        uint32_t number, element;
        const char *name;
    } kinds[] = {{4, 1, "sequence"}, {5, 2, "map"}, {7, 0, "opaque"}, {9, 1, "optional"}};
    for (Field field; wire_next(reading->wire, &span, &field);) {
        if (field.tag == TAG(1, BYTES) || field.tag == TAG(8, BYTES))
            read_tensor_type(reading, field.span, type);
        for (int i = 0; i < COUNT_OF(kinds); i++)
            if (field.tag == TAG(kinds[i].number, BYTES)) {
                text_addf(containers, "%s%s", containers->length ? " " : "", kinds[i].name);
                return find_bytes(reading, field.span, kinds[i].element);
            }
    }
    return (Span){0};
}

ValueType onnx_read_type(Reading *reading, Span span) {
    ValueType type = {.rank = NONE};
    Text containers = {0};
    for (int level = 0; span_size(span) && level < MOST_CONTAINERS; level++)
        span = read_level(reading, span, &type, &containers);
    if (containers.length)
        type.container = onnx_keep_word(reading, containers.data, containers.length);
    text_free(&containers);
    return type;
}
