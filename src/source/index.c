/* The shards that an index lists, held against what it says of them. */
#include "base/number.h"
#include "formats/numbering.h"
#include "formats/shard_index.h"
#include "source/opening.h"

#define ABSENT_SHARD "its shard is missing or unreadable"

/* What a header has besides names: for each tensor, and once. */
enum { ENTRY_BYTES = 100, METADATA_BYTES = 8 << 10 };

typedef struct {
    const char *name, *path;
    uint64_t checksum;     /* of the names that the index gives it, as Load has it */
    int64_t listing_bytes; /* a guess, from those names, at the size of its header */
    int file;
    bool opened;
} Shard;

/* An index is too large to keep while its shards are read. It leaves checksums, and is read again
 * only if the shards turn out to differ from it. */
typedef struct {
    const Opening *opening;
    Bytes *bytes;
    Arena arena;
    VEC(Shard) shards;
    Map shard_numbers;
    int64_t entries;
    Text latest_name; /* of the last entry's shard, as written */
    int latest_shard;
    bool differs;

    /* For the second reading. */
    int loaded;   /* how many tensors the model had by then */
    bool *listed; /* for each of those */
    Text path;
} Index;

/* NONE for a name that leaves the folder. */
static int add_shard(Index *index, const char *written) {
    const char *name = path_simplify(&index->arena, written);
    if (*written == '/' || !path_stays_inside(name))
        return NONE;
    int known = map_get(&index->shard_numbers, name);
    if (known != NONE)
        return known;
    name = arena_string(&index->arena, name);
    vec_push(&index->shards, {.name = name, .listing_bytes = METADATA_BYTES, .file = NONE});
    int number = index->shards.count - 1;
    *map_at(&index->shard_numbers, name) = number;
    return number;
}

static bool list_entry(void *context, const Text *tensor, const char *shard, Error *error) {
    Index *index = context;
    if (!shard || !text_equal(shard, index->latest_name.data)) {
        index->latest_shard = shard ? add_shard(index, shard) : NONE;
        if (index->latest_shard == NONE)
            return fail(error, "%s: the shard of '%s' is not a file in its folder",
                        index->bytes->name, tensor->data);
        if (index->shards.count > LIMIT_FILES)
            return fail(error, "%s: over the limit of %s files", index->bytes->name,
                        number_grouped(LIMIT_FILES).text);
        text_clear(&index->latest_name);
        text_add(&index->latest_name, shard);
    }
    Shard *holder = &index->shards.items[index->latest_shard];
    holder->checksum += load_checksum(tensor->data, tensor->length);
    holder->listing_bytes += (int64_t)tensor->length + ENTRY_BYTES;
    index->entries++;
    return true;
}

static int by_name(int a, int b, void *context) {
    const Shard *shards = context;
    return text_compare_naturally(shards[a].name, shards[b].name);
}

static bool open_shards(Index *index, Error *error) {
    Model *model = index->opening->model;
    const char *folder = path_folder(&index->arena, index->bytes->name);
    int count = index->shards.count;
    int *order = arena_array(&index->arena, int, count);
    for (int i = 0; i < count; i++)
        order[i] = i;
    sort_indices(order, count, by_name, index->shards.items);
    for (int i = 0; i < count; i++) {
        Shard *shard = &index->shards.items[order[i]];
        shard->path = path_join(&index->arena, folder, shard->name);
        formats_expect_header(index->opening->store, shard->path, shard->listing_bytes);
    }
    progress_start(index->opening->progress, count);
    for (int i = 0; i < count; i++) {
        Shard *shard = &index->shards.items[order[i]];
        uint64_t checksum = 0;
        Opening opening = *index->opening;
        opening.checksum = &checksum;
        shard->file = MIN(model->files.count, LIMIT_FILES - 1);
        if (!open_shard(&opening, shard->path, &shard->opened, error))
            return false;
        if (checksum != shard->checksum)
            index->differs = true;
    }
    return true;
}

/* Lists a tensor that only the index knows of. */
static bool add_absent(const Index *index, const char *path, const Shard *shard, Error *error) {
    Model *model = index->opening->model;
    if (shard->opened)
        model_add_problem(model, "%s: lists '%s' in %s, which lacks it", index->bytes->name, path,
                          shard->name);
    Tensor *tensor = model_add_tensor(model, path, error);
    if (!tensor)
        return fail_in(error, "%s", index->bytes->name);
    tensor->file = shard->file;
    const char *absence = shard->opened ? "the index lists it, but no shard has it" : ABSENT_SHARD;
    tensor_describe(tensor, &(Traits){.array = {.rank = NONE, .absence = absence}});
    return true;
}

static const char *path_of_entry(Index *index, const Text *tensor, const char *shard) {
    const char *prefix = index->opening->part->prefix;
    text_clear(&index->path);
    text_addf(&index->path, "%s%s", prefix, tensor->data);
    if (shard && index->path.data)
        formats_path_of_key(shard, index->path.data + strlen(prefix));
    return text_string(&index->path);
}

static bool compare_entry(void *context, const Text *tensor, const char *name, Error *error) {
    Index *index = context;
    Model *model = index->opening->model;
    int number = name ? map_get(&index->shard_numbers, path_simplify(&index->arena, name)) : NONE;
    if (number == NONE)
        return true;
    const Shard *shard = &index->shards.items[number];
    const char *path = path_of_entry(index, tensor, name);
    int found = model_find_tensor(model, path);
    if (found == NONE)
        return add_absent(index, path, shard, error);
    if (found < index->loaded)
        index->listed[found] = true;
    if (model_tensor(model, found)->file != shard->file)
        model_add_mismatch(model, "%s: lists '%s' in %s, but it is in another shard",
                           index->bytes->name, path, shard->name);
    return true;
}

/* Stops the reading at the first name that the model has. */
static bool lacks_entry(void *context, const Text *tensor, const char *shard, Error *error) {
    (void)error;
    Index *index = context;
    return model_find_tensor(index->opening->model, path_of_entry(index, tensor, shard)) == NONE;
}

/* As when a converter keeps the names of the files, and copies the index of its source. */
static bool is_of_other_tensors(Index *index, int first_tensor) {
    Numbering numbering;
    for (int i = 0; i < index->shards.count; i++) {
        const Shard *shard = &index->shards.items[i];
        if (!shard->opened || !numbering_parse(shard->name, &numbering))
            return false;
    }
    ShardIndexReading reading = {lacks_entry, index, .arena = &index->arena};
    return model_tensor_count(index->opening->model) > first_tensor &&
           shard_index_read(index->bytes, &reading, &(Error){0});
}

/* The shards of the numbered set that the index leaves out. */
static bool open_unlisted_shards(Index *index, Error *error) {
    const Opening *opening = index->opening;
    Numbering named;
    Numbering placed;
    if (!index->shards.count || !numbering_parse(index->shards.items[0].name, &named) ||
        !numbering_parse(index->shards.items[0].path, &placed) ||
        named.total <= index->shards.count)
        return true;
    for (int part = 1; part <= named.total; part++)
        if (map_get(&index->shard_numbers, numbering_path(&index->arena, &named, part)) == NONE)
            expect_weights(opening, numbering_path(&index->arena, &placed, part));
    for (int part = 1; part <= named.total; part++) {
        bool opened;
        if (map_get(&index->shard_numbers, numbering_path(&index->arena, &named, part)) == NONE &&
            !open_shard(opening, numbering_path(&opening->model->arena, &placed, part), &opened,
                        error))
            return false;
    }
    return true;
}

static bool report_differences(Index *index, int first_tensor, Error *error) {
    Model *model = index->opening->model;
    if (is_of_other_tensors(index, first_tensor)) {
        model_add_mismatch(model, "%s: lists none of the tensors in its shards, so it is ignored",
                           index->bytes->name);
        return open_unlisted_shards(index, error);
    }
    index->loaded = model_tensor_count(model);
    index->listed = arena_array(&index->arena, bool, index->loaded);
    ShardIndexReading reading = {compare_entry, index, .arena = &index->arena};
    if (!shard_index_read(index->bytes, &reading, error))
        return false;
    if (!reading.is_index)
        return fail_as(error, ERROR_CHANGED, "%s: was written to after it was opened",
                       index->bytes->name);
    for (int i = first_tensor; i < index->loaded; i++)
        if (!index->listed[i] && model_tensor(model, i)->piece_of == NONE)
            model_add_mismatch(model, "%s: does not list '%s', which a shard has",
                               index->bytes->name,
                               tensor_peek_path(model_tensor(model, i), &index->path));
    return true;
}

static bool has_a_shard(Index *index) {
    Store *store = index->opening->store;
    const char *folder = path_folder(&index->arena, index->bytes->name);
    for (int i = 0; i < index->shards.count; i++)
        if (store_has(store, path_join(&index->arena, folder, index->shards.items[i].name)))
            return true;
    return false;
}

/* The listing mostly answers, and the store has it already. */
static bool is_stale(Index *index) {
    FolderListing listing;
    store_list(index->opening->store, path_folder(&index->arena, index->bytes->name), &listing,
               &(Error){0});
    if (index->shards.count && listing_find(listing, index->shards.items[0].name))
        return false;
    return !has_a_shard(index);
}

static bool open_listed(Index *index, const cJSON *metadata, Error *error) {
    Model *model = index->opening->model;
    if (index->opening->is_stale && is_stale(index)) {
        *index->opening->is_stale = true;
        model_add_mismatch(model, "%s: none of the shards that it lists is there, so it is ignored",
                           index->bytes->name);
        return fail_as(error, ERROR_MISSING, "%s: its shards are missing", index->bytes->name);
    }
    vec_push(&index->opening->memory->followed, index->bytes->name);
    ModelPart *part = index->opening->part;
    if (metadata)
        meta_add_json(&model->arena, part->metadata, "index", metadata);
    int first_tensor = model_tensor_count(model);
    model_expect(model, (int)MIN(index->entries, LIMIT_TENSORS));
    bool ok = open_shards(index, error);
    if (ok && index->differs)
        ok = report_differences(index, first_tensor, error);
    if (!model->format)
        model->unordered = true;
    set_format(index->opening, "shard index"); /* if no shard could be opened */
    return ok;
}

bool open_if_index(const Opening *opening, const char *path, bool *is_index, Error *error) {
    Index index = {.opening = opening, .bytes = store_open(opening->store, path, error)};
    ShardIndexReading reading = {list_entry, &index, .arena = &index.arena};
    bool ok = index.bytes && shard_index_read(index.bytes, &reading, error);
    *is_index = reading.is_index;
    if (ok && reading.is_index)
        ok = open_listed(&index, reading.metadata, error);
    vec_free(&index.shards);
    map_free(&index.shard_numbers);
    text_free(&index.latest_name);
    text_free(&index.path);
    arena_free(&index.arena);
    return ok;
}

typedef struct {
    const char *shard;
    bool found;
} Lookup;

static bool look_at_entry(void *context, const Text *tensor, const char *shard, Error *error) {
    (void)tensor;
    (void)error;
    Lookup *lookup = context;
    if (text_equal(shard, lookup->shard))
        lookup->found = true;
    return true;
}

bool index_lists(Store *store, const char *path, const char *shard) {
    Error ignored;
    Arena scratch = {0};
    Lookup lookup = {shard, false};
    ShardIndexReading reading = {look_at_entry, &lookup, .arena = &scratch};
    Bytes *bytes = store_open(store, path, &ignored);
    bool read = bytes && shard_index_read(bytes, &reading, &ignored);
    arena_free(&scratch);
    return read && lookup.found;
}
