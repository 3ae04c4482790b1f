#include "formats/torch/chunks.h"

#include "formats/torch/archive.h"

#include <uv.h>

struct ChunkStore {
    uv_mutex_t lock; /* guards the arena, and the opening of chunks */
    Arena arena;
};

typedef struct {
    Reader reader;
    ChunkStore *store;
    SavedChunk *chunks;
    int count;
} Joined;

static void close_store(void *data) {
    ChunkStore *store = data;
    uv_mutex_destroy(&store->lock);
    arena_free(&store->arena);
}

ChunkStore *chunk_store_new(Arena *arena) {
    ChunkStore *store = arena_new(arena, ChunkStore);
    uv_mutex_init(&store->lock);
    arena_defer(arena, close_store, store);
    return store;
}

bool saved_chunk_fits(const SavedChunk *chunk, const Array *whole, const Array *found) {
    return found->dtype == whole->dtype &&
           array_same_shape(found, &(Array){.shape = chunk->shape, .rank = whole->rank});
}

/* A tensor with attributes is (function, class, arguments, attributes), and a parameter (data). */
static bool read_view(const Pickled *root, View *view, Error *error) {
    if (text_starts(pickle_class(root), "torch._utils._rebuild_parameter"))
        root = pickle_argument(root, 0);
    const char *function = pickle_class(root);
    const Pickled *arguments = pickle_is(root, PICKLE_OBJECT) ? root->call->arguments : NULL;
    if (text_starts(function, "torch._tensor._rebuild_from_type")) {
        function = pickle_global(pickle_item(arguments, 0));
        arguments = pickle_item(arguments, 2);
    }
    if (!text_starts(function, "torch._utils._rebuild_tensor") ||
        !torch_storage_id(pickle_item(arguments, 0), &view->storage))
        return fail(error, "a chunk is not a plain tensor");
    return torch_view_read(view, function, arguments, error);
}

static bool read_chunk(Archive *archive, Arena *arena, const Array *whole, SavedChunk *chunk,
                       Error *error) {
    View view = {0};
    if (!archive_open(archive, "data", error) || !read_view(archive->pickle.root, &view, error))
        return false;
    if (!archive->zip)
        return fail(error, "a chunk is not a zip archive");
    Bytes *member = archive_storage(archive, view.storage.key, error);
    Bytes *storage = member ? zip_member_detach(member, arena, chunk->archive, error) : NULL;
    Array array = {0};
    if (!storage || !torch_view_attach(&view, &array, arena, storage, archive->big_endian, error))
        return false;
    if (!saved_chunk_fits(chunk, whole, &array))
        return fail(error, "a chunk has another type or shape than .metadata gives it");
    torch_apply_signs(&view, &array, arena);
    chunk->array = array;
    return true;
}

/* Keeps only where the values lie: an open zip for each of a million chunks would be too much. */
static bool open_chunk(ChunkStore *store, const Array *whole, SavedChunk *chunk, Error *error) {
    uv_mutex_lock(&store->lock);
    Arena scratch = {0};
    Archive archive = {.arena = &scratch, .bytes = chunk->archive};
    bool ok = chunk->array.reader || read_chunk(&archive, &store->arena, whole, chunk, error) ||
              fail_in(error, "%s", chunk->archive->name);
    archive_close(&archive);
    arena_free(&scratch);
    uv_mutex_unlock(&store->lock);
    return ok;
}

/* The part of `range` within [low, low + size), counted from `low`, and the steps before it. */
static Range clip(Range range, int64_t low, int64_t size, int64_t *skipped) {
    int64_t start = range.start - low, step = range.count > 1 ? range.step : 1;
    int64_t near = step > 0 ? -start : start - (size - 1);
    int64_t far = step > 0 ? size - 1 - start : start;
    *skipped = near > 0 ? ceil_div(near, llabs(step)) : 0;
    int64_t end = far < 0 ? 0 : MIN(range.count, far / llabs(step) + 1);
    return (Range){start + *skipped * step, MAX(end - *skipped, 0), step};
}

static bool intersect(const SavedChunk *chunk, int rank, const Window *window, Window *part,
                      int64_t *corner) {
    for (int axis = 0; axis < rank; axis++) {
        part->axes[axis] =
            clip(window->axes[axis], chunk->corner[axis], chunk->shape[axis], &corner[axis]);
        if (!part->axes[axis].count)
            return false;
    }
    return true;
}

static bool read_joined(const Array *array, const Window *window, void *out, Error *error) {
    const Joined *joined = (const Joined *)array->reader;
    size_t value_size = repr_size(array->dtype->repr);
    int64_t wanted = window_count(window, array->rank), corner[LIMIT_RANK];
    char *values = NULL, *filled = NULL;
    bool ok = true, whole = false;
    Window part;
    for (int i = 0; ok && !whole && i < joined->count; i++) {
        SavedChunk *chunk = &joined->chunks[i];
        if (!intersect(chunk, array->rank, window, &part, corner))
            continue;
        int64_t count = window_count(&part, array->rank);
        whole = count == wanted;
        values = whole ? values : mem_resize(values, count, value_size);
        ok = open_chunk(joined->store, array, chunk, error) &&
             array_read_window(&chunk->array, &part, whole ? out : values, error);
        if (!ok || whole)
            break;
        window_place(window, &part, corner, array->rank, value_size, values, out);
        filled = filled ? filled : mem_zeroed(wanted, 1);
        window_place(window, &part, corner, array->rank, 1, memset(values, 1, count), filled);
    }
    if (ok && !whole && (!filled || memchr(filled, 0, wanted)))
        ok = fail(error, "%s: the chunks of a tensor leave a gap", joined->chunks->archive->name);
    free(values);
    free(filled);
    return ok;
}

void chunks_attach(Array *array, Arena *arena, ChunkStore *store, SavedChunk *chunks, int count) {
    static const ReaderOps ops = {.window = read_joined};
    Joined *joined = arena_new(arena, Joined);
    *joined = (Joined){{&ops}, store, chunks, count};
    array->reader = &joined->reader;
}
