/* GGUF's table of tensors. It gives where each one's data starts; its type gives how much it is. */
#include "base/number.h"
#include "formats/gguf/reading.h"
#include "tensor/stored.h"

#define COMFY_SHAPE "comfy.gguf.orig_shape."

enum { DEFAULT_ALIGNMENT = 32 };

/* The gaps are retired types. Forks of ggml reuse their numbers, so they stay unnamed. */
static const char *const type_names[] = {
    [0] = "f32",     [1] = "f16",      [2] = "q4_0",   [3] = "q4_1",    [6] = "q5_0",
    [7] = "q5_1",    [8] = "q8_0",     [9] = "q8_1",   [10] = "q2_k",   [11] = "q3_k",
    [12] = "q4_k",   [13] = "q5_k",    [14] = "q6_k",  [15] = "q8_k",   [16] = "iq2_xxs",
    [17] = "iq2_xs", [18] = "iq3_xxs", [19] = "iq1_s", [20] = "iq4_nl", [21] = "iq3_s",
    [22] = "iq2_s",  [23] = "iq4_xs",  [24] = "i8",    [25] = "i16",    [26] = "i32",
    [27] = "i64",    [28] = "f64",     [29] = "iq1_m", [30] = "bf16",   [34] = "tq1_0",
    [35] = "tq2_0",  [39] = "mxfp4",   [40] = "nvfp4", [41] = "q1_0",   [42] = "q2_0",
};

typedef struct {
    int64_t offset; /* from the start of the data */
    int tensor;
} Place;

typedef struct {
    Load *load;
    GgufParser *parser;
    VEC(Place) places;
    int64_t alignment, data_start, needed;
    int cut, misaligned, unknown; /* tensors */
} Table;

static const DType *find_dtype(Table *table, uint64_t id) {
    if (id < (uint64_t)COUNT_OF(type_names) && type_names[id])
        return dtype_named(type_names[id]);
    table->unknown++;
    return load_numbered_dtype(table->load, (int64_t)id);
}

/* The file has the fastest axis first. */
static bool read_shape(GgufParser *parser, int64_t *shape, uint64_t *rank, Error *error) {
    if (!gguf_read_number(parser, 4, rank, error))
        return false;
    if (*rank > LIMIT_RANK)
        return fail(error, "%llu axes are over the limit of %d", (unsigned long long)*rank,
                    LIMIT_RANK);
    for (uint64_t axis = *rank; axis > 0; axis--) {
        uint64_t size;
        if (!gguf_read_number(parser, 8, &size, error))
            return false;
        shape[axis - 1] = (int64_t)MIN(size, (uint64_t)INT64_MAX);
    }
    return true;
}

static bool set_shape(Tensor *tensor, Arena *arena, const int64_t *shape, int rank, Error *error) {
    Array *array = &tensor_edit(tensor)->array;
    if (!array_set_shape(array, arena, shape, rank, error))
        return false;
    int64_t row = rank ? shape[rank - 1] : 1;
    tensor_edit(tensor)->bytes = dtype_bytes(array->dtype, array->count);
    return row % array->dtype->block_elements == 0 ||
           fail(error, "its rows of %s are not whole %s blocks of %d",
                number_counted(row, "element").text, array->dtype->name,
                array->dtype->block_elements);
}

static bool read_entry(Table *table, Error *error) {
    GgufParser *parser = table->parser;
    Model *model = table->load->model;
    int64_t shape[LIMIT_RANK];
    uint64_t rank, type, offset;
    if (!gguf_read_name(parser, error))
        return false;
    const char *name = text_string(&parser->text);
    if (!read_shape(parser, shape, &rank, error) || !gguf_read_number(parser, 4, &type, error) ||
        !gguf_read_number(parser, 8, &offset, error))
        return fail_in(error, "tensor '%.200s'", name);
    Tensor *tensor = load_add_tensor(table->load, name, error);
    if (!tensor)
        return false;
    tensor_edit(tensor)->array.dtype = find_dtype(table, type);
    if (!set_shape(tensor, &model->arena, shape, (int)rank, error)) {
        tensor_edit(tensor)->array.absence = "its shape is not valid";
        model_add_problem(model, "%s: tensor '%s': %s", table->load->bytes->name, name,
                          error->text);
    }
    vec_push(&table->places,
             {(int64_t)MIN(offset, (uint64_t)INT64_MAX), model_tensor_count(model) - 1});
    return true;
}

/* `room` is the distance to the next tensor's data, or NONE for the last. */
static void attach(Table *table, Place place, int64_t room) {
    Load *load = table->load;
    Tensor *tensor = model_edit_tensor(load->model, place.tensor);
    Array *array = &tensor_edit(tensor)->array;
    int64_t start = capped_add(table->data_start, place.offset);
    if (array->absence)
        return;
    if (!array->dtype->block_bytes && array->count) /* with its padding, which cannot be told */
        tensor_edit(tensor)->bytes = room != NONE ? room : MAX(load->bytes->size - start, 0);
    if (room != NONE && tensor_bytes(tensor) > room) {
        /* Most likely a fork's type under a known number: decoding it would give nonsense. */
        array->absence = "its size in the file does not fit its dtype and shape";
        model_add_problem(load->model, "%s: tensor '%s': as %s it needs %s bytes, but has %s",
                          load->bytes->name, tensor_path(tensor), array->dtype->name,
                          number_grouped(tensor_bytes(tensor)).text, number_grouped(room).text);
        return;
    }
    Storage storage = {load->bytes, start, .big_endian = table->parser->big_endian};
    if (!stored_attach(array, &load->model->arena, storage, ABSENT_CUT))
        table->cut++;
    if (place.offset % table->alignment)
        table->misaligned++;
    if (array->count)
        table->needed = MAX(table->needed, capped_add(start, tensor_bytes(tensor)));
}

static int by_offset(const void *left, const void *right) {
    const Place *a = left;
    const Place *b = right;
    return a->offset != b->offset ? COMPARE(a->offset, b->offset) : COMPARE(a->tensor, b->tensor);
}

static void attach_all(Table *table) {
    Load *load = table->load;
    Place *places = table->places.items;
    qsort(places, table->places.count, sizeof *places, by_offset);
    const Place *next = NULL; /* of the tensors that have data */
    int64_t room = NONE;
    for (int i = table->places.count - 1; i >= 0; i--) {
        const Tensor *tensor = model_tensor(load->model, places[i].tensor);
        if (next && next->offset != places[i].offset)
            room = next->offset - places[i].offset;
        else if (next && tensor_form(tensor)->count)
            model_add_problem(load->model, "%s: the data of '%s' and '%s' overlap",
                              load->bytes->name, tensor_path(tensor),
                              tensor_path(model_tensor(load->model, next->tensor)));
        attach(table, places[i], room);
        if (tensor_form(tensor)->count)
            next = &places[i];
    }
}

static bool find_data(Table *table, const Meta *keys, Error *error) {
    Load *load = table->load;
    table->alignment = meta_find(keys, "general.alignment") ? meta_int(keys, "general.alignment", 0)
                                                            : DEFAULT_ALIGNMENT;
    if (table->alignment < 1 || table->alignment > UINT32_MAX)
        return fail(error, "general.alignment is not a positive 32-bit number");
    table->data_start = ceil_div(table->parser->cursor.at, table->alignment) * table->alignment;
    attach_all(table);
    if (table->needed > load->bytes->size)
        load_report_cut(load->model, load->bytes, table->needed, table->cut);
    if (table->misaligned)
        model_add_mismatch(load->model, "%s: its alignment of %s is not kept by %s",
                           load->bytes->name, number_counted(table->alignment, "byte").text,
                           number_counted(table->misaligned, "tensor").text);
    if (table->unknown)
        model_add_note(load->model, "%s: a dtype that is not known leaves %s without values",
                       load->bytes->name, number_counted(table->unknown, "tensor").text);
    return true;
}

/* False, with nothing changed, unless the sizes are a shape of the same count. */
static bool reshape(Array *array, const Meta *sizes, Arena *arena) {
    int64_t shape[LIMIT_RANK];
    int rank = 0;
    for (const Meta *size = sizes->first; size; size = size->next)
        if (!text_to_int(size->text, &shape[rank++]))
            return false;
    Array shaped = *array;
    Error ignored;
    if (array->rank == NONE || !array_set_shape(&shaped, arena, shape, rank, &ignored) ||
        shaped.count != array->count)
        return false;
    *array = shaped;
    return true;
}

/* ComfyUI reshapes a tensor so that its rows are whole blocks, and records the true shape. */
static void restore_shape(Load *load, const Meta *key) {
    if (key->kind != META_LIST || key->count > LIMIT_RANK || text_equal(key->text, "list"))
        return;
    Model *model = load->model;
    Arena scratch = {0};
    Error ignored;
    const char *name = key->key + strlen(COMFY_SHAPE);
    int index = model_find_tensor(model, arena_printf(&scratch, "%s%s", load->part->prefix, name));
    const Meta *sizes = index == NONE ? NULL : meta_read(key, LIMIT_RANK, &scratch, &ignored);
    if (sizes &&
        !reshape(&tensor_edit(model_edit_tensor(model, index))->array, sizes, &model->arena))
        model_add_mismatch(model, "%s: %s does not fit the tensor", load->bytes->name, key->key);
    arena_free(&scratch);
}

bool gguf_read_tensors(Load *load, GgufParser *parser, uint64_t count, const Meta *keys,
                       Error *error) {
    Table table = {.load = load, .parser = parser};
    bool ok = true;
    for (uint64_t i = 0; ok && i < count; i++)
        ok = read_entry(&table, error) && progress_step(load->progress, 0, error);
    ok = ok && (!table.places.items || find_data(&table, keys, error));
    for (int i = 0; !ok && i < table.places.count; i++)
        tensor_edit(model_edit_tensor(load->model, table.places.items[i].tensor))->array.absence =
            "its file's header is damaged or cut short";
    vec_free(&table.places);
    for (const Meta *key = keys->first; key; key = key->next)
        if (text_starts(key->key, COMFY_SHAPE))
            restore_shape(load, key);
    return ok;
}
