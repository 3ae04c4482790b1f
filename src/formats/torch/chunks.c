#include "formats/torch/chunks.h"

#include "formats/torch/archive.h"
#include "tensor/chunks/chunked.h"
#include "tensor/stored.h"

enum {
    ARCHIVE_MARGIN = 8 << 10, /* torch.save puts far less around the values of one tensor */
    ARCHIVE_TAIL = 65 << 10,  /* a zip's directory is looked for in this much, before all else */
};

typedef struct {
    Reader reader;
    ChunkTable *table;
    int *chunks;
    int count;
    /* Set by the first read, which sorts the chunks by their corners on one axis. */
    bool sorted;
    int axis;
    int64_t longest; /* of the chunks, on that axis */
} Joined;

static void close_table(void *data) {
    ChunkTable *table = data;
    uv_mutex_destroy(&table->lock);
    vec_free(&table->chunks);
    vec_free(&table->points);
    vec_free(&table->files);
    vec_free(&table->views);
    arena_free(&table->arena);
}

ChunkTable *chunk_table_new(Arena *arena) {
    ChunkTable *table = arena_new(arena, ChunkTable);
    uv_mutex_init(&table->lock);
    arena_defer(arena, close_table, table);
    return table;
}

static const int64_t *corner_of(const ChunkTable *table, int chunk) {
    return table->points.items[table->chunks.items[chunk].corner]->axes;
}

static const int64_t *shape_of(const ChunkTable *table, int chunk) {
    return table->points.items[table->chunks.items[chunk].shape]->axes;
}

bool chunk_fits(const ChunkTable *table, const Chunk *chunk, const Array *whole,
                const Array *found) {
    Array expected = {.shape = table->points.items[chunk->shape]->axes, .rank = whole->rank};
    return found->dtype == whole->dtype && array_same_shape(found, &expected);
}

/* What a chunk's archive says of its values. */
typedef struct {
    View view;
    int64_t offset, size; /* of their storage, in the archive */
    bool big_endian;
    bool is_plain; /* row-major, little-endian and with the signs that they are stored with */
} Contents;

static bool attach_contents(const Contents *contents, Bytes *file, const Chunk *chunk, Array *array,
                            Arena *arena, Error *error) {
    Bytes *storage = bytes_part(arena, file, chunk->offset + contents->offset, contents->size);
    if (!torch_view_attach(&contents->view, array, arena, storage, contents->big_endian, error))
        return false;
    torch_apply_signs(&contents->view, array, arena);
    return true;
}

static bool read_contents(Archive *archive, Contents *contents, Error *error) {
    if (!archive_open(archive, "data", error) ||
        !torch_view_of(archive->pickle.root, &contents->view, error))
        return false;
    if (!archive->zip)
        return fail(error, "a chunk is not a zip archive");
    Bytes *member = archive_storage(archive, contents->view.storage.key, error);
    if (!member)
        return false;
    contents->size = member->size;
    contents->big_endian = archive->big_endian;
    return zip_member_locate(member, archive->bytes, &contents->offset, error);
}

static bool check_contents(const ChunkTable *table, const Chunk *chunk, const Array *whole,
                           Contents *contents, Arena *scratch, Error *error) {
    Array array = {0};
    if (!attach_contents(contents, table->files.items[chunk->file].bytes, chunk, &array, scratch,
                         error))
        return false;
    if (!chunk_fits(table, chunk, whole, &array))
        return fail_damaged(error, "a chunk has another dtype or shape than .metadata gives it");
    contents->is_plain = stored_is_row_major(&array) && !contents->big_endian;
    return true;
}

/* Keeps only where the values lie: a reader for each of a million chunks would be too much. The
 * caller holds the lock. */
static bool keep_contents(ChunkTable *table, Chunk *chunk, const DType *dtype,
                          const Contents *contents, Error *error) {
    if (contents->is_plain) {
        int64_t skipped = dtype_bytes(dtype, contents->view.first + contents->view.storage.first);
        chunk->offset += contents->offset + skipped;
        chunk->length = contents->size - skipped;
        chunk->state = CHUNK_LOCATED;
        return true;
    }
    Array array = {0};
    Bytes *file = table->files.items[chunk->file].bytes;
    if (!attach_contents(contents, file, chunk, &array, &table->arena, error))
        return false;
    chunk->link = table->views.count;
    chunk->state = CHUNK_VIEWED;
    vec_push(&table->views, array);
    return true;
}

/* `chunk` is a copy of the one at `index`. Another thread may be opening that too. */
static bool open_chunk(ChunkTable *table, int index, const Chunk *chunk, const Array *whole,
                       Error *error) {
    Bytes *file = table->files.items[chunk->file].bytes;
    Arena scratch = {0};
    Archive archive = {.arena = &scratch,
                       .bytes = bytes_part(&scratch, file, chunk->offset, chunk->length)};
    Contents contents = {0};
    bool ok = read_contents(&archive, &contents, error) &&
              check_contents(table, chunk, whole, &contents, &scratch, error);
    uv_mutex_lock(&table->lock);
    Chunk *shared = &table->chunks.items[index];
    if (ok && shared->state == CHUNK_ARCHIVED)
        ok = keep_contents(table, shared, whole->dtype, &contents, error);
    uv_mutex_unlock(&table->lock);
    archive_close(&archive);
    arena_free(&scratch);
    return ok || fail_in(error, "%s", file->name);
}

/* The values of a chunk that has been opened. */
typedef struct {
    Array array; /* without a reader where they are plain, in `storage` */
    Storage storage;
} Values;

/* Returns a copy of the chunk as it is now. */
static Chunk find_values(ChunkTable *table, int index, const Array *whole, Values *values) {
    *values = (Values){{whole->dtype, shape_of(table, index), .rank = whole->rank}, {0}};
    uv_mutex_lock(&table->lock);
    Chunk chunk = table->chunks.items[index];
    if (chunk.state == CHUNK_VIEWED)
        values->array = table->views.items[chunk.link];
    uv_mutex_unlock(&table->lock);
    const ChunkFile *file = &table->files.items[chunk.file];
    if (chunk.state == CHUNK_SAFETENSOR)
        values->array = *tensor_array(model_tensor(file->safetensors, chunk.link));
    if (chunk.state == CHUNK_LOCATED)
        values->storage = (Storage){.bytes = file->bytes, .offset = chunk.offset};
    return chunk;
}

static int compare_corners(int a, int b, void *context) {
    const Joined *joined = context;
    return COMPARE(corner_of(joined->table, a)[joined->axis],
                   corner_of(joined->table, b)[joined->axis]);
}

/* Sorts along the axis that is cut most finely, where a window meets the fewest chunks. */
static void sort_chunks(Joined *joined, const Array *array) {
    int64_t most_cuts = 0;
    for (int axis = 0; axis < array->rank; axis++) {
        int64_t longest = 1;
        for (int i = 0; i < joined->count; i++)
            longest = MAX(longest, shape_of(joined->table, joined->chunks[i])[axis]);
        int64_t cuts = ceil_div(array->shape[axis], longest);
        if (cuts > most_cuts) {
            most_cuts = cuts;
            joined->axis = axis;
            joined->longest = longest;
        }
    }
    sort_indices(joined->chunks, joined->count, compare_corners, joined);
    joined->sorted = true;
}

/* How many of the sorted chunks start before `position`. */
static int count_before(const Joined *joined, int64_t position) {
    int low = 0;
    int high = joined->count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (corner_of(joined->table, joined->chunks[middle])[joined->axis] < position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void search(const Array *array, const Window *window, BoxVisitor *visit, void *context) {
    Joined *joined = (Joined *)array->reader;
    ChunkTable *table = joined->table;
    int first = 0;
    int end = joined->count;
    if (array->rank) {
        uv_mutex_lock(&table->lock);
        if (!joined->sorted)
            sort_chunks(joined, array);
        uv_mutex_unlock(&table->lock);
        Range range = window->axes[joined->axis];
        int64_t last = range.start + (range.count - 1) * range.step;
        first = count_before(joined, MIN(range.start, last) - joined->longest + 1);
        end = count_before(joined, MAX(range.start, last) + 1);
    }
    for (int i = first; i < end; i++) {
        int chunk = joined->chunks[i];
        if (!visit(context, &(Box){chunk, corner_of(table, chunk), shape_of(table, chunk)}))
            return;
    }
}

static bool read_box(const Array *array, const Box *box, const Window *window, void *out,
                     Error *error) {
    ChunkTable *table = ((const Joined *)array->reader)->table;
    int index = (int)box->index;
    Values values;
    Chunk chunk = find_values(table, index, array, &values);
    if (chunk.state == CHUNK_ARCHIVED) {
        if (!open_chunk(table, index, &chunk, array, error))
            return false;
        find_values(table, index, array, &values);
    }
    if (values.storage.bytes)
        return stored_read_window(&values.array, &values.storage, window, false, out, error);
    return array_read_window(&values.array, window, out, error);
}

static void tell_gap(const Array *array, Error *error) {
    const Joined *joined = (const Joined *)array->reader;
    Chunk chunk = find_values(joined->table, joined->chunks[0], array, &(Values){0});
    error_set_as(error, ERROR_DAMAGED, "%s: the chunks of a tensor leave a gap",
                 joined->table->files.items[chunk.file].bytes->name);
}

/* Where the values of a chunk that has not been opened lie is known only roughly: after the
 * archive's pickle, and before its directory. They may be in any order, but hardly ever are. */
static void add_archive_needs(const ChunkTable *table, const Chunk *chunk, const Array *whole,
                              const Window *window, Needs *needs) {
    const int64_t *shape = table->points.items[chunk->shape]->axes;
    Bytes *file = table->files.items[chunk->file].bytes;
    int64_t count = 1;
    int64_t first = 0;
    int64_t last = 0;
    for (int axis = 0; axis < whole->rank; axis++) {
        Range range = window->axes[axis];
        int64_t end = range.start + (range.count - 1) * range.step;
        first = first * shape[axis] + MIN(range.start, end);
        last = last * shape[axis] + MAX(range.start, end);
        count *= shape[axis];
    }
    int64_t margin = CLAMP(chunk->length - dtype_bytes(whole->dtype, count), 0, ARCHIVE_MARGIN);
    int64_t start = MIN(dtype_bytes(whole->dtype, first), chunk->length);
    int64_t end = MIN(dtype_bytes(whole->dtype, last + 1) + margin, chunk->length);
    int64_t tail = MIN(chunk->length, ARCHIVE_TAIL);
    needs_add(needs, file, chunk->offset + chunk->length - tail, tail);
    needs_add(needs, file, chunk->offset, margin);
    needs_add(needs, file, chunk->offset + start, end - start);
}

static void add_box_needs(const Array *array, const Box *box, const Window *window, Needs *needs) {
    ChunkTable *table = ((const Joined *)array->reader)->table;
    Values values;
    Chunk chunk = find_values(table, (int)box->index, array, &values);
    if (chunk.state == CHUNK_ARCHIVED)
        add_archive_needs(table, &chunk, array, window, needs);
    else if (values.storage.bytes)
        stored_add_needs(&values.array, &values.storage, window, needs);
    else
        array_add_needs(&values.array, window, needs);
}

static const BoxOps boxes = {search, read_box, add_box_needs, tell_gap};

static bool read_joined(const Array *array, const Window *window, void *out, Error *error) {
    return chunked_read(&boxes, array, window, repr_size(array->dtype->repr), out, error);
}

static void add_needs(const Array *array, const Window *window, Needs *needs) {
    chunked_add_needs(&boxes, array, window, needs);
}

void chunks_attach(Array *array, Arena *arena, ChunkTable *table, const IntVec *chunks) {
    static const ReaderOps ops = {.window = read_joined, .needs = add_needs};
    Joined *joined = arena_new(arena, Joined);
    *joined = (Joined){{&ops}, table, arena_copy_vec(arena, chunks), .count = chunks->count};
    array->reader = &joined->reader;
}
