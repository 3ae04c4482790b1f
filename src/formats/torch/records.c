#include "formats/torch/records.h"

#include "base/number.h"
#include "formats/pickle/imports.h"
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

static bool add_extents(Records *records, const Pickled *record, ExtentVec *extents) {
    const Pickled *list = pickle_field(record, "chunks");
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

const char *records_type_name(const Pickled *record) {
    const Pickled *properties = pickle_field(record, "properties");
    const Pickled *dtype = pickle_item(pickle_state(properties), 0);
    return pickle_global(dtype ? dtype : pickle_field(properties, "dtype"));
}

static bool are_alike(Records *records, const Pickled *a, const Pickled *b) {
    return text_equal(records_type_name(a), records_type_name(b)) &&
           read_point(records, pickle_field(a, "size")) ==
               read_point(records, pickle_field(b, "size"));
}

/* A name that comes again in one file is no new entry. */
static bool merge_entries(Records *records, const Pickled *entries, Error *error) {
    int known = records->entries.count;
    for (int i = 0; i < entries->count; i += 2) {
        const char *name = pickle_text(entries->items[i]);
        const Pickled *record = entries->items[i + 1];
        int index = map_get(&records->entry_names, name);
        if (index == NONE) {
            *map_at(&records->entry_names, name) = records->entries.count;
            vec_push(&records->entries, {name, record, .more = {0}});
        } else if (index < known) {
            Entry *entry = &records->entries.items[index];
            if (!are_alike(records, entry->record, record))
                records->unlike = entry->name;
            else if (!add_extents(records, record, &entry->more))
                return fail_damaged(error, "it lists more chunks than it can hold");
        }
    }
    return true;
}

static bool read_tables(Records *records, const Pickled *root, Error *error) {
    const Pickled *entries = pickle_field(root, "state_dict_metadata");
    const Pickled *places = pickle_field(root, "storage_data");
    if (!pickle_is(entries, PICKLE_DICT) || !pickle_is(places, PICKLE_DICT))
        return fail_damaged(error, "it lacks the tables of a distributed checkpoint");
    if (!records->pickles.count && entries->count)
        records->megatron = pickle_field(root, "mcore_data");
    return chain_places(records, places, error) && merge_entries(records, entries, error);
}

bool records_read(Records *records, const Load *load, Error *error) {
    Bytes *metadata = load->bytes;
    records->taker.offer = take_batch;
    records->name_room =
        capped_add(LIMIT_HEADER_BYTES, capped_mul(metadata->size, NAME_REPETITION));
    records->visits_left = capped_add(records->visits_left, metadata->size);
    intern_point(records, &(int64_t){0}); /* NO_CORNER */
    int known = records->entries.count;
    Arena arena = {0};
    Pickle pickle;
    bool ok = pickle_read_taking(&pickle, &arena, metadata, &records->taker, &torch_dialect,
                                 load->progress, error) &&
              read_tables(records, pickle.root, error);
    pickle_record_imports(load->model, load->file, pickle.globals, false);
    if (!records->first_file_end)
        records->first_file_end = records->table->chunks.count;
    if (records->entries.count == known) {
        if (!known)
            records->megatron = NULL;
        arena_free(&arena);
        return ok;
    }
    vec_push(&records->pickles, arena);
    records->taker.memory += pickle.memory;
    return ok;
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
    for (int i = 0; i < records->entries.count; i++)
        vec_free(&records->entries.items[i].more);
    vec_free(&records->entries);
    map_free(&records->entry_names);
    for (int i = 0; i < records->pickles.count; i++)
        arena_free(&records->pickles.items[i]);
    vec_free(&records->pickles);
}

bool records_list_extents(Records *records, const Entry *entry, ExtentVec *extents) {
    extents->count = 0;
    if (!add_extents(records, entry->record, extents))
        return false;
    for (int i = 0; i < entry->more.count; i++)
        vec_push(extents, entry->more.items[i]);
    return true;
}

bool records_is_tensor(const Entry *entry) {
    return text_ends(pickle_class(entry->record), "TensorStorageMetadata");
}

int records_peek(const Records *records, const char *name) {
    int known = map_get(&records->names, name);
    return known == NONE ? NONE : records->latest.items[known];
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
        int *chosen = &records->at_corner.items[corner];
        if (*chosen == NONE)
            vec_push(&records->selected, corner);
        /* The chain runs backwards. Within the first file the latest counts, as in a dict. */
        if (*chosen == NONE || *chosen >= records->first_file_end)
            *chosen = at;
    }
    records->latest.items[known] = NONE;
}

int records_claim(Records *records, int corner) {
    if (corner >= records->at_corner.count)
        return NONE;
    int index = records->at_corner.items[corner];
    if (index != NONE)
        records->at_corner.items[corner] = CLAIMED;
    return index;
}
