#include "formats/orbax/zarr.h"

#include "base/number.h"
#include "formats/orbax/names.h"

/* How the keys of an array's chunks are spelled. */
typedef struct {
    Shelf *shelf;
    const char *start; /* such as "dense.kernel/" or "dense.kernel/c" */
    int rank;
    char separator;
    bool starts_with_word;
} ChunkKeys;

static bool locate(void *context, const int64_t *cell, bool may_read, ChunkPlace *place,
                   Error *error) {
    const ChunkKeys *keys = context;
    Text key = {0};
    text_add(&key, keys->start);
    if (!keys->rank && !keys->starts_with_word)
        text_add(&key, "0");
    for (int axis = 0; axis < keys->rank; axis++) {
        if (axis || keys->starts_with_word)
            text_append(&key, &keys->separator, 1);
        text_add_int(&key, cell[axis]);
    }
    bool ok = shelf_find(keys->shelf, key.data, may_read, place, error);
    text_free(&key);
    return ok;
}

static const char *key_inside(Arena *arena, const ZarrArray *zarr, const char *name) {
    size_t length = strlen(zarr->key);
    char *key = arena_alloc(arena, length + strlen(name) + 2, 1);
    memcpy(key, zarr->key, length);
    char *end = key + length;
    if (length)
        *end++ = '/';
    memcpy(end, name, strlen(name) + 1);
    return key;
}

static const char *header_key(Arena *arena, const ZarrArray *zarr, int version) {
    return key_inside(arena, zarr, version == 3 ? ZARR3_HEADER : ZARR2_HEADER);
}

void zarr_expect(const Shelf *shelf, const Load *load, const ZarrArray *zarr) {
    Arena scratch = {0};
    shelf_expect(shelf, load, header_key(&scratch, zarr, zarr->version));
    arena_free(&scratch);
}

static const cJSON *read_header(const Shelf *shelf, const Load *load, ZarrArray *zarr,
                                Arena *scratch, Error *error) {
    const cJSON *json =
        shelf_read_json(shelf, load, header_key(scratch, zarr, zarr->version), scratch, error);
    if (json || error->kind != ERROR_MISSING)
        return json;
    int other = zarr->version == 3 ? 2 : 3;
    Error second;
    json = shelf_read_json(shelf, load, header_key(scratch, zarr, other), scratch, &second);
    if (json)
        zarr->version = other;
    else if (second.kind != ERROR_MISSING)
        *error = second;
    return json;
}

static int64_t count_chunks(const ZarrHeader *header) {
    int64_t count = header->array.count ? 1 : 0;
    for (int axis = 0; count && axis < header->array.rank; axis++)
        count *= ceil_div(header->shape[axis], header->outer[axis]);
    return count;
}

static bool attach(Shelf *shelf, Load *load, ZarrArray *zarr, ZarrHeader *header, Arena *scratch,
                   Error *error) {
    Arena *arena = &load->model->arena;
    Array *array = &zarr->traits.array;
    Holding holding;
    if (!shelf_prepare(shelf, load, zarr->key, header_key(scratch, zarr, zarr->version), &holding,
                       error))
        return false;
    zarr->file = holding.file;
    zarr->chunks = count_chunks(header);
    array->absence = holding.absence;
    if (array->absence)
        return true;
    ChunkGrid *grid = &header->grid;
    if (zarr->has_all_chunks)
        grid->fill = NULL;
    int64_t lacking = holding.count == NONE ? 0 : MAX(zarr->chunks - holding.count, 0);
    if (lacking && !grid->fill)
        return fail_damaged(error, "it lacks %s of its %s", number_grouped(lacking).text,
                            number_counted(zarr->chunks, "chunk").text);
    zarr->filled = lacking;
    ChunkKeys *keys = arena_new(arena, ChunkKeys);
    *keys = (ChunkKeys){shelf, key_inside(arena, zarr, header->key_start), array->rank,
                        header->separator, *header->key_start};
    grid->locate = locate;
    grid->context = keys;
    grid->is_remote = shelf->is_remote;
    grid->stored_size = holding.stored_size;
    grid->name = shelf->folder;
    for (int axis = 0; !array->count && axis < array->rank; axis++)
        header->outer[axis] = header->inner[axis] = 1; /* which an empty array's need not be */
    return grid_attach(array, arena, shelf->shared->cache, grid, error);
}

static bool open_with(Shelf *shelf, Load *load, ZarrArray *zarr, const cJSON *json, Arena *scratch,
                      Error *error) {
    Model *model = load->model;
    ZarrHeader header = {0};
    bool is_sound = zarr_parse(load, json, &header, error);
    Array *array = &zarr->traits.array;
    *array = header.array;
    if (array->rank == NONE)
        return false;
    array->shape = arena_copy(&model->arena, header.shape, array->rank, sizeof *header.shape);
    zarr->traits.bytes = dtype_bytes(array->dtype, array->count);
    if (!is_sound || !array->dtype->decode)
        return is_sound;
    if (!header.unread)
        return attach(shelf, load, zarr, &header, scratch, error);
    array->absence =
        arena_printf(&model->arena, "it is stored with %.40s, which is not read", header.unread);
    return true;
}

bool zarr_open(Shelf *shelf, Load *load, ZarrArray *zarr, Arena *scratch, Error *error) {
    zarr->traits = (Traits){.array.rank = NONE};
    zarr->file = NONE;
    ArenaLevel level = arena_level(scratch);
    const cJSON *json = read_header(shelf, load, zarr, scratch, error);
    bool ok = json && open_with(shelf, load, zarr, json, scratch, error);
    arena_rewind(scratch, level);
    return ok;
}
