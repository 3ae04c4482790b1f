/* Values that cannot be viewed in place: lists of varints, and lists that come in pieces. */
#include "base/number.h"
#include "formats/onnx/reading.h"

typedef struct {
    Bytes bytes;
    Bytes *file;
    Span tensor;
    uint32_t number;
    WireType type;
    int entry_bits;
    int64_t entries;
    _Atomic(uint8_t *) decoded;
} Typed;

static void put_entry(const Typed *typed, uint8_t *out, int64_t index, uint64_t entry) {
    int64_t bit = index * typed->entry_bits;
    if (typed->entry_bits % 8 == 0) {
        memcpy(out + bit / 8, &entry, typed->entry_bits / 8);
        return;
    }
    entry = (entry & ((1U << typed->entry_bits) - 1)) << bit % 8;
    out[bit / 8] |= (uint8_t)entry;
    out[bit / 8 + 1] |= (uint8_t)(entry >> 8);
}

static bool decode(const Typed *typed, uint8_t *out, Error *error) {
    Wire *wire = wire_new(typed->file);
    Span rest = typed->tensor;
    int64_t count = 0;
    for (Field field; wire_next(wire, &rest, &field);) {
        if (field.tag != TAG(typed->number, BYTES) &&
            field.tag != (typed->number << 3 | typed->type))
            continue;
        for (uint64_t entry; wire_next_number(wire, &field, typed->type, &entry); count++)
            if (count < typed->entries)
                put_entry(typed, out, count, entry);
    }
    bool ok = !wire->faults && count == typed->entries;
    if (wire->unreadable)
        *error = wire->error;
    else if (!ok)
        error_set(error, "%s: the tensor at byte %s needs %s, but has %s%s", typed->file->name,
                  number_grouped(typed->tensor.at).text,
                  number_counted(typed->entries, "stored number").text, number_grouped(count).text,
                  wire->faults ? " and then damage" : "");
    wire_free(wire);
    return ok;
}

static bool read_typed(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error) {
    Typed *typed = (Typed *)bytes;
    if (!typed->decoded) {
        uint8_t *fresh = mem_zeroed(bytes->size + 1, 1);
        uint8_t *none = NULL;
        bool ok = decode(typed, fresh, error);
        if (!ok || !atomic_compare_exchange_strong(&typed->decoded, &none, fresh))
            free(fresh);
        if (!ok)
            return false;
    }
    memcpy(out, typed->decoded + offset, size);
    return true;
}

/* The first read decodes all of it. */
static void expect_typed(Bytes *bytes, int64_t offset, int64_t size) {
    const Typed *typed = (const Typed *)bytes;
    (void)offset, (void)size;
    if (!typed->decoded)
        bytes_expect(typed->file, typed->tensor.at, typed->tensor.end - typed->tensor.at);
}

static void free_typed(void *typed) {
    free(((Typed *)typed)->decoded);
}

/* An entry is a part of a complex number, a six-bit element, or else a whole block. */
static int entries_per_block(const DType *dtype) {
    if (dtype->repr == REPR_C128)
        return 2;
    return dtype->block_bytes == 3 ? 4 : 1;
}

static WireType wire_type_of(uint32_t number) {
    if (number == FLOAT_DATA)
        return WIRE_FIXED32;
    return number == DOUBLE_DATA ? WIRE_FIXED64 : WIRE_VARINT;
}

Bytes *onnx_typed_bytes(Reading *reading, Span tensor, uint32_t number, const Array *array) {
    const DType *dtype = array->dtype;
    Bytes *file = reading->load->bytes;
    int parts = entries_per_block(dtype);
    Typed *typed = arena_new(reading->arena, Typed);
    typed->bytes = (Bytes){.name = file->name,
                           .size = dtype_bytes(dtype, array->count),
                           .read = read_typed,
                           .expect = expect_typed,
                           .is_remote = file->is_remote};
    /* A wire then reads ahead no further than what is hinted. */
    typed->file = bytes_part(reading->arena, file, 0, MIN(tensor.end, file->size));
    typed->tensor = tensor;
    typed->number = number;
    typed->type = wire_type_of(number);
    typed->entry_bits = dtype->block_bytes * 8 / parts;
    typed->entries = ceil_div(array->count * parts, dtype->block_elements);
    arena_defer(reading->arena, free_typed, typed);
    return &typed->bytes;
}

typedef struct {
    Bytes bytes;
    Bytes *inner;
} Padded;

static bool read_padded(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error) {
    Bytes *inner = ((Padded *)bytes)->inner;
    memset(out, 0, size);
    return offset >= inner->size ||
           bytes_read(inner, offset, out, MIN((int64_t)size, inner->size - offset), error);
}

static void expect_padded(Bytes *bytes, int64_t offset, int64_t size) {
    Bytes *inner = ((Padded *)bytes)->inner;
    bytes_expect(inner, offset, MIN(size, inner->size - offset));
}

Bytes *onnx_padded_bytes(Reading *reading, Bytes *bytes, int64_t size) {
    Padded *padded = arena_new(reading->arena, Padded);
    padded->bytes = (Bytes){.name = bytes->name,
                            .size = size,
                            .read = read_padded,
                            .expect = expect_padded,
                            .is_remote = bytes->is_remote};
    padded->inner = bytes;
    return &padded->bytes;
}
