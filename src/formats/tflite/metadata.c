/* The file's description, its signatures and its named buffers. */
#include "base/number.h"
#include "formats/tflite/reading.h"

enum { METADATA_NAME, METADATA_BUFFER };
enum { LONGEST_TEXT = 4096 };

/* What a caller needs to feed a quantized input, or to read such an output. */
static void add_quantization(Reading *reading, Meta *group, FlatTable tensor) {
    double scale;
    int64_t zero;
    if (!tflite_single_scale(reading, tensor, &scale, &zero))
        return;
    meta_add_real(reading->arena, group, "scale", scale, true);
    meta_add_int(reading->arena, group, "zero_point", zero);
}

static void add_port(Reading *reading, Meta *group, const char *key, int subgraph, int64_t index) {
    Flat *flat = reading->flat;
    FlatTable tensor = tflite_tensor(reading, subgraph, index);
    const char *name = tflite_tensor_name(reading, tensor, index);
    Meta *port = meta_add(reading->arena, group, key ? key : name, META_GROUP, NULL);
    if (key)
        meta_add(reading->arena, port, "tensor", META_TEXT, name);
    FlatList shape = tflite_tensor_sizes(flat, tensor);
    Text *type = &reading->text;
    text_clear(type);
    text_addf(type, "%s [", tflite_tensor_dtype(reading, tensor)->name);
    for (int64_t axis = 0; axis < shape.count; axis++)
        text_addf(type, "%s%lld", axis ? ", " : "", (long long)flat_int_at(flat, shape, axis, 4));
    text_add(type, "]");
    meta_add(reading->arena, port, "type", META_TEXT, type->data);
    add_quantization(reading, port, tensor);
}

static const char *const sides[] = {"inputs", "outputs"};

static void add_signature(Reading *reading, Meta *group, FlatTable signature) {
    Flat *flat = reading->flat;
    uint64_t subgraph = flat_unsigned(flat, signature, SIGNATURE_SUBGRAPH, 4);
    const char *key = flat_string(flat, signature, SIGNATURE_KEY, &reading->scratch);
    group = meta_add(reading->arena, group, key, META_GROUP, NULL);
    meta_add_int(reading->arena, group, "subgraph", (int64_t)subgraph);
    for (int side = 0; side < COUNT_OF(sides) && subgraph < (uint64_t)reading->subgraphs.count;
         side++) {
        FlatList ports = flat_list(flat, signature, SIGNATURE_INPUTS + side, FLAT_OFFSET);
        Meta *listed = meta_add(reading->arena, group, sides[side], META_GROUP, NULL);
        for (int64_t i = 0; i < ports.count && !flat->failed; i++) {
            FlatTable port = flat_table_at(flat, ports, i);
            add_port(reading, listed, flat_string(flat, port, PORT_NAME, &reading->scratch),
                     (int)subgraph, flat_int(flat, port, PORT_TENSOR, 4, 0));
        }
    }
}

/* Older files have no signature, and are called through their first subgraph. */
static void add_first_subgraph(Reading *reading, Meta *group) {
    Flat *flat = reading->flat;
    FlatTable subgraph = flat_table_at(flat, reading->subgraphs, 0);
    for (int side = 0; side < COUNT_OF(sides); side++) {
        FlatList tensors = flat_list(flat, subgraph, SUBGRAPH_INPUTS + side, 4);
        Meta *listed = meta_add(reading->arena, group, sides[side], META_GROUP, NULL);
        for (int64_t i = 0; i < tensors.count && !flat->failed; i++)
            if (flat_int_at(flat, tensors, i, 4) != NONE)
                add_port(reading, listed, NULL, 0, flat_int_at(flat, tensors, i, 4));
    }
}

/* Text may be padded with NULs. Anything else is shown by its size. */
static const char *describe_buffer(Reading *reading, Extent extent) {
    char text[LONGEST_TEXT + 1] = {0};
    int64_t size = extent.size;
    bool is_text = size <= LONGEST_TEXT && bytes_holds(extent.bytes, extent.at, size);
    if (is_text)
        flat_read(reading->flat, extent.at, text, size);
    size_t length = strlen(text);
    for (int64_t i = 0; is_text && i < size; i++)
        is_text = (size_t)i < length ? (unsigned char)text[i] >= ' ' || text[i] == '\n' : !text[i];
    return arena_string(&reading->scratch, is_text ? text : number_counted(size, "byte").text);
}

static void add_buffers(Reading *reading, Meta *group) {
    Flat *flat = reading->flat;
    FlatList entries = flat_list(flat, reading->root, MODEL_METADATA, FLAT_OFFSET);
    if (entries.count)
        group = meta_add(reading->arena, group, "metadata", META_GROUP, NULL);
    for (int64_t i = 0; i < entries.count && !flat->failed; i++) {
        FlatTable entry = flat_table_at(flat, entries, i);
        const char *name = flat_string(flat, entry, METADATA_NAME, &reading->scratch);
        Extent extent =
            tflite_buffer(reading, (int64_t)flat_unsigned(flat, entry, METADATA_BUFFER, 4));
        meta_add(reading->arena, group, name, META_TEXT, describe_buffer(reading, extent));
    }
}

void tflite_read_metadata(Reading *reading, Meta *group) {
    Flat *flat = reading->flat;
    const char *description =
        flat_string(flat, reading->root, MODEL_DESCRIPTION, &reading->scratch);
    meta_add_int(reading->arena, group, "version",
                 flat_int(flat, reading->root, MODEL_VERSION, 4, 0));
    if (*description)
        meta_add(reading->arena, group, "description", META_TEXT, description);
    meta_add_int(reading->arena, group, "subgraphs", reading->subgraphs.count);
    FlatList signatures = flat_list(flat, reading->root, MODEL_SIGNATURES, FLAT_OFFSET);
    Meta *listed = signatures.count ? meta_group(reading->arena, group, "signatures") : NULL;
    for (int64_t i = 0; i < signatures.count && !flat->failed; i++)
        add_signature(reading, listed, flat_table_at(flat, signatures, i));
    if (!listed)
        add_first_subgraph(reading, group);
    add_buffers(reading, group);
}
