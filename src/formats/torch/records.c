#include "formats/torch/records.h"

#include "base/number.h"
#include "formats/torch/dialect.h"

enum {
    KEY_BYTES = 64,       /* what a name or point takes in its map and lists, at most */
    NAME_REPETITION = 16, /* how many times the file's size its names may add up to */
};

/* The index of a key, in the order that they came. A new one is copied, and is then the map's last.
 */
static int intern(Records *records, Map *map, const void *key, size_t size) {
    int index = map_find(map, 0, key, size);
    if (index != NONE)
        return index;
    index = map->keys.count;
    char *copy = memcpy(arena_alloc(&records->table->arena, size + 1, 1), key, size);
    *map_entry(map, 0, copy, size) = index;
    records->taker.memory += KEY_BYTES + (int64_t)size;
    return index;
}

static int intern_point(Records *records, const int64_t *rank_and_axes) {
    ChunkTable *table = records->table;
    size_t size = (1 + CLAMP(rank_and_axes[0], 0, LIMIT_RANK)) * sizeof(int64_t);
    int index = intern(records, &records->points, rank_and_axes, size);
    if (index == table->points.count)
        vec_push(&table->points, (const Point *)vec_last(&records->points.keys)->name);
    return index;
}

static int read_point(Records *records, const Pickled *numbers) {
    int64_t rank_and_axes[1 + LIMIT_RANK];
    rank_and_axes[0] = pickle_ints(numbers, rank_and_axes + 1, LIMIT_RANK);
    return intern_point(records, rank_and_axes);
}

static int read_name(Records *records, const Pickled *text) {
    const char *name = pickle_text(text);
    size_t length = strlen(name);
    records->name_room -= (int64_t)length;
    int index = intern(records, &records->names, name, length);
    if (index == records->latest.count)
        vec_push(&records->latest, NONE);
    return index;
}

static int read_file(Records *records, const Pickled *text) {
    ChunkTable *table = records->table;
    const char *name = pickle_text(text);
    size_t length = strlen(name);
    records->name_room -= (int64_t)length;
    int index = intern(records, &records->files, name, length);
    if (index == table->files.count)
        vec_push(&table->files, {.name = vec_last(&records->files.keys)->name});
    return index;
}

/* `chunk` is a ChunkStorageMetadata. */
static Extent read_extent(Records *records, const Pickled *chunk) {
    int corner = read_point(records, pickle_field(chunk, "offsets"));
    int shape = read_point(records, pickle_field(chunk, "sizes"));
    return (Extent){corner, shape};
}

/* `index` is a MetadataIndex, and `place` a _StorageInfo. The chunk's link is its name, for now. */
static bool add_place(Records *records, const Pickled *index, const Pickled *place, Error *error) {
    Chunk chunk = {.shape = NONE};
    chunk.link = read_name(records, pickle_field(index, "fqn"));
    chunk.corner = read_point(records, pickle_field(index, "offset"));
    if (records->table->points.items[chunk.corner]->rank == NONE)
        chunk.corner = NO_CORNER;
    chunk.file = read_file(records, pickle_field(place, "relative_path"));
    bool is_recorded = pickle_int(pickle_field(place, "offset"), &chunk.offset) &&
                       pickle_int(pickle_field(place, "length"), &chunk.length) &&
                       chunk.offset >= 0 && chunk.length >= 0;
    if (!is_recorded)
        chunk.state = CHUNK_UNRECORDED;
    else if (pickle_item(pickle_field(place, "transform_descriptors"), 0))
        chunk.state = CHUNK_TRANSFORMED;
    else
        chunk.state = CHUNK_ARCHIVED;
    vec_push(&records->table->chunks, chunk);
    records->taker.memory += sizeof chunk;
    if (records->taker.memory > LIMIT_PICKLE_MEMORY)
        return fail(error, "its chunks need more than the limit of %s bytes of memory",
                    number_grouped(LIMIT_PICKLE_MEMORY).text);
    return records->name_room >= 0 || fail(error, "its names are over the limit of %s bytes",
                                           number_grouped(LIMIT_HEADER_BYTES).text);
}

static bool is_record_with(const Pickled *value, const char *field) {
    return pickle_is(value, PICKLE_OBJECT) && pickle_field(value, field);
}

static bool take_batch(PickleTaker *taker, Pickled *const *items, int count, bool keyed,
                       int64_t *receipt, Error *error) {
    Records *records = (Records *)taker;
    RecordBatch batch;
    if (keyed && is_record_with(items[0], "fqn")) {
        batch = (RecordBatch){records->table->chunks.count, count / 2, true};
        for (int i = 0; i < count; i += 2)
            if (!add_place(records, items[i], items[i + 1], error))
                return false;
    } else if (!keyed && is_record_with(items[0], "offsets")) {
        batch = (RecordBatch){records->extents.count, count, false};
        for (int i = 0; i < count; i++)
            vec_push(&records->extents, read_extent(records, items[i]));
        taker->memory += count * (int64_t)sizeof(Extent);
    } else {
        return true;
    }
    *receipt = records->batches.count;
    vec_push(&records->batches, batch);
    taker->memory += sizeof batch;
    return true;
}

static RecordBatch *batch_of(Records *records, const Pickled *item, bool of_places) {
    if (!pickle_is(item, PICKLE_RECEIPT))
        return NULL;
    RecordBatch *batch = &records->batches.items[item->integer];
    return batch->are_places == of_places ? batch : NULL;
}

static void chain_place(Records *records, int index) {
    Chunk *chunk = &records->table->chunks.items[index];
    int *latest = &records->latest.items[chunk->link];
    chunk->link = *latest;
    *latest = index;
}

static bool chain_places(Records *records, const Pickled *places, Error *error) {
    for (int i = 0; i < places->count; i += 2) {
        RecordBatch *batch = batch_of(records, places->items[i], true);
        if (batch) {
            for (int at = 0; at < batch->count; at++)
                chain_place(records, batch->first + at);
            batch->count = 0; /* a receipt that came again would close the chains into loops */
        } else if (add_place(records, places->items[i], places->items[i + 1], error)) {
            chain_place(records, records->table->chunks.count - 1);
        } else {
            return false;
        }
    }
    return true;
}

bool records_read(Records *records, Bytes *metadata, Progress *progress, Error *error) {
    records->taker.offer = take_batch;
    records->name_room =
        capped_add(LIMIT_HEADER_BYTES, capped_mul(metadata->size, NAME_REPETITION));
    records->visits_left = metadata->size;
    intern_point(records, &(int64_t){0}); /* NO_CORNER */
    Pickle pickle;
    if (!pickle_read_taking(&pickle, &records->scratch, metadata, &records->taker, &torch_dialect,
                            progress, error))
        return false;
    records->entries = pickle_field(pickle.root, "state_dict_metadata");
    const Pickled *places = pickle_field(pickle.root, "storage_data");
    if (!pickle_is(records->entries, PICKLE_DICT) || !pickle_is(places, PICKLE_DICT))
        return fail(error, "it lacks the tables of a distributed checkpoint");
    return chain_places(records, places, error);
}

void records_free(Records *records) {
    vec_free(&records->extents);
    vec_free(&records->batches);
    map_free(&records->names);
    map_free(&records->files);
    map_free(&records->points);
    vec_free(&records->latest);
    vec_free(&records->at_corner);
    vec_free(&records->selected);
    arena_free(&records->scratch);
}

bool records_list_extents(Records *records, const Pickled *list, ExtentVec *extents) {
    extents->count = 0;
    for (int i = 0; pickle_item(list, i); i++) {
        const RecordBatch *batch = batch_of(records, list->items[i], false);
        records->visits_left -= batch ? batch->count : 1;
        if (records->visits_left <= 0)
            return false;
        if (!batch)
            vec_push(extents, read_extent(records, list->items[i]));
        for (int at = 0; batch && at < batch->count; at++)
            vec_push(extents, records->extents.items[batch->first + at]);
    }
    return true;
}

void records_select(Records *records, const char *name) {
    const ChunkTable *table = records->table;
    for (int i = 0; i < records->selected.count; i++)
        records->at_corner.items[records->selected.items[i]] = NONE;
    records->selected.count = 0;
    while (records->at_corner.count < table->points.count)
        vec_push(&records->at_corner, NONE);
    int known = map_get(&records->names, name);
    if (known == NONE)
        return;
    for (int at = records->latest.items[known]; at != NONE; at = table->chunks.items[at].link) {
        int corner = table->chunks.items[at].corner;
        if (records->at_corner.items[corner] == NONE) { /* as in a dict, the latest counts */
            records->at_corner.items[corner] = at;
            vec_push(&records->selected, corner);
        }
    }
    records->latest.items[known] = NONE;
}

int records_claim(Records *records, int corner) {
    if (corner >= records->at_corner.count)
        return NONE;
    int index = records->at_corner.items[corner];
    records->at_corner.items[corner] = NONE;
    return index;
}
