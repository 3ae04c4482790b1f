/* Where values lie: inside the FlatBuffer, after it, or in another file. */
#include "formats/tflite/reading.h"

enum { BUFFER_DATA, BUFFER_OFFSET, BUFFER_SIZE };
enum { EXTERNAL_ID, EXTERNAL_GROUP, EXTERNAL_OFFSET, EXTERNAL_LENGTH, EXTERNAL_PACKING };
enum { GROUP_NAME };

/* An offset of 1 is what the converter writes until it knows better. */
enum { LEAST_OFFSET = 2 };

static int64_t read_size(Flat *flat, FlatTable table, int slot) {
    uint64_t size = flat_unsigned(flat, table, slot, 8);
    return (int64_t)MIN(size, INT64_MAX);
}

Extent tflite_buffer(Reading *reading, int64_t index) {
    Flat *flat = reading->flat;
    FlatTable table = flat_table_at(flat, reading->buffers, index);
    Extent extent = {flat->bytes, .at = read_size(flat, table, BUFFER_OFFSET),
                     .file = reading->load->file};
    if (extent.at >= LEAST_OFFSET) {
        extent.size = read_size(flat, table, BUFFER_SIZE);
        return extent;
    }
    FlatList data = flat_list(flat, table, BUFFER_DATA, 0);
    extent.at = data.at;
    extent.size = data.count;
    return extent;
}

void tflite_read_external_buffers(Reading *reading) {
    Flat *flat = reading->flat;
    FlatList groups = flat_list(flat, reading->root, MODEL_EXTERNAL_GROUPS, FLAT_OFFSET);
    FlatList buffers = flat_list(flat, reading->root, MODEL_EXTERNAL_BUFFERS, FLAT_OFFSET);
    flat_expect(flat, buffers, (int[]){FLAT_END});
    for (int64_t i = 0; i < MIN(groups.count, LIMIT_FILES); i++)
        vec_push(&reading->groups, {0});
    for (int i = 0; i < MIN(buffers.count, LIMIT_TENSORS) && !flat->failed; i++) {
        uint64_t id = flat_unsigned(flat, flat_table_at(flat, buffers, i), EXTERNAL_ID, 4);
        *tflite_entry(reading, &reading->external_buffers, 0, (int64_t)id) = i;
    }
}

/* A group's name is that of its file. In a bundle, all groups are the section of weights. */
static Extent open_group(Reading *reading, int64_t index) {
    Load *load = reading->load;
    Extent group = {reading->weights, .file = load->file};
    if (group.bytes)
        return group;
    FlatList groups = flat_list(reading->flat, reading->root, MODEL_EXTERNAL_GROUPS, FLAT_OFFSET);
    const char *name = flat_string(reading->flat, flat_table_at(reading->flat, groups, index),
                                   GROUP_NAME, &reading->scratch);
    Error error;
    Load beside = {.file = load->file};
    if (!*name || !path_stays_inside(name))
        error_set(&error, "'%.200s' is no file in the model's folder", name);
    else
        load_open_beside(
            load, path_join(reading->arena, path_folder(reading->arena, load->bytes->name), name),
            &beside, &error);
    group = (Extent){beside.bytes, .file = beside.bytes ? beside.file : load->file};
    if (!group.bytes) {
        group.absence =
            arena_printf(reading->arena, "its external data is missing: %s", error.text);
        tflite_problem(reading, "%s", group.absence);
    }
    return group;
}

static Extent external_buffer(Reading *reading, int64_t id) {
    Flat *flat = reading->flat;
    FlatList buffers = flat_list(flat, reading->root, MODEL_EXTERNAL_BUFFERS, 0);
    int index = *tflite_entry(reading, &reading->external_buffers, 0, id);
    FlatTable table = flat_table_at(flat, buffers, index);
    int64_t number = (int64_t)flat_unsigned(flat, table, EXTERNAL_GROUP, 4);
    if (index == NONE || number >= reading->groups.count) {
        tflite_damaged(reading, "it lacks the external buffer %lld, or its group", (long long)id);
        return (Extent){.absence = "", .file = NONE};
    }
    Extent *group = &reading->groups.items[number];
    if (!group->bytes && !group->absence)
        *group = open_group(reading, number);
    Extent extent = *group;
    extent.at = read_size(flat, table, EXTERNAL_OFFSET);
    extent.size = read_size(flat, table, EXTERNAL_LENGTH);
    const char *packing = flat_string(flat, table, EXTERNAL_PACKING, &reading->scratch);
    if (*packing && !text_equal(packing, "unpacked")) {
        extent.bytes = NULL;
        extent.absence = arena_printf(
            reading->arena, "its external data is packed as '%.40s', which is not read", packing);
    }
    return extent;
}

bool tflite_find_values(Reading *reading, FlatTable tensor, Extent *extent) {
    Flat *flat = reading->flat;
    int64_t id = (int64_t)flat_unsigned(flat, tensor, TENSOR_EXTERNAL_BUFFER, 4);
    if (id) {
        *extent = external_buffer(reading, id);
        return true;
    }
    int64_t index = (int64_t)flat_unsigned(flat, tensor, TENSOR_BUFFER, 4);
    if (index && index >= reading->buffers.count)
        tflite_damaged(reading, "a tensor names buffer %lld, but it has %lld", (long long)index,
                       (long long)reading->buffers.count);
    *extent = tflite_buffer(reading, index);
    return extent->size || flat_has(flat, tensor, TENSOR_SPARSITY);
}
