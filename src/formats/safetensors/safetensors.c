/* safetensors: the length of a JSON header, the header, then row-major data. */
#include "formats/safetensors/safetensors.h"

#include "base/number.h"
#include "tensor/stored.h"

enum { LENGTH_BYTES = 8 };

static const struct {
    const char *name;
    DTypeId id;
} dtypes[] = {
    {"BF16", DTYPE_BF16},
    {"F32", DTYPE_F32},
    {"F16", DTYPE_F16},
    {"F8_E4M3", DTYPE_F8E4M3},
    {"F64", DTYPE_F64},
    {"F8_E5M2", DTYPE_F8E5M2},
    {"F8_E8M0", DTYPE_F8E8M0},
    {"F8_E4M3FNUZ", DTYPE_F8E4M3FNUZ},
    {"F8_E5M2FNUZ", DTYPE_F8E5M2FNUZ},
    {"F6_E2M3", DTYPE_F6E2M3},
    {"F6_E3M2", DTYPE_F6E3M2},
    {"F4", DTYPE_F4E2M1},
    {"I64", DTYPE_I64},
    {"I32", DTYPE_I32},
    {"I16", DTYPE_I16},
    {"I8", DTYPE_I8},
    {"U64", DTYPE_U64},
    {"U32", DTYPE_U32},
    {"U16", DTYPE_U16},
    {"U8", DTYPE_U8},
    {"BOOL", DTYPE_BOOL},
    {"C64", DTYPE_C64},
};

typedef struct {
    int64_t begin, end;
    int tensor;
} Extent;

typedef struct {
    Load *load;
    int64_t data_start;
    VEC(Extent) extents;
    int cut;      /* tensors past the end of the file */
    Error *error; /* the last entry that was damaged */
    bool damaged;
    const char *frozen; /* its own list, or else that of the first shard */
} Header;

static bool recognise(const Load *load) {
    const char *json = load->head + LENGTH_BYTES;
    json += strspn(json, " \t\r\n");
    uint64_t length = load_le(load->head, LENGTH_BYTES);
    return length >= 2 && length >> 40 == 0 && (*json == '{' || json == load->head + HEAD_BYTES);
}

static const DType *find_dtype(Load *load, const char *name) {
    for (int i = 0; i < COUNT_OF(dtypes); i++)
        if (text_equal(name, dtypes[i].name))
            return &plain_dtypes[dtypes[i].id];
    return load_unknown_dtype(load, name);
}

/* How many whole numbers the list has, keeping the first `room`; NONE if it is no such list. */
static int read_numbers(const cJSON *list, int64_t *numbers, int room) {
    if (!cJSON_IsArray(list))
        return NONE;
    int count = 0;
    for (const cJSON *item = list->child; item; item = item->next, count++)
        if (!json_to_int(item, &numbers[MIN(count, room - 1)]))
            return NONE;
    return count;
}

static bool read_tensor(Header *header, const cJSON *entry, Error *error) {
    Load *load = header->load;
    const char *dtype = json_string(entry, "dtype");
    int64_t shape[LIMIT_RANK], offsets[2];
    int rank = read_numbers(json_get(entry, "shape"), shape, LIMIT_RANK);
    if (!dtype || rank == NONE)
        return fail(error, "it needs a dtype, and a shape of whole numbers");
    if (read_numbers(json_get(entry, "data_offsets"), offsets, 2) != 2 || offsets[0] < 0 ||
        offsets[1] < offsets[0])
        return fail(error, "its data_offsets are not a start and an end");
    Tensor *tensor = load_add_tensor(load, entry->string, error);
    if (!tensor || !array_set_shape(&tensor->array, &load->model->arena, shape, rank, error))
        return false;
    Array *array = &tensor->array;
    array->dtype = find_dtype(load, dtype);
    tensor->bytes = offsets[1] - offsets[0];
    if (array->dtype->block_bytes && dtype_bytes(array->dtype, array->count) != tensor->bytes) {
        array->absence = "its size in the file does not fit its shape";
        return fail(error, "its shape needs %s bytes, but its data_offsets span %s",
                    number_grouped(dtype_bytes(array->dtype, array->count)).text,
                    number_grouped(tensor->bytes).text);
    }
    Storage storage = {.bytes = load->bytes, .offset = header->data_start + offsets[0]};
    header->cut += !stored_attach(array, &load->model->arena, storage, ABSENT_CUT);
    if (tensor->bytes)
        vec_push(&header->extents, {offsets[0], offsets[1], load->model->tensors.count - 1});
    return true;
}

static int by_offset(const void *left, const void *right) {
    const Extent *a = left, *b = right;
    return a->begin != b->begin ? COMPARE(a->begin, b->begin) : COMPARE(a->tensor, b->tensor);
}

/* The library refuses overlaps, gaps and trailing bytes. We show the file and say so. */
static void check_layout(Header *header) {
    Load *load = header->load;
    const Extent *extents = header->extents.items;
    const Tensor *tensors = load->model->tensors.items;
    int64_t end = 0, used = 0;
    if (extents)
        qsort(header->extents.items, header->extents.count, sizeof *extents, by_offset);
    for (int i = 0; extents && i < header->extents.count; i++) {
        if (i && extents[i].begin < extents[i - 1].end)
            model_add_problem(load->model, "%s: the data of '%s' and '%s' overlap",
                              load->bytes->name, tensors[extents[i - 1].tensor].path,
                              tensors[extents[i].tensor].path);
        end = MAX(end, extents[i].end);
        used = capped_add(used, extents[i].end - extents[i].begin);
    }
    int64_t present = load->bytes->size - header->data_start;
    if (end > present)
        load_report_cut(load, header->data_start + end, header->cut);
    else if (used < present)
        model_add_note(load->model, "%s: no tensor claims %s of it", load->bytes->name,
                       number_counted(present - used, "byte").text);
}

/* Shards repeat the same few keys; keep each value once. */
static void read_metadata(Load *load, const cJSON *json) {
    Arena *arena = &load->model->arena;
    if (!cJSON_IsObject(json) || !json->child)
        return;
    Meta *group = meta_group(arena, load->metadata, "safetensors");
    bool may_repeat = group->count && group->count < 100;
    for (const cJSON *item = json->child; item; item = item->next)
        if (!may_repeat || !text_equal(meta_text(group, item->string), item->valuestring))
            meta_add_json(arena, group, item->string, item);
}

static void read_entry(void *context, const cJSON *entry) {
    Header *header = context;
    Load *load = header->load;
    if (text_equal(entry->string, "__metadata__")) {
        read_metadata(load, entry);
        if (json_string(entry, FROZEN_KEY))
            header->frozen = arena_string(&load->model->arena, json_string(entry, FROZEN_KEY));
    } else if (!read_tensor(header, entry, header->error)) {
        error_prefix(header->error, "%s: tensor '%s'", load->bytes->name, entry->string);
        model_add_problem(load->model, "%s", header->error->text);
        header->damaged = true;
    }
}

static bool read_header(Load *load, int64_t length, Error *error) {
    Header header = {.load = load, .data_start = LENGTH_BYTES + length, .error = error};
    header.frozen = meta_text(meta_find(load->metadata, "safetensors"), FROZEN_KEY);
    int before = load->model->tensors.count;
    const cJSON *parsed = load->parsed.length == length ? load->parsed.json : NULL;
    for (const cJSON *entry = parsed ? parsed->child : NULL; entry; entry = entry->next)
        read_entry(&header, entry);
    bool whole =
        parsed || json_read_members(load->bytes, LENGTH_BYTES, length, read_entry, &header, error);
    if (whole) {
        check_layout(&header);
        load_mark_frozen(load, header.frozen, before);
    }
    vec_free(&header.extents);
    return whole && (!header.damaged || load->model->tensors.count > before);
}

static bool load_file(Load *load, Error *error) {
    int64_t length = (int64_t)load_le(load->head, LENGTH_BYTES);
    if (length > LIMIT_HEADER_BYTES)
        return fail(error, "its header of %s bytes is over the limit of %s",
                    number_grouped(length).text, number_grouped(LIMIT_HEADER_BYTES).text);
    if (!bytes_holds(load->bytes, LENGTH_BYTES, length))
        return fail(error, "cut short at %s bytes, inside its header of %s",
                    number_grouped(load->bytes->size).text, number_grouped(length).text);
    load->model->unordered = true; /* writers sort by dtype and name */
    return read_header(load, length, error);
}

const Format format_safetensors = {"safetensors", recognise, load_file};
