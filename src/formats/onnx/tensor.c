/* TensorProto: finds where a tensor's values lie, without reading them. */
#include "base/number.h"
#include "formats/onnx/quantized.h"
#include "formats/onnx/reading.h"
#include "tensor/stored.h"

#include <limits.h>

typedef struct {
    Span whole;
    int64_t rank; /* the sizes are in Reading.shape */
    int64_t data_type;
    Field raw;   /* its tag is 0 if there is none */
    Field typed; /* likewise; the last, if there are several */
    int64_t typed_fields;
    bool segmented;
    bool external;
    Span location;
    Span offset;
    Span length;
} Header;

static void read_external_entry(Reading *reading, Span entry, Header *header) {
    Span key;
    Span value;
    onnx_read_entry(reading, entry, &key, &value);
    const char *name = wire_text(reading->wire, key);
    if (text_equal(name, "location"))
        header->location = value;
    else if (text_equal(name, "offset"))
        header->offset = value;
    else if (text_equal(name, "length"))
        header->length = value;
}

static bool holds_typed_values(const Field *field) {
    uint32_t number = field_number(field);
    return (number >= FLOAT_DATA && number <= INT64_DATA) || number == DOUBLE_DATA ||
           number == UINT64_DATA;
}

/* Sizes past the limit are only counted. */
static void add_size(Reading *reading, Header *header, uint64_t size) {
    if (header->rank < LIMIT_RANK)
        reading->shape[header->rank] = (int64_t)size;
    header->rank++;
}

static void read_field(Reading *reading, Field field, Header *header, TensorProto *proto) {
    switch (field.tag) {
    case TAG(1, VARINT):
        add_size(reading, header, field.number);
        break;
    case TAG(1, BYTES):
        for (uint64_t size; wire_next_number(reading->wire, &field, WIRE_VARINT, &size);)
            add_size(reading, header, size);
        break;
    case TAG(2, VARINT):
        header->data_type = (int64_t)field.number;
        break;
    case TAG(3, BYTES):
        header->segmented = true;
        break;
    case TAG(8, BYTES):
        proto->name = field.cut ? (Span){0} : field.span;
        break;
    case TAG(9, BYTES):
        header->raw = field;
        break;
    case TAG(13, BYTES):
        read_external_entry(reading, field.span, header);
        break;
    case TAG(14, VARINT):
        header->external = field.number == 1;
        break;
    default:
        if (holds_typed_values(&field)) {
            header->typed = field;
            header->typed_fields++;
        } else {
            onnx_skip(reading, "TensorProto", &field, 1 << 12 | 1 << 16);
        }
    }
}

/* Six-bit types end with their last element, not with its block. */
static int64_t raw_size(const Array *array) {
    if (array->dtype->block_elements == 1)
        return array->count * array->dtype->block_bytes;
    return ceil_div(array->count * array->dtype->block_bytes, array->dtype->block_elements);
}

static bool attach_raw(Reading *reading, TensorProto *proto, Bytes *bytes, int64_t offset,
                       int64_t size, Error *error) {
    Array *array = &proto->array;
    if (size != proto->bytes)
        return fail(error, "its shape needs %s, but it has %s",
                    number_counted(proto->bytes, "byte").text, number_grouped(size).text);
    Storage storage = {.bytes = bytes, .offset = offset};
    if (bytes_holds(bytes, offset, size)) {
        bool ends_with_a_block =
            array->dtype->block_elements == 1 || size == dtype_bytes(array->dtype, array->count);
        if (ends_with_a_block) {
            proto->lacks_reader = true;
            proto->offset = offset;
            return true;
        }
        Bytes *part = bytes_part(reading->arena, bytes, offset, size);
        int64_t whole_blocks = dtype_bytes(array->dtype, array->count);
        storage = (Storage){.bytes = onnx_padded_bytes(reading, part, whole_blocks)};
    }
    stored_attach(array, reading->arena, storage, ABSENT_CUT);
    return true;
}

static DataFile open_data_file(Reading *reading, const char *location) {
    Model *model = reading->model;
    DataFile data = {.file = reading->load->file, .absence = "its external data is refused"};
    if (!path_stays_inside(location)) {
        onnx_problem(reading, "the external data '%s' is refused: it leaves the model's folder",
                     location);
        return data;
    }
    if (model->files.count >= LIMIT_FILES) {
        onnx_problem(reading, "'%s' is over the limit of %s files", location,
                     number_grouped(LIMIT_FILES).text);
        return data;
    }
    const char *folder = path_folder(reading->arena, reading->load->bytes->name);
    const char *path = path_join(reading->arena, folder, location);
    Error error;
    data.bytes = store_open(reading->load->store, path, &error);
    data.file = model_add_file(model, path, data.bytes);
    if (!data.bytes) {
        data.absence = arena_printf(reading->arena, "its external data is missing: %s", error.text);
        onnx_problem(reading, "%s", data.absence);
    }
    return data;
}

static Span find_location(Reading *reading, Span tensor) {
    Header header = {0};
    for (Field field; wire_next(reading->wire, &tensor, &field);)
        if (field.tag == TAG(13, BYTES))
            read_external_entry(reading, field.span, &header);
    return header.location;
}

void onnx_expect_data_files(Reading *reading, Span graph) {
    Arena scratch = {0};
    const char *folder = path_folder(&scratch, reading->load->bytes->name);
    Wire *wire = reading->wire;
    reading->wire = wire_new(reading->load->bytes); /* so that damage is not met twice */
    int count = 0;
    for (Field field; count < LIMIT_FILES && wire_next(reading->wire, &graph, &field);) {
        Span span = field.tag == TAG(5, BYTES) ? find_location(reading, field.span) : (Span){0};
        const char *location = wire_text(reading->wire, span);
        if (!*location || strlen(location) > PATH_MAX || !path_stays_inside(location))
            continue;
        store_expect(reading->load->store, path_join(&scratch, folder, location), 0, 0);
        count++;
    }
    wire_free(reading->wire);
    reading->wire = wire;
    arena_free(&scratch);
}

static DataFile *find_data_file(Reading *reading, const char *location) {
    int *index = map_at(&reading->data_locations, location);
    if (*index == NONE) {
        *index = reading->data_files.count;
        vec_push(&reading->data_files, open_data_file(reading, location));
    }
    return &reading->data_files.items[*index];
}

static bool read_decimal(Reading *reading, Span span, int64_t *number) {
    return !span_size(span) ||
           (text_to_int(wire_text(reading->wire, span), number) && *number >= 0);
}

static bool attach_external(Reading *reading, const Header *header, TensorProto *proto,
                            Error *error) {
    Array *array = &proto->array;
    int64_t offset = 0;
    int64_t length = proto->bytes;
    if (!span_size(header->location))
        return fail(error, "its external data has no location");
    if (!read_decimal(reading, header->offset, &offset) ||
        !read_decimal(reading, header->length, &length))
        return fail(error, "the offset or length of its external data is not a number");
    DataFile *data = find_data_file(reading, onnx_word(reading, header->location));
    proto->file = data->file;
    if (!data->bytes) {
        array->absence = data->absence;
        return true;
    }
    if (!attach_raw(reading, proto, data->bytes, offset, length ? length : proto->bytes, error))
        return false;
    if (array->absence && !data->reported_short) {
        data->reported_short = true;
        model_add_problem(reading->model, "%s: cut short at %s bytes, before the end of '%s'",
                          data->bytes->name, number_grouped(data->bytes->size).text,
                          wire_text(reading->wire, proto->name));
    }
    return true;
}

static bool attach_strings(Reading *reading, const Header *header, TensorProto *proto,
                           Error *error) {
    Messages strings = {0};
    Span rest = header->whole;
    for (Field field; wire_next(reading->wire, &rest, &field);)
        if (field.tag == TAG(STRING_DATA, BYTES)) {
            vec_push(&strings, onnx_string(reading, field.span));
            proto->bytes += span_size(field.span);
        }
    int count = strings.count;
    if (count == proto->array.count)
        stored_attach_decoded(&proto->array, reading->arena,
                              arena_copy_vec(reading->arena, &strings));
    vec_free(&strings);
    return count == proto->array.count ||
           fail(error, "its shape needs %s, but it has %s",
                number_counted(proto->array.count, "string").text, number_grouped(count).text);
}

static uint32_t typed_field_of(const DType *dtype) {
    if (dtype == DTYPE(F32) || dtype == DTYPE(C64))
        return FLOAT_DATA;
    if (dtype == DTYPE(F64) || dtype == DTYPE(C128))
        return DOUBLE_DATA;
    if (dtype == DTYPE(U32) || dtype == DTYPE(U64))
        return UINT64_DATA;
    return dtype == DTYPE(I64) ? INT64_DATA : INT32_DATA;
}

static bool attach_typed(Reading *reading, const Header *header, TensorProto *proto, Error *error) {
    Array *array = &proto->array;
    uint32_t number = typed_field_of(array->dtype);
    const Field *field = &header->typed;
    if (array->count && field_number(field) != number)
        return fail(error, "it has no values of its dtype, %s", array->dtype->name);
    bool is_raw = header->typed_fields == 1 && (number == FLOAT_DATA || number == DOUBLE_DATA);
    if (is_raw || !array->count)
        return attach_raw(reading, proto, reading->load->bytes, field->span.at,
                          span_size(field->span), error);
    /* No entry is shorter than a byte or wider than eight, which bounds what decoding allocates. */
    if (raw_size(array) / 8 > span_size(header->whole))
        return fail(error, "it has fewer values than its shape needs");
    Storage storage = {.bytes = onnx_typed_bytes(reading, header->whole, number, array)};
    return stored_attach(array, reading->arena, storage, ABSENT_CUT);
}

static bool attach(Reading *reading, const Header *header, TensorProto *proto, Error *error) {
    Array *array = &proto->array;
    if (!array->dtype)
        return fail(error, "it has no dtype");
    if (header->segmented)
        return fail(error, "it is stored in segments, which is not supported");
    if (array->dtype == DTYPE(STRING))
        return attach_strings(reading, header, proto, error);
    if (!array->dtype->decode) {
        proto->bytes = span_size(header->raw.tag ? header->raw.span : header->typed.span);
        if (header->external)
            read_decimal(reading, header->length, &proto->bytes);
        proto->bytes = MAX(proto->bytes, 0);
        return true;
    }
    if (header->external)
        return attach_external(reading, header, proto, error);
    if (!header->raw.tag)
        return attach_typed(reading, header, proto, error);
    return attach_raw(reading, proto, reading->load->bytes, header->raw.span.at,
                      span_size(header->raw.span), error);
}

TensorProto onnx_read_weight(Reading *reading, Field message, const char *owner) {
    TensorProto proto = {.array.rank = NONE, .file = reading->load->file};
    Header header = {.whole = message.span};
    int64_t faults = reading->wire->faults;
    for (Field field; wire_next(reading->wire, &message.span, &field);)
        read_field(reading, field, &header, &proto);
    Array *array = &proto.array;
    array->dtype = onnx_dtype(reading, header.data_type);
    Error error;
    bool broken = message.cut || faults != reading->wire->faults;
    /* The type follows the sizes, so without it they may not all be there. */
    bool ok =
        (broken && !array->dtype) || array_borrow_shape(array, reading->shape, header.rank, &error);
    proto.bytes = array->dtype ? raw_size(array) : 0;
    if (broken) {
        array->absence = message.cut ? ABSENT_CUT : "its record is damaged";
        if (message.cut)
            reading->cut_tensors++;
    } else if (!ok || !attach(reading, &header, &proto, &error)) {
        array->absence = arena_string(reading->arena, error.text);
        const char *name = wire_text(reading->wire, proto.name);
        onnx_problem(reading, "%s '%.200s': %s", owner ? "a tensor of" : "tensor",
                     owner ? owner : name, error.text);
    }
    return proto;
}

TensorProto onnx_read_tensor(Reading *reading, Field message, const char *owner) {
    TensorProto proto = onnx_read_weight(reading, message, owner);
    Array *array = &proto.array;
    if (array->rank != NONE)
        array->shape = arena_copy(reading->arena, array->shape, array->rank, sizeof *array->shape);
    if (proto.lacks_reader) {
        Storage storage = {.bytes = reading->model->files.items[proto.file].bytes,
                           .offset = proto.offset};
        stored_attach(array, reading->arena, storage, ABSENT_CUT);
        proto.lacks_reader = false;
    }
    return proto;
}

void onnx_add_weight(Reading *reading, const TensorProto *proto, int index) {
    Value *value = &reading->model->graph->values.items[index];
    const char *path = value->name;
    if (*reading->load->part->prefix)
        path = arena_printf(reading->arena, "%s%s", reading->load->part->prefix, path);
    Tensor *tensor = model_add_tensor_in(reading->model, reading->root, path, reading->error);
    if (!tensor) {
        reading->failed = true;
        return;
    }
    tensor->file = proto->file;
    const DType *dtype = proto->array.dtype;
    if (dtype != DTYPE(F32) && (dtype_is_narrow(dtype) || dtype == DTYPE(I32)))
        reading->may_be_quantized = true;
    Traits traits = {.array = proto->array, .bytes = proto->bytes, .note = proto->note};
    if (proto->lacks_reader)
        tensor_describe_stored(tensor, &traits, proto->offset);
    else
        tensor_describe(tensor, &traits);
    value->tensor = model_tensor_count(reading->model) - 1;
}
