#include "tensor/chunks/grid.h"

#include "base/number.h"
#include "base/progress.h"
#include "tensor/chunks/chunked.h"
#include "tensor/chunks/places.h"
#include "tensor/stored.h"

enum {
    MOST_LISTED = 1 << 20, /* chunks of one window whose needs are named one by one */
    MANY_ACROSS = 64,      /* chunks that one row passes through */
    LONG_RUN_BYTES = 16 << 20,
    SHARD_ENTRY_BYTES = 16,
    MOST_INFLATION = 1 << 16, /* zstd reaches half of this on zeros, and deflate 1,032 */
};

typedef struct {
    Reader reader;
    ChunkCache *cache;
    ChunkGrid layout;
    const int64_t *strides; /* inside a chunk; NULL for row-major */
    int64_t chunk_bytes;
    /* Stands in needs for chunks that are not located yet, with a share for each. Never read. */
    Bytes somewhere;
    int64_t share;
} Grid;

static Grid *grid_of(const Array *array) {
    return (Grid *)array->reader;
}

static int64_t highest_in(Range range) {
    return MAX(range.start, range.start + (range.count - 1) * range.step);
}

/* Finds the corner of the chunk with the range's value at `step`, and the first step beyond it. */
static int64_t enter_chunk(Range range, int64_t step, int64_t size, int64_t *corner) {
    int64_t skipped;
    *corner = (range.start + step * range.step) / size * size;
    int64_t inside = range_clip(range, *corner, size, &skipped).count;
    return skipped + inside;
}

static void search(const Array *array, const Window *window, BoxVisitor *visit, void *context) {
    const int64_t *shape = grid_of(array)->layout.shape;
    int64_t corner[LIMIT_RANK] = {0};
    int64_t beyond[LIMIT_RANK] = {0};
    const int rank = array->rank;
    for (int moved = NONE;;) {
        Box box = {0, corner, shape};
        for (int axis = 0; axis < rank; axis++) {
            if (axis >= moved)
                beyond[axis] = enter_chunk(window->axes[axis], axis == moved ? beyond[axis] : 0,
                                           shape[axis], &corner[axis]);
            box.index =
                box.index * ceil_div(array->shape[axis], shape[axis]) + corner[axis] / shape[axis];
        }
        if (!visit(context, &box))
            return;
        moved = NONE; /* the last axis that has further chunks */
        for (int axis = 0; axis < rank; axis++)
            if (beyond[axis] < window->axes[axis].count)
                moved = axis;
        if (moved == NONE)
            return;
    }
}

static int64_t count_chunks(const Array *array, const Window *window) {
    const int64_t *shape = grid_of(array)->layout.shape;
    int64_t count = 1;
    for (int axis = 0; axis < array->rank; axis++) {
        Range range = window->axes[axis];
        int64_t last = range.start + (range.count - 1) * range.step;
        count *= MIN(llabs(last / shape[axis] - range.start / shape[axis]) + 1, range.count);
    }
    return count;
}

static Filtered filtered_at(const Grid *grid, const ChunkPlace *place) {
    const Pipeline *all = &grid->layout.pipeline;
    Filtered filtered = {place->bytes, place->offset, place->size, grid->chunk_bytes,
                         .pipeline.shuffled_size = all->shuffled_size};
    for (int i = 0; i < all->count; i++)
        if (!(place->skipped_filters >> i & 1))
            filtered.pipeline.filters[filtered.pipeline.count++] = all->filters[i];
    return filtered;
}

static Array form_of_chunk(const Array *array) {
    return (Array){array->dtype, grid_of(array)->layout.shape, .rank = array->rank};
}

static Storage storage_in(const Grid *grid, Bytes *bytes, int64_t offset) {
    return (Storage){bytes, offset, .strides = grid->strides,
                     .big_endian = grid->layout.big_endian};
}

static bool read_fill(const Array *array, const Window *window, bool is_raw, char *out,
                      Error *error) {
    const void *fill = grid_of(array)->layout.fill;
    if (!fill)
        return fail_damaged(error, "it was never written");
    size_t size = is_raw ? (size_t)array->dtype->block_bytes : repr_size(array->dtype->repr);
    size_t total = size * window_count(window, array->rank);
    if (is_raw)
        memcpy(out, fill, size);
    else
        array->dtype->decode(fill, 1, out);
    for (size_t done = size; done < total; done *= 2)
        memcpy(out + done, out, MIN(done, total - done));
    return true;
}

/* Whether the window has the array's last value in a chunk that goes on past the array's edge. */
static bool ends_before_padding(const Array *array, const Box *box, const Window *window) {
    bool has_padding = false;
    for (int axis = 0; axis < array->rank; axis++) {
        int64_t used = MIN(box->shape[axis], array->shape[axis] - box->corner[axis]);
        if (highest_in(window->axes[axis]) < used - 1)
            return false;
        has_padding |= used < box->shape[axis];
    }
    return has_padding;
}

static bool read_placed(const Array *array, const Box *box, const ChunkPlace *place,
                        const Window *window, bool is_raw, void *out, Error *error) {
    const Grid *grid = grid_of(array);
    if (!place->bytes)
        return read_fill(array, window, is_raw, out, error);
    Array form = form_of_chunk(array);
    Filtered filtered = filtered_at(grid, place);
    if (!filtered.pipeline.count) {
        if (place->size != grid->chunk_bytes)
            return fail_damaged(error, "it has %s, where its values take %s",
                                number_counted(place->size, "byte").text,
                                number_grouped(grid->chunk_bytes).text);
        Storage storage = storage_in(grid, place->bytes, place->offset);
        return stored_read_window(&form, &storage, window, is_raw, out, error);
    }
    if (filtered.plain_size / MOST_INFLATION > filtered.size)
        return fail_damaged(error, "%s cannot inflate to the %s that its values take",
                            number_counted(filtered.size, "byte").text,
                            number_bytes(filtered.plain_size).text);
    if (!filtered_is_stream(&filtered) && filtered.plain_size > LIMIT_WHOLE_CHUNK_BYTES)
        return fail(error, "it is over the limit of %s for a chunk with such filters",
                    number_bytes(LIMIT_WHOLE_CHUNK_BYTES).text);
    Bytes *plain = inflated_open(chunk_cache_inflations(grid->cache), &filtered);
    Storage storage = storage_in(grid, plain, 0);
    bool ok = stored_read_window(&form, &storage, window, is_raw, out, error);
    /* Deflate's checksum comes after the padding, which no window reads. */
    if (ok && filtered_is_stream(&filtered) && filtered.pipeline.filters[0] == FILTER_DEFLATE &&
        ends_before_padding(array, box, window))
        ok = bytes_read(plain, plain->size - 1, &(char){0}, 1, error);
    inflated_close(plain);
    return ok;
}

/* Errors of the file itself name it already. */
static bool fail_in_chunk(const Array *array, const Box *box, Error *error) {
    const char *name = grid_of(array)->layout.name;
    bool names_file = strncmp(error->text, name, strlen(name)) == 0;
    if (error->kind == ERROR_CANCELLED || error->kind == ERROR_CHANGED || names_file)
        return false;
    Text corner = {0};
    array_add_shape(&corner, &(Array){.shape = box->corner, .rank = array->rank});
    error_prefix(error, "%s: the chunk at %s", name, text_string(&corner));
    text_free(&corner);
    return false;
}

static bool read_chunk(const Array *array, const Box *box, const Window *window, bool is_raw,
                       void *out, Error *error) {
    const Grid *grid = grid_of(array);
    ChunkPlace place;
    return (progress_check(error) &&
            places_find(grid->cache, &grid->layout, array->rank, box->corner, &place, error) &&
            read_placed(array, box, &place, window, is_raw, out, error)) ||
           fail_in_chunk(array, box, error);
}

static bool read_decoded(const Array *array, const Box *box, const Window *window, void *out,
                         Error *error) {
    return read_chunk(array, box, window, false, out, error);
}

static bool read_raw(const Array *array, const Box *box, const Window *window, void *out,
                     Error *error) {
    return read_chunk(array, box, window, true, out, error);
}

static void add_unsure(Grid *grid, int64_t offset, int64_t size, Needs *needs) {
    if (!grid->layout.is_remote)
        return;
    ByteRange *last = needs->count ? vec_last(needs) : NULL;
    if (last && last->bytes == &grid->somewhere && last->offset + last->size == offset)
        last->size += size;
    else
        vec_push(needs, ((ByteRange){&grid->somewhere, offset, size, true}));
}

/* Of a chunk that is not located yet. A stream is read only as far as the window reaches. */
static int64_t guess_size(const Array *array, const Window *window) {
    const Grid *grid = grid_of(array);
    Filtered filtered = filtered_at(grid, &(ChunkPlace){0});
    if (grid->strides || (filtered.pipeline.count && !filtered_is_stream(&filtered)))
        return grid->share;
    int64_t last = 0;
    for (int axis = 0; axis < array->rank; axis++)
        last = last * grid->layout.shape[axis] + highest_in(window->axes[axis]);
    double reach = (double)((last + 1) * array->dtype->block_bytes) / (double)grid->chunk_bytes;
    return CLAMP((int64_t)(reach * (double)grid->share), 1, grid->share);
}

static void add_chunk_needs(const Array *array, const Box *box, const Window *window,
                            Needs *needs) {
    Grid *grid = grid_of(array);
    ChunkPlace place;
    if (!places_peek(grid->cache, &grid->layout, array->rank, box->corner, &place, needs)) {
        add_unsure(grid, box->index * grid->share, guess_size(array, window), needs);
        return;
    }
    if (!place.bytes)
        return;
    Array form = form_of_chunk(array);
    Filtered filtered = filtered_at(grid, &place);
    if (!filtered.pipeline.count) {
        Storage storage = storage_in(grid, place.bytes, place.offset);
        stored_add_needs(&form, &storage, window, needs);
        return;
    }
    Bytes *plain = inflated_open(chunk_cache_inflations(grid->cache), &filtered);
    Storage storage = storage_in(grid, plain, 0);
    if (!filtered_is_stream(&filtered) && !inflated_is_at_hand(plain))
        needs_add(needs, place.bytes, place.offset, place.size);
    else if (filtered_is_stream(&filtered) && plain->is_remote)
        stored_add_needs(&form, &storage, window, needs);
    inflated_close(plain);
}

static const BoxOps decoded_boxes = {search, read_decoded, add_chunk_needs, NULL};
static const BoxOps raw_boxes = {search, read_raw, add_chunk_needs, NULL};

/* A remote array needs at least a byte, which is how callers tell that it is remote. */
static void add_needs(const Array *array, const Window *window, Needs *needs) {
    Grid *grid = grid_of(array);
    int64_t chunks = count_chunks(array, window);
    int before = needs->count;
    if (chunks > MOST_LISTED)
        add_unsure(grid, 0, chunks * grid->share, needs);
    else
        chunked_add_needs(&decoded_boxes, array, window, needs);
    if (needs->count == before)
        add_unsure(grid, 0, 1, needs);
}

static bool locate_box(void *context, const Box *box) {
    const Array *array = context;
    const Grid *grid = grid_of(array);
    Error ignored; /* the read meets it again */
    return places_find(grid->cache, &grid->layout, array->rank, box->corner, &(ChunkPlace){0},
                       &ignored);
}

/* Chunks that could not be hinted before their index was read are now fetched together. */
static void expect_window(const Array *array, const Window *window) {
    if (!grid_of(array)->layout.is_remote)
        return;
    search(array, window, locate_box, (void *)array);
    Needs needs = {0};
    add_needs(array, window, &needs);
    needs_expect(&needs);
    vec_free(&needs);
}

static bool read_window(const Array *array, const Window *window, void *out, Error *error) {
    expect_window(array, window);
    return chunked_read(&decoded_boxes, array, window, repr_size(array->dtype->repr), out, error);
}

static bool read_stored(const Array *array, int64_t first, int64_t count, void *out, Error *error) {
    size_t size = array->dtype->block_bytes;
    for (int64_t done = 0; done < count;) {
        Window window;
        int64_t part = array_leading_window(array, first + done, count - done, &window);
        expect_window(array, &window);
        if (!chunked_read(&raw_boxes, array, &window, size, (char *)out + done * size, error))
            return false;
        done += part;
    }
    return true;
}

static bool is_permutation(const int *order, int rank) {
    uint64_t seen = 0;
    for (int i = 0; i < rank; i++)
        if (order[i] >= 0 && order[i] < rank)
            seen |= UINT64_C(1) << order[i];
    return seen == (UINT64_C(1) << rank) - 1;
}

static int64_t bytes_of_chunk(const Array *array, const ChunkGrid *layout) {
    int64_t size = array->dtype->block_bytes;
    for (int axis = 0; axis < array->rank; axis++)
        size = capped_mul(size, layout->shape[axis]);
    return size;
}

static bool check_layout(const Array *array, const ChunkGrid *layout, Error *error) {
    const int64_t *shard = layout->sharding.shape;
    if (array->dtype->block_elements != 1 || !array->dtype->decode)
        return fail(error, "chunks of type %s cannot be decoded", array->dtype->name);
    for (int axis = 0; axis < array->rank; axis++) {
        if (layout->shape[axis] < 1)
            return fail_damaged(error, "its chunks have a size of zero or less");
        if (shard && (shard[axis] < 1 || shard[axis] % layout->shape[axis]))
            return fail_damaged(error, "its shards are no whole number of chunks");
    }
    if (layout->order && !is_permutation(layout->order, array->rank))
        return fail_damaged(error, "its chunks have an impossible order of axes");
    if (layout->pipeline.count > MOST_FILTERS)
        return fail(error, "its chunks have over %d filters", MOST_FILTERS);
    if (bytes_of_chunk(array, layout) > LIMIT_CHUNK_BYTES)
        return fail(error, "its chunks are over the limit of %s",
                    number_bytes(LIMIT_CHUNK_BYTES).text);
    if (places_in_shard(layout, array->rank) > LIMIT_SHARD_INDEX_BYTES / SHARD_ENTRY_BYTES)
        return fail(error, "the index of one of its shards is over the limit of %s",
                    number_bytes(LIMIT_SHARD_INDEX_BYTES).text);
    return true;
}

static const int64_t *make_strides(Arena *arena, const ChunkGrid *layout, int rank) {
    int64_t *strides = arena_array(arena, int64_t, rank);
    int64_t stride = 1;
    for (int i = rank - 1; i >= 0; i--) {
        strides[layout->order[i]] = stride;
        stride *= layout->shape[layout->order[i]];
    }
    return strides;
}

static ChunkGrid copy_layout(const Array *array, Arena *arena, const ChunkGrid *layout) {
    static const int64_t no_axes[1];
    ChunkGrid copy = *layout;
    int rank = array->rank;
    copy.shape = rank ? arena_copy(arena, layout->shape, rank, sizeof(int64_t)) : no_axes;
    copy.order = NULL;
    if (layout->fill)
        copy.fill = arena_copy(arena, layout->fill, 1, array->dtype->block_bytes);
    if (layout->sharding.shape)
        copy.sharding.shape =
            rank ? arena_copy(arena, layout->sharding.shape, rank, sizeof(int64_t)) : no_axes;
    return copy;
}

/* Short runs are slow where each takes a little of many chunks, or of many rows of one, and where
 * each may have to wait for a remote index. */
static int choose_long_run(const Array *array, const Grid *grid, int64_t chunks) {
    int64_t across = array->rank ? chunks / ceil_div(array->shape[0], grid->layout.shape[0]) : 1;
    if (across < MANY_ACROSS && !grid->strides && !grid->layout.is_remote)
        return 0;
    return (int)MIN(array->count, LONG_RUN_BYTES / (int64_t)repr_size(array->dtype->repr));
}

bool grid_attach(Array *array, Arena *arena, ChunkCache *cache, const ChunkGrid *layout,
                 Error *error) {
    static const ReaderOps ops = {.window = read_window, .stored = read_stored, .needs = add_needs};
    if (!array->count)
        return true;
    if (!check_layout(array, layout, error))
        return false;
    Grid *grid = arena_new(arena, Grid);
    *grid = (Grid){{&ops},
                   cache,
                   copy_layout(array, arena, layout),
                   .chunk_bytes = bytes_of_chunk(array, layout)};
    if (layout->order && array->rank > 1)
        grid->strides = make_strides(arena, layout, array->rank);
    int64_t chunks = 1;
    for (int axis = 0; axis < array->rank; axis++)
        chunks *= ceil_div(array->shape[axis], layout->shape[axis]);
    int64_t stored =
        layout->stored_size > 0 ? layout->stored_size : capped_mul(chunks, grid->chunk_bytes);
    grid->share = ceil_div(MIN(stored, INT64_MAX / 4), chunks);
    grid->somewhere = (Bytes){layout->name, chunks * grid->share, .is_remote = layout->is_remote};
    array->reader = &grid->reader;
    array->long_run = choose_long_run(array, grid, chunks);
    return true;
}
