#include "formats/hdf5/chunks.h"

#include "base/number.h"
#include "formats/hdf5/btree.h"

enum { KEPT_INDEX_BYTES = 32 << 20, MASK_BYTES = 4 };

static const Structure chunk_index = {.name = "index of chunks"};

struct ChunkFinder {
    Hdf5Input input; /* under the lock of the cache */
    ChunkCache *cache;
    Arena *arena;
};

typedef struct {
    int64_t size, chunk_size; /* in elements */
    int64_t stride;           /* of its cells, in an index that is an array */
} Axis;

/* The context of a dataset's locator. */
typedef struct {
    ChunkFinder *finder;
    IndexKind kind;
    int rank;
    int64_t address, plain_size, single_size;
    uint32_t single_skipped;
    bool is_filtered, has_plain_edges;
    Axis axes[];
} Index;

typedef struct {
    const Index *index;
    const int64_t *cell;
    int skipped; /* the bytes of a key before its place */
} Sought;

static void free_finder(void *finder) {
    h5_input_free(&((ChunkFinder *)finder)->input);
}

ChunkFinder *chunk_finder_new(Arena *arena, Hdf5Units units) {
    ChunkFinder *finder = arena_new(arena, ChunkFinder);
    h5_input_init(&finder->input, units);
    arena_defer(arena, free_finder, finder);
    finder->cache = chunk_cache_new(arena);
    finder->arena = arena;
    return finder;
}

/* The old tree counts elements, and the new one chunks. */
static int order_cells(const void *context, Fields key) {
    const Sought *sought = context;
    const Index *index = sought->index;
    skip_fields(&key, sought->skipped);
    for (int i = 0; i < index->rank; i++) {
        int64_t unit = index->kind == INDEX_OLD_TREE ? index->axes[i].chunk_size : 1;
        int64_t found = take_size(&key, 8);
        if (found != sought->cell[i] * unit)
            return COMPARE(found, sought->cell[i] * unit);
    }
    return 0;
}

static void set_address(const Index *index, ChunkPlace *place, int64_t address) {
    place->bytes = address == NONE ? NULL : index->finder->input.units.bytes;
    place->offset = MAX(address, 0);
}

/* An address, and for a filtered chunk a size and a mask. An empty entry is no chunk. */
static bool place_entry(const Index *index, Fields entry, ChunkPlace *place, Error *error) {
    if (!entry.left)
        return true;
    set_address(index, place, take_address(&entry, &index->finder->input.units));
    if (index->is_filtered && entry.left > MASK_BYTES && entry.left <= MASK_BYTES + 8) {
        place->size = take_size(&entry, (int)entry.left - MASK_BYTES);
        place->skipped_filters = (uint32_t)take_number(&entry, MASK_BYTES);
    } else if (index->is_filtered) {
        entry.is_short = true;
    }
    return (!entry.left && !entry.is_short) || fail_structure(error, &chunk_index, index->address);
}

static bool find_in_old_tree(const Index *index, const int64_t *cell, ChunkPlace *place,
                             Error *error) {
    enum { BEFORE_PLACE = 4 + MASK_BYTES };
    Hdf5Input *input = &index->finder->input;
    OldTree tree = {index->address, OLD_TREE_CHUNKS, BEFORE_PLACE + 8 * (index->rank + 1)};
    Fields entry;
    if (!old_tree_find(input, &tree, order_cells, &(Sought){index, cell, BEFORE_PLACE}, &entry,
                       error))
        return false;
    if (!entry.left)
        return true;
    place->size = take_size(&entry, 4);
    place->skipped_filters = (uint32_t)take_number(&entry, MASK_BYTES);
    skip_fields(&entry, tree.key_size - BEFORE_PLACE);
    set_address(index, place, take_address(&entry, &input->units));
    return true;
}

static bool find_in_tree(const Index *index, const int64_t *cell, ChunkPlace *place, Error *error) {
    enum { PLAIN_RECORDS = 10, FILTERED_RECORDS = 11 };
    Hdf5Input *input = &index->finder->input;
    Tree tree;
    if (!h5_tree_open(input, index->address, &tree, error))
        return false;
    Sought sought = {index, cell, tree.record_size - 8 * index->rank};
    if (tree.type != (index->is_filtered ? FILTERED_RECORDS : PLAIN_RECORDS) || sought.skipped <= 0)
        return fail_structure(error, &chunk_index, index->address);
    Fields record;
    return h5_tree_find(input, &tree, order_cells, &sought, &record, error) &&
           place_entry(index, take_fields(&record, sought.skipped), place, error);
}

static int64_t position_of(const Index *index, const int64_t *cell) {
    int64_t position = 0;
    for (int i = 0; i < index->rank; i++)
        position = capped_add(position, capped_mul(cell[i], index->axes[i].stride));
    return MIN(position, HDF5_BEYOND);
}

static bool find_single(const Index *index, const int64_t *cell, ChunkPlace *place, Error *error) {
    set_address(index, place, index->address);
    place->size = index->single_size;
    place->skipped_filters = index->single_skipped;
    return !position_of(index, cell) || fail_structure(error, &chunk_index, index->address);
}

static bool find_implicit(const Index *index, const int64_t *cell, ChunkPlace *place,
                          Error *error) {
    int64_t before = capped_mul(position_of(index, cell), index->plain_size);
    set_address(index, place, index->address + MIN(before, HDF5_BEYOND));
    return !index->is_filtered || fail_structure(error, &chunk_index, index->address);
}

static bool find_in_array(const Index *index, const int64_t *cell, ChunkPlace *place,
                          Error *error) {
    Hdf5Input *input = &index->finder->input;
    int64_t position = position_of(index, cell);
    Fields entry;
    bool ok = index->kind == INDEX_FIXED_ARRAY
                  ? fixed_array_get(input, index->address, position, &entry, error)
                  : extensible_array_get(input, index->address, position, &entry, error);
    return ok && place_entry(index, entry, place, error);
}

typedef bool Search(const Index *index, const int64_t *cell, ChunkPlace *place, Error *error);

static Search *const searches[INDEX_COUNT] = {
    [INDEX_OLD_TREE] = find_in_old_tree,      [INDEX_SINGLE] = find_single,
    [INDEX_IMPLICIT] = find_implicit,         [INDEX_FIXED_ARRAY] = find_in_array,
    [INDEX_EXTENSIBLE_ARRAY] = find_in_array, [INDEX_TREE] = find_in_tree,
};

static bool is_at_edge(const Index *index, const int64_t *cell) {
    for (int i = 0; i < index->rank; i++)
        if ((cell[i] + 1) * index->axes[i].chunk_size > index->axes[i].size)
            return true;
    return false;
}

static void forget_indexes(Hdf5Input *input) {
    h5_input_free(input);
    h5_input_init(input, input->units);
}

static bool locate(void *context, const int64_t *cell, bool may_read, ChunkPlace *place,
                   Error *error) {
    const Index *index = context;
    Hdf5Input *input = &index->finder->input;
    if (may_read && input->bytes_read > KEPT_INDEX_BYTES)
        forget_indexes(input);
    h5_renew(input);
    input->may_not_read = !may_read;
    place->size = index->plain_size;
    Error unwanted;
    bool ok = searches[index->kind](index, cell, place, may_read ? error : &unwanted);
    if (input->bad_checksum != NONE) {
        ok = fail_damaged(error, "the index of chunks at offset %s fails its checksum",
                          number_grouped(input->bad_checksum).text);
        forget_indexes(input);
    }
    if (index->has_plain_edges && is_at_edge(index, cell))
        place->skipped_filters = UINT32_MAX;
    return ok;
}

/* An array has room for the largest shape. In an extensible one, the axis without a limit is the
 * slowest. */
static void set_strides(Index *index, const Elements *elements) {
    int slowest = NONE;
    int64_t stride = 1;
    for (int end = index->rank; end > 0; end--) {
        int i = end - 1;
        index->axes[i].stride = stride;
        if (index->kind == INDEX_EXTENSIBLE_ARRAY && elements->most[i] == HDF5_BEYOND)
            slowest = i;
        else
            stride = capped_mul(stride, ceil_div(elements->most[i], index->axes[i].chunk_size));
    }
    if (slowest != NONE)
        index->axes[slowest].stride = stride;
}

bool h5_chunks_attach(ChunkFinder *finder, Array *array, const Elements *elements,
                      const ChunkLayout *layout, const Pipeline *pipeline, const void *fill,
                      Error *error) {
    Index *index = arena_alloc(finder->arena, 1, sizeof(Index) + layout->rank * sizeof(Axis));
    *index = (Index){.finder = finder,
                     .kind = layout->kind,
                     .rank = layout->rank,
                     .address = layout->address,
                     .plain_size = layout->plain_size,
                     .single_size = layout->single_size,
                     .single_skipped = layout->single_skipped,
                     .is_filtered = pipeline->count,
                     .has_plain_edges = layout->has_plain_edges};
    int64_t shape[LIMIT_RANK];
    memcpy(shape, elements->shape, sizeof shape);
    for (int i = 0; i < layout->rank; i++) {
        shape[i] = layout->shape[i];
        index->axes[i] = (Axis){elements->shape[i], .chunk_size = layout->shape[i]};
    }
    set_strides(index, elements);
    Bytes *bytes = finder->input.units.bytes;
    ChunkGrid grid = {.shape = shape,
                      .big_endian = elements->type.is_big_endian,
                      .pipeline = *pipeline,
                      .fill = fill,
                      .locate = locate,
                      .context = index,
                      .is_remote = bytes->is_remote,
                      .stored_size = MIN(dtype_bytes(array->dtype, array->count), bytes->size),
                      .name = bytes->name};
    return grid_attach(array, finder->arena, finder->cache, &grid, error);
}
