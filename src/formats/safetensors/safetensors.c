/* safetensors: the length of a JSON header, the header, then row-major data. */
#include "formats/safetensors/safetensors.h"

#include "base/number.h"
#include "io/json_scan.h"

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

/* What the header says of one tensor. */
typedef struct {
    Text name, dtype;
    bool has_dtype;
    int64_t rank, offset_count; /* NONE where there is no list of whole numbers */
    int64_t shape[LIMIT_RANK], offsets[2];
} Entry;

typedef struct {
    Load *load;
    JsonScan scan;
    Entry entry;
    Text key;
    int64_t data_start;
    VEC(Extent) extents;
    int cut; /* tensors past the end of the file */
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

const char *safetensors_type_name(const DType *dtype) {
    for (int i = 0; i < COUNT_OF(dtypes); i++)
        if (dtype == &plain_dtypes[dtypes[i].id])
            return dtypes[i].name;
    return NULL;
}

/* Takes members for as long as they are as the library writes them, and returns how many. */
static int scan_usual_members(JsonScan *scan, Entry *entry) {
    if (!json_scan_literal(scan, "\"dtype\":"))
        return 0;
    entry->has_dtype = json_scan_string(scan, &entry->dtype);
    if (!json_scan_literal(scan, ",\"shape\":"))
        return 1;
    entry->rank = json_scan_ints(scan, entry->shape, LIMIT_RANK);
    if (!json_scan_literal(scan, ",\"data_offsets\":"))
        return 2;
    entry->offset_count = json_scan_ints(scan, entry->offsets, 2);
    return 3;
}

static void scan_entry(Header *header) {
    JsonScan *scan = &header->scan;
    Entry *entry = &header->entry;
    entry->has_dtype = false;
    entry->rank = entry->offset_count = NONE;
    if (!json_scan_object(scan)) {
        json_scan_skip(scan);
        return;
    }
    for (int64_t i = scan_usual_members(scan, entry); json_scan_member(scan, i, &header->key);
         i++) {
        if (text_is(&header->key, "dtype"))
            entry->has_dtype = json_scan_string(scan, &entry->dtype);
        else if (text_is(&header->key, "shape"))
            entry->rank = json_scan_ints(scan, entry->shape, LIMIT_RANK);
        else if (text_is(&header->key, "data_offsets"))
            entry->offset_count = json_scan_ints(scan, entry->offsets, 2);
        else
            json_scan_skip(scan);
    }
}

static bool add_tensor(Header *header, Error *error) {
    Load *load = header->load;
    const Entry *entry = &header->entry;
    if (!entry->has_dtype || entry->rank == NONE)
        return fail_damaged(error, "it needs a dtype, and a shape of whole numbers");
    int64_t begin = entry->offsets[0];
    int64_t end = entry->offsets[1];
    if (entry->offset_count != 2 || begin < 0 || end < begin)
        return fail_damaged(error, "its data_offsets are not a start and an end");
    Traits traits = {.bytes = end - begin};
    Array *array = &traits.array;
    Tensor *tensor = load_add_tensor(load, entry->name.data, error);
    if (!tensor || !array_borrow_shape(array, entry->shape, entry->rank, error))
        return false;
    array->dtype = find_dtype(load, entry->dtype.data);
    int64_t needed = dtype_bytes(array->dtype, array->count);
    if (array->dtype->block_bytes && needed != traits.bytes) {
        array->absence = "its size in the file does not fit its shape";
        tensor_describe(tensor, &traits);
        return fail_damaged(error, "its shape needs %s bytes, but its data_offsets span %s",
                            number_grouped(needed).text, number_grouped(traits.bytes).text);
    }
    if (!array->count || bytes_holds(load->bytes, header->data_start + begin, needed)) {
        tensor_describe_stored(tensor, &traits, header->data_start + begin);
    } else {
        array->absence = ABSENT_CUT;
        tensor_describe(tensor, &traits);
        header->cut++;
    }
    if (traits.bytes)
        vec_push(&header->extents, {begin, end, model_tensor_count(load->model) - 1});
    return true;
}

static int by_offset(const void *left, const void *right) {
    const Extent *a = left, *b = right;
    return a->begin != b->begin ? COMPARE(a->begin, b->begin) : COMPARE(a->tensor, b->tensor);
}

/* Writers list tensors in the order of their data. */
static void sort_extents(Header *header) {
    Extent *extents = header->extents.items;
    for (int i = 1; i < header->extents.count; i++)
        if (by_offset(&extents[i - 1], &extents[i]) > 0) {
            qsort(extents, header->extents.count, sizeof *extents, by_offset);
            return;
        }
}

/* The library refuses overlaps, gaps and trailing bytes. We show the file and say so. */
static void check_layout(Header *header) {
    Load *load = header->load;
    const Extent *extents = header->extents.items;
    int64_t end = 0;
    int64_t used = 0;
    sort_extents(header);
    for (int i = 0; extents && i < header->extents.count; i++) {
        if (i && extents[i].begin < extents[i - 1].end)
            model_add_problem(load->model, "%s: the data of '%s' and '%s' overlap",
                              load->bytes->name,
                              tensor_path(model_tensor(load->model, extents[i - 1].tensor)),
                              tensor_path(model_tensor(load->model, extents[i].tensor)));
        end = MAX(end, extents[i].end);
        used = capped_add(used, extents[i].end - extents[i].begin);
    }
    int64_t present = load->bytes->size - header->data_start;
    if (end > present)
        load_report_cut(load->model, load->bytes, header->data_start + end, header->cut);
    else if (used < present)
        model_add_note(load->model, "%s: no tensor claims %s of it", load->bytes->name,
                       number_counted(present - used, "byte").text);
}

/* Shards repeat the same few keys; keep each value once. */
static void read_metadata(Load *load, const cJSON *json) {
    Arena *arena = &load->model->arena;
    if (!cJSON_IsObject(json) || !json->child)
        return;
    Meta *group = meta_group(arena, load->part->metadata, "safetensors");
    bool may_repeat = group->count && group->count < 100;
    for (const cJSON *item = json->child; item; item = item->next)
        if (!may_repeat || !text_equal(meta_text(group, item->string), item->valuestring))
            meta_add_json(arena, group, item->string, item);
}

static void scan_metadata(Header *header) {
    Arena scratch = {0};
    const cJSON *json = json_scan_tree(&header->scan, &scratch);
    read_metadata(header->load, json);
    if (json_string(json, FROZEN_KEY))
        header->frozen = arena_string(&header->load->model->arena, json_string(json, FROZEN_KEY));
    arena_free(&scratch);
}

/* `error` is left with the last entry that was damaged. */
static void scan_entries(Header *header, Error *error) {
    Load *load = header->load;
    Text *name = &header->entry.name;
    for (int64_t i = 0; json_scan_member(&header->scan, i, name); i++) {
        if (text_is(name, "__metadata__")) {
            scan_metadata(header);
            continue;
        }
        scan_entry(header);
        if (header->scan.failed || add_tensor(header, error))
            continue;
        error_prefix(error, "%s: tensor '%s'", load->bytes->name, name->data);
        model_add_problem(load->model, "%s", error->text);
        header->damaged = true;
    }
}

static bool read_header(Load *load, int64_t length, Error *error) {
    Header header = {.load = load, .data_start = LENGTH_BYTES + length};
    header.frozen = meta_text(meta_find(load->part->metadata, "safetensors"), FROZEN_KEY);
    int before = model_tensor_count(load->model);
    json_scan_start(&header.scan, load->bytes, LENGTH_BYTES, length);
    if (json_scan_object(&header.scan))
        scan_entries(&header, error);
    else
        json_scan_refuse(&header.scan);
    bool whole = json_scan_end(&header.scan, error);
    if (whole) {
        check_layout(&header);
        load_mark_frozen(load, header.frozen, before);
    }
    vec_free(&header.extents);
    text_free(&header.entry.name);
    text_free(&header.entry.dtype);
    text_free(&header.key);
    return whole && (!header.damaged || model_tensor_count(load->model) > before);
}

static bool load_file(Load *load, Error *error) {
    int64_t length = (int64_t)load_le(load->head, LENGTH_BYTES);
    if (length > LIMIT_HEADER_BYTES)
        return fail(error, "its header of %s bytes is over the limit of %s",
                    number_grouped(length).text, number_grouped(LIMIT_HEADER_BYTES).text);
    if (!bytes_holds(load->bytes, LENGTH_BYTES, length))
        return fail_damaged(error, "cut short at %s bytes, inside its header of %s",
                            number_grouped(load->bytes->size).text, number_grouped(length).text);
    load->model->unordered = true; /* writers sort by dtype and name */
    return read_header(load, length, error);
}

const Format format_safetensors = {"safetensors", recognise, load_file};
