/* torch.distributed.checkpoint: .metadata pickles a table of tensors with their chunks, and a table
 * of where each chunk lies in the .distcp files beside it. */
#include "base/number.h"
#include "formats/safetensors/safetensors.h"
#include "formats/torch/chunks.h"
#include "formats/torch/torch.h"
#include "formats/torch/walk.h"

typedef struct {
    Bytes *bytes; /* NULL when it is missing */
    int file;
    int64_t needed, latest; /* its size by the table, and the offset of the last place found */
    int cut;                /* tensors that it lacks a chunk of */
    int64_t value_bytes;    /* of the entries that are not tensors */
    bool sniffed;
    Model *safetensors; /* its chunks by name, if it was written in that format */
} Shard;

typedef struct {
    Load *load;
    Arena scratch;
    const char *folder;
    const Pickled *places; /* the second table */
    Map place_keys, shard_names, optimizers;
    VEC(Shard) shards;
    ChunkStore *store;
    int64_t visits_left; /* to chunks, whose lists a pickle could share between its tensors */
    int64_t expansion;
    Text key;
} Table;

static bool recognise(const Load *load) {
    static const char module[] = "checkpoint.metadata";
    return text_ends(load->bytes->name, ".distcp") ||
           (*load->head == '\x80' && memmem(load->head, 80, module, strlen(module)));
}

static const char *place_key(Table *table, const char *name, const Pickled *offsets) {
    int64_t corner[LIMIT_RANK];
    int rank = pickle_ints(offsets, corner, LIMIT_RANK);
    text_clear(&table->key);
    for (int axis = 0; axis < MIN(rank, LIMIT_RANK); axis++)
        text_addf(&table->key, "%lld,", (long long)corner[axis]);
    text_addf(&table->key, " %s", name);
    return text_string(&table->key);
}

static bool index_places(Table *table, Error *error) {
    int64_t room = LIMIT_HEADER_BYTES + table->load->bytes->size * 16;
    for (int i = 0; i < table->places->count; i += 2) {
        const Pickled *index = table->places->items[i];
        place_key(table, pickle_text(pickle_field(index, "fqn")), pickle_field(index, "offset"));
        if ((room -= (int64_t)table->key.length) < 0)
            return fail(error, "its names are over the limit of %s bytes",
                        number_grouped(LIMIT_HEADER_BYTES).text);
        *map_at(&table->place_keys, arena_string(&table->scratch, table->key.data)) = i + 1;
    }
    return true;
}

static Shard *find_shard(Table *table, const char *name, Error *error) {
    Model *model = table->load->model;
    if (!path_stays_inside(name))
        return fail_null(error, "its data is not in a file of the folder");
    if (model->files.count == LIMIT_FILES)
        return fail_null(error, "over the limit of %s files", number_grouped(LIMIT_FILES).text);
    name = path_simplify(&table->scratch, name);
    int *index = map_at(&table->shard_names, name);
    if (*index == NONE) {
        const char *path = path_join(&table->scratch, table->folder, name);
        Bytes *bytes = file_open(model->pool, path, error);
        if (!bytes)
            model_add_problem(model, "%s", error->text);
        *index = table->shards.count;
        vec_push(&table->shards, {bytes, .file = model_add_file(model, path, bytes)});
    }
    return &table->shards.items[*index];
}

/* Sets `*bytes` to the archive of a chunk or value, or else `*absence` for a fault that is
 * reported once for its whole file. */
static Shard *find_place(Table *table, const char *key, Bytes **bytes, const char **absence,
                         Error *error) {
    int index = map_get(&table->place_keys, key);
    const Pickled *place = index == NONE ? NULL : table->places->items[index];
    int64_t offset, length;
    if (!pickle_int(pickle_field(place, "offset"), &offset) ||
        !pickle_int(pickle_field(place, "length"), &length) || offset < 0 || length < 0)
        return fail_null(error, "the place of its data is not recorded");
    *map_at(&table->place_keys, key) = NONE; /* each is used once, which bounds the work */
    Shard *shard = find_shard(table, pickle_text(pickle_field(place, "relative_path")), error);
    if (!shard)
        return NULL;
    shard->needed = MAX(shard->needed, capped_add(offset, length));
    if (pickle_item(pickle_field(place, "transform_descriptors"), 0)) {
        *absence = "it was saved through a compressing or encrypting extension";
    } else if (!shard->bytes) {
        *absence = "the file of a chunk is missing or unreadable";
    } else if (!bytes_holds(shard->bytes, offset, length)) {
        shard->cut += !*absence;
        *absence = ABSENT_CUT;
    } else {
        shard->latest = offset;
        *bytes = bytes_part(&table->load->model->arena, shard->bytes, offset, length);
    }
    return shard;
}

static void release_model(void *model) {
    model_release(model);
}

/* The safetensors variant gives all the chunks of a file one offset, that of a header. */
static bool sniff_shard(Table *table, Shard *shard, Error *error) {
    Arena *arena = &table->load->model->arena;
    int64_t size = shard->bytes->size - shard->latest;
    Load load = {.bytes = bytes_part(arena, shard->bytes, shard->latest, size)};
    shard->sniffed = true;
    if (!bytes_read(load.bytes, 0, load.head, MIN(size, HEAD_BYTES), error))
        return false;
    if (zip_has_magic(load.head) || !format_safetensors.recognise(&load))
        return true;
    load.model = shard->safetensors = model_new(load.bytes->name);
    load.part = model_whole(load.model);
    load.file = model_add_file(load.model, load.bytes->name, load.bytes);
    arena_defer(arena, release_model, load.model);
    return format_safetensors.load(&load, error);
}

static bool find_in_safetensors(Table *table, Shard *shard, const char *name, const Array *whole,
                                SavedChunk *chunk, Error *error) {
    if (!shard->sniffed && !sniff_shard(table, shard, error))
        return false;
    if (!shard->safetensors)
        return true;
    int index = model_find_tensor(shard->safetensors, name);
    Array *array =
        index == NONE ? NULL : &tensor_edit(model_edit_tensor(shard->safetensors, index))->array;
    if (!array || !array->reader || !saved_chunk_fits(chunk, whole, array))
        return fail(error, "%s lacks a chunk of it", shard->bytes->name);
    chunk->array = *array;
    array->reader = NULL; /* a name stands for one chunk only */
    return true;
}

/* Its number of elements, or NONE unless it lies inside the array. */
static int64_t read_extent(Arena *arena, const Array *array, const Pickled *record,
                           SavedChunk *chunk) {
    int64_t corner[LIMIT_RANK], shape[LIMIT_RANK], count = 1;
    if (pickle_ints(pickle_field(record, "offsets"), corner, LIMIT_RANK) != array->rank ||
        pickle_ints(pickle_field(record, "sizes"), shape, LIMIT_RANK) != array->rank)
        return NONE;
    for (int axis = 0; axis < array->rank; axis++)
        if (!shape[axis]) /* a rank that got no rows, which may start anywhere */
            return 0;
    for (int axis = 0; axis < array->rank; count *= shape[axis++])
        if (corner[axis] < 0 || shape[axis] < 0 || shape[axis] > array->shape[axis] - corner[axis])
            return NONE;
    chunk->corner = arena_copy(arena, corner, array->rank, sizeof *corner);
    chunk->shape = arena_copy(arena, shape, array->rank, sizeof *shape);
    return count;
}

static bool read_chunks(Table *table, Tensor *tensor, const char *name, const Pickled *records,
                        Error *error) {
    Arena *arena = &table->load->model->arena;
    Array *array = &tensor_edit(tensor)->array;
    VEC(SavedChunk) chunks = {0};
    int64_t covered = 0;
    Shard *shard;
    bool ok = true;
    for (int i = 0; ok && pickle_item(records, i); i++) {
        SavedChunk chunk = {0};
        int64_t count = read_extent(arena, array, records->items[i], &chunk);
        ok = --table->visits_left > 0 && count != NONE;
        if (!ok)
            error_set(error, "a chunk lies outside it, or is not in the table");
        if (count <= 0 || !ok)
            continue;
        const char *key = place_key(table, name, pickle_field(records->items[i], "offsets"));
        ok = (shard = find_place(table, key, &chunk.archive, &array->absence, error));
        if (ok && chunk.archive)
            ok = find_in_safetensors(table, shard, name, array, &chunk, error);
        if (ok && count == array->count)
            tensor->file = shard->file;
        covered = capped_add(covered, count);
        vec_push(&chunks, chunk);
    }
    if (ok && covered < array->count)
        ok = fail(error, "its chunks hold %s of its %s", number_grouped(covered).text,
                  number_counted(array->count, "element").text);
    if (ok && !array->absence && array->dtype->decode)
        chunks_attach(array, arena, table->store, arena_copy_vec(arena, &chunks), chunks.count);
    if (chunks.count > 1)
        tensor_edit(tensor)->note = arena_printf(arena, "joined from %d chunks", chunks.count);
    vec_free(&chunks);
    return ok;
}

static bool read_tensor(Table *table, Tensor *tensor, const char *name, const Pickled *record,
                        Error *error) {
    Load *load = table->load;
    Array *array = &tensor_edit(tensor)->array;
    const Pickled *properties = pickle_field(record, "properties");
    const Pickled *dtype = pickle_item(pickle_state(properties), 0);
    const char *type_name = pickle_global(dtype ? dtype : pickle_field(properties, "dtype"));
    const TorchType *type = torch_type_named(type_name);
    array->dtype = type && !type->quantized && type->stored != DTYPE_F4E2M1
                       ? &plain_dtypes[type->stored]
                       : load_unknown_dtype(load, text_after_last(type_name, '.'));
    int64_t shape[LIMIT_RANK];
    int rank = pickle_ints(pickle_field(record, "size"), shape, LIMIT_RANK);
    if (rank == NONE)
        return fail(error, "it needs a shape of whole numbers");
    if (!array_set_shape(array, &load->model->arena, shape, rank, error))
        return false;
    tensor_edit(tensor)->bytes = dtype_bytes(array->dtype, array->count);
    return read_chunks(table, tensor, name, pickle_field(record, "chunks"), error);
}

/* Anything that is not a tensor is a torch.save archive of its own. */
static bool read_value(Table *table, const char *name, Error *error) {
    Bytes *bytes = NULL;
    const char *absence = NULL;
    Shard *shard = find_place(table, place_key(table, name, NULL), &bytes, &absence, error);
    if (!shard || !bytes)
        return shard;
    shard->value_bytes = capped_add(shard->value_bytes, bytes->size);
    if (shard->value_bytes > shard->bytes->size)
        return fail(error, "its data overlaps that of other entries");
    return torch_load_part(table->load, bytes, name, &table->expansion, error);
}

/* Keys are flattened: an optimizer is a prefix that has both "state." and "param_groups". */
static void find_optimizers(Table *table, const Pickled *entries) {
    for (int i = 0; i < entries->count; i += 2) {
        const char *name = pickle_text(entries->items[i]), *groups = strstr(name, "param_groups");
        if (groups)
            *map_entry(&table->optimizers, 0, name, groups - name) = 0;
    }
}

static bool is_optimizer_state(const Table *table, const char *name) {
    for (const char *state = name; (state = strstr(state, "state.")); state++)
        if (map_find(&table->optimizers, 0, name, state - name) != NONE)
            return true;
    return false;
}

static bool read_entry(Table *table, const char *name, const Pickled *record, Error *error) {
    Load *load = table->load;
    Tensor *tensor = NULL;
    if (text_ends(pickle_class(record), "TensorStorageMetadata")) {
        if (!(tensor = load_add_tensor(load, name, error)))
            return false;
        tensor->kind = is_optimizer_state(table, name) ? KIND_ARRAY : KIND_UNRECORDED;
    }
    if (!(tensor ? read_tensor(table, tensor, name, record, error)
                 : read_value(table, name, error))) {
        model_add_problem(load->model, "%s: '%s': %s", load->bytes->name, name, error->text);
        if (tensor)
            tensor_edit(tensor)->array.absence = "its description is damaged";
    }
    return progress_step(load->progress, 1, error);
}

static bool read_table(Table *table, Error *error) {
    Load *load = table->load;
    Pickle pickle;
    if (!pickle_read(&pickle, &table->scratch, load->bytes, 0, load->progress, error))
        return false;
    const Pickled *entries = pickle_field(pickle.root, "state_dict_metadata");
    table->places = pickle_field(pickle.root, "storage_data");
    if (!pickle_is(entries, PICKLE_DICT) || !pickle_is(table->places, PICKLE_DICT))
        return fail(error, "it lacks the tables of a distributed checkpoint");
    if (!index_places(table, error))
        return false;
    table->visits_left = load->bytes->size;
    find_optimizers(table, entries);
    progress_start(load->progress, entries->count / 2);
    for (int i = 0; i < entries->count; i += 2) {
        /* A key that comes again is no new entry, and would cost its name's memory each time. */
        if (entries->items[i]->marks)
            continue;
        entries->items[i]->marks = true;
        if (!read_entry(table, pickle_text(entries->items[i]), entries->items[i + 1], error))
            return false;
    }
    for (int i = 0; i < table->shards.count; i++) {
        const Shard *shard = &table->shards.items[i];
        if (shard->bytes && shard->needed > shard->bytes->size)
            load_report_cut(&(Load){.model = load->model, .bytes = shard->bytes}, shard->needed,
                            shard->cut);
    }
    return true;
}

static bool load_file(Load *load, Error *error) {
    Model *model = load->model;
    const char *folder = path_folder(&model->arena, load->bytes->name);
    /* Read as one zip, such a file would pass for one of its chunks. */
    if (text_ends(load->bytes->name, ".distcp"))
        return fail(error, "a part of a distributed checkpoint; open its folder, %s", folder);
    Table table = {.load = load, .folder = folder, .store = chunk_store_new(&model->arena)};
    bool ok = read_table(&table, error);
    map_free(&table.place_keys);
    map_free(&table.shard_names);
    map_free(&table.optimizers);
    vec_free(&table.shards);
    text_free(&table.key);
    arena_free(&table.scratch);
    return ok;
}

const Format format_torch_distributed = {"PyTorch distributed", recognise, load_file};
