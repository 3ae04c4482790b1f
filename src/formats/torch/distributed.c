/* torch.distributed.checkpoint: .metadata pickles a table of tensors with their chunks, and a table
 * of where each chunk lies in the .distcp files beside it. */
#include "base/number.h"
#include "formats/safetensors/safetensors.h"
#include "formats/torch/records.h"
#include "formats/torch/torch.h"
#include "formats/torch/walk.h"

typedef struct {
    Bytes *bytes; /* NULL when it is missing */
    int file;
    int64_t needed;      /* its size by the table */
    int cut;             /* tensors that it lacks a chunk of */
    int64_t value_bytes; /* of the entries that are not tensors */
    bool sniffed;
    Model *safetensors; /* its chunks by name, if it was written in that format */
} Shard;

typedef struct {
    Load *load;
    Arena scratch;
    const char *folder;
    ChunkTable *chunks;
    Records records;
    Map shard_names, optimizers;
    VEC(Shard) shards;
    IntVec shard_of_file; /* or NONE: several of the chunks' files may be spellings of one */
    int64_t expansion;
    ExtentVec extents; /* of the tensor that is being read */
    IntVec claimed;    /* its chunks that are not empty */
} Table;

static bool recognise(const Load *load) {
    static const char module[] = "checkpoint.metadata";
    return text_ends(load->bytes->name, ".distcp") ||
           (*load->head == '\x80' && memmem(load->head, 80, module, strlen(module)));
}

/* The index of the shard, or NONE. */
static int open_shard(Table *table, const char *name, Error *error) {
    Model *model = table->load->model;
    if (!path_stays_inside(name)) {
        error_set(error, "its data is not in a file of the folder");
        return NONE;
    }
    if (model->files.count == LIMIT_FILES) {
        error_set(error, "over the limit of %s files", number_grouped(LIMIT_FILES).text);
        return NONE;
    }
    name = path_simplify(&table->scratch, name);
    int *index = map_at(&table->shard_names, name);
    if (*index == NONE) {
        const char *path = path_join(&table->scratch, table->folder, name);
        Bytes *bytes = store_open(table->load->store, path, error);
        if (!bytes)
            model_add_problem(model, "%s", error->text);
        *index = table->shards.count;
        vec_push(&table->shards, {bytes, .file = model_add_file(model, path, bytes)});
    }
    return *index;
}

static Shard *find_shard(Table *table, int file, Error *error) {
    ChunkFile *named = &table->chunks->files.items[file];
    int *index = &table->shard_of_file.items[file];
    if (*index == NONE)
        *index = open_shard(table, named->name, error);
    if (*index == NONE)
        return NULL;
    Shard *shard = &table->shards.items[*index];
    named->bytes = shard->bytes;
    return shard;
}

/* A chunk or value of the selected entry. */
typedef struct {
    int index;
    Chunk *chunk;
    Shard *shard;
    bool is_there;
} Claim;

/* Sets `*absence` for a fault that is reported once for its whole file. */
static bool claim_place(Table *table, int corner, Claim *claim, const char **absence,
                        Error *error) {
    int index = records_claim(&table->records, corner);
    Chunk *chunk = index == NONE ? NULL : &table->chunks->chunks.items[index];
    if (!chunk || chunk->state == CHUNK_UNRECORDED)
        return fail(error, "the place of its data is not recorded");
    Shard *shard = find_shard(table, chunk->file, error);
    if (!shard)
        return false;
    *claim = (Claim){index, chunk, shard, false};
    shard->needed = MAX(shard->needed, capped_add(chunk->offset, chunk->length));
    if (chunk->state == CHUNK_TRANSFORMED) {
        *absence = "it was saved through a compressing or encrypting extension";
    } else if (!shard->bytes) {
        *absence = "the file of a chunk is missing or unreadable";
    } else if (!bytes_holds(shard->bytes, chunk->offset, chunk->length)) {
        if (!*absence)
            shard->cut++;
        *absence = ABSENT_CUT;
    } else {
        claim->is_there = true;
    }
    return true;
}

static void release_model(void *model) {
    model_release(model);
}

/* The safetensors variant gives all the chunks of a file one offset, that of a header. */
static bool sniff_shard(Table *table, Shard *shard, int64_t offset, Error *error) {
    Arena *arena = &table->load->model->arena;
    int64_t size = shard->bytes->size - offset;
    Load load = {.bytes = bytes_part(arena, shard->bytes, offset, size)};
    shard->sniffed = true;
    if (!bytes_read(load.bytes, 0, load.head, MIN(size, HEAD_BYTES), error))
        return false;
    if (zip_has_magic(load.head) || !format_safetensors.recognise(&load))
        return true;
    load.model = model_new(load.bytes->name);
    shard->safetensors = load.model;
    load.part = model_whole(load.model);
    load.file = model_add_file(load.model, load.bytes->name, load.bytes);
    arena_defer(arena, release_model, load.model);
    return format_safetensors.load(&load, error);
}

static bool find_in_safetensors(Table *table, const Claim *claim, const char *name,
                                const Array *whole, Error *error) {
    Shard *shard = claim->shard;
    Chunk *chunk = claim->chunk;
    if (!shard->sniffed && !sniff_shard(table, shard, chunk->offset, error))
        return false;
    if (!shard->safetensors)
        return true;
    int index = model_find_tensor(shard->safetensors, name);
    Tensor *saved = index == NONE ? NULL : model_edit_tensor(shard->safetensors, index);
    bool is_free = saved && saved->piece_of == NONE && !tensor_form(saved)->absence;
    if (!is_free || !chunk_fits(table->chunks, chunk, whole, tensor_form(saved)))
        return fail(error, "%s lacks a chunk of it", shard->bytes->name);
    saved->piece_of = index; /* a name stands for one chunk only */
    table->chunks->files.items[chunk->file].safetensors = shard->safetensors;
    chunk->state = CHUNK_SAFETENSOR;
    chunk->link = index;
    return true;
}

/* NONE unless the extent lies inside the array. */
static int64_t count_elements(const ChunkTable *chunks, const Array *array, Extent extent) {
    const Point *corner = chunks->points.items[extent.corner];
    const Point *shape = chunks->points.items[extent.shape];
    if (corner->rank != array->rank || shape->rank != array->rank)
        return NONE;
    for (int axis = 0; axis < array->rank; axis++)
        if (!shape->axes[axis]) /* a rank that got no rows, which may start anywhere */
            return 0;
    int64_t count = 1;
    for (int axis = 0; axis < array->rank; axis++) {
        int64_t start = corner->axes[axis];
        int64_t size = shape->axes[axis];
        if (start < 0 || size < 0 || size > array->shape[axis] - start)
            return NONE;
        count *= size;
    }
    return count;
}

/* Fills `table->claimed`. */
static bool claim_chunks(Table *table, Tensor *tensor, const char *name, const Pickled *list,
                         Error *error) {
    static const char misplaced[] = "a chunk lies outside it, or is not in the table";
    Array *array = &tensor_edit(tensor)->array;
    int64_t covered = 0;
    table->claimed.count = 0;
    if (!records_list_extents(&table->records, list, &table->extents))
        return fail(error, misplaced);
    for (int i = 0; i < table->extents.count; i++) {
        Extent extent = table->extents.items[i];
        int64_t count = count_elements(table->chunks, array, extent);
        if (count == NONE)
            return fail(error, misplaced);
        if (!count)
            continue;
        Claim claim = {.index = NONE};
        bool found = claim_place(table, extent.corner, &claim, &array->absence, error);
        vec_push(&table->claimed, claim.index);
        if (!found)
            return false;
        claim.chunk->shape = extent.shape;
        if (claim.is_there && !find_in_safetensors(table, &claim, name, array, error))
            return false;
        if (count == array->count)
            tensor->file = claim.shard->file;
        covered = capped_add(covered, count);
    }
    return covered >= array->count ||
           fail(error, "its chunks hold %s of its %s", number_grouped(covered).text,
                number_counted(array->count, "element").text);
}

static bool read_chunks(Table *table, Tensor *tensor, const char *name, const Pickled *list,
                        Error *error) {
    Arena *arena = &table->load->model->arena;
    Traits *traits = tensor_edit(tensor);
    bool ok = claim_chunks(table, tensor, name, list, error);
    if (ok && !traits->array.absence && traits->array.dtype->decode)
        chunks_attach(&traits->array, arena, table->chunks, &table->claimed);
    if (table->claimed.count > 1)
        traits->note = arena_printf(arena, "joined from %d chunks", table->claimed.count);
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
    const char *absence = NULL;
    Claim claim = {0};
    if (!claim_place(table, NO_CORNER, &claim, &absence, error))
        return false;
    if (!claim.is_there)
        return true;
    Shard *shard = claim.shard;
    shard->value_bytes = capped_add(shard->value_bytes, claim.chunk->length);
    if (shard->value_bytes > shard->bytes->size)
        return fail(error, "its data overlaps that of other entries");
    Bytes *bytes = bytes_part(&table->load->model->arena, shard->bytes, claim.chunk->offset,
                              claim.chunk->length);
    return torch_load_part(table->load, bytes, name, &table->expansion, error);
}

/* Keys are flattened: an optimizer is a prefix that has both "state." and "param_groups". */
static void find_optimizers(Table *table, const Pickled *entries) {
    for (int i = 0; i < entries->count; i += 2) {
        const char *name = pickle_text(entries->items[i]);
        const char *groups = strstr(name, "param_groups");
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
        tensor = load_add_tensor(load, name, error);
        if (!tensor)
            return false;
        tensor->kind = is_optimizer_state(table, name) ? KIND_ARRAY : KIND_UNRECORDED;
    }
    records_select(&table->records, name);
    bool ok =
        tensor ? read_tensor(table, tensor, name, record, error) : read_value(table, name, error);
    if (!ok) {
        model_add_problem(load->model, "%s: '%s': %s", load->bytes->name, name, error->text);
        if (tensor)
            tensor_edit(tensor)->array.absence = "its description is damaged";
    }
    return progress_step(load->progress, 1, error);
}

static bool read_table(Table *table, Error *error) {
    Load *load = table->load;
    if (!records_read(&table->records, load->bytes, load->progress, error))
        return false;
    const Pickled *entries = table->records.entries;
    while (table->shard_of_file.count < table->chunks->files.count)
        vec_push(&table->shard_of_file, NONE);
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
    Table table = {.load = load, .folder = folder, .chunks = chunk_table_new(&model->arena)};
    table.records.table = table.chunks;
    bool ok = read_table(&table, error);
    records_free(&table.records);
    map_free(&table.shard_names);
    map_free(&table.optimizers);
    vec_free(&table.shards);
    vec_free(&table.shard_of_file);
    vec_free(&table.extents);
    vec_free(&table.claimed);
    arena_free(&table.scratch);
    return ok;
}

const Format format_torch_distributed = {"PyTorch distributed", recognise, load_file};
