/* torch.distributed.checkpoint: .metadata pickles a table of tensors with their chunks, and a table
 * of where each chunk lies in the .distcp files beside it. */
#include "base/number.h"
#include "formats/formats.h"
#include "formats/safetensors/safetensors.h"
#include "formats/torch/ahead.h"
#include "formats/torch/megatron.h"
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
    int ranks;       /* that have a .metadata of their own; 0 if there is one for all */
    bool lacks_rank; /* of those */
    bool of_megatron;
    bool has_safetensors;
    Map flattened;     /* the places of names in `records.megatron` */
    ExtentVec extents; /* of the tensor that is being read */
    IntVec claimed;    /* its chunks that are not empty */
} Table;

/* R of "__R" and `ending`, or NONE. */
static int rank_of_file(const char *name, const char *ending) {
    if (!text_starts(name, "__") || !text_is_digit(name[2]))
        return NONE;
    char *end;
    long rank = strtol(name + 2, &end, 10);
    return rank < LIMIT_FILES && text_equal(end, ending) ? (int)rank : NONE;
}

const char *torch_distributed_folder_file(FolderListing folder) {
    const FolderEntry *whole = listing_find(folder, ".metadata");
    if (whole && whole->kind == ENTRY_FILE)
        return whole->name;
    for (int i = 0; i < folder.count; i++)
        if (folder.items[i].kind == ENTRY_FILE &&
            rank_of_file(folder.items[i].name, ".metadata") != NONE)
            return folder.items[i].name;
    return NULL;
}

static bool recognise(const Load *load) {
    static const char module[] = "checkpoint.metadata";
    static const char table[] = "state_dict_metadata"; /* of a subclass */
    if (text_ends(load->bytes->name, ".distcp"))
        return true;
    return *load->head == '\x80' && (memmem(load->head, 80, module, strlen(module)) ||
                                     (text_ends(load->bytes->name, ".metadata") &&
                                      memmem(load->head, HEAD_BYTES, table, strlen(table))));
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
    if (index == CLAIMED && table->ranks) { /* another rank's copy of it */
        *claim = (Claim){.index = CLAIMED};
        return true;
    }
    Chunk *chunk = index < 0 ? NULL : &table->chunks->chunks.items[index];
    if (!chunk || chunk->state == CHUNK_UNRECORDED)
        return fail_damaged(error, "the place of its data is not recorded");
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
    if (!table->has_safetensors) /* then the others have such headers too */
        distributed_expect_starts(table->load->store, table->folder, table->chunks,
                                  USUAL_LISTING_BYTES);
    table->has_safetensors = true;
    load.model = model_new(load.bytes->name);
    shard->safetensors = load.model;
    load.part = model_whole(load.model);
    load.file = model_add_file(load.model, load.bytes->name, load.bytes);
    model_release_with(arena, load.model);
    return format_safetensors.load(&load, error);
}

static bool find_in_safetensors(Table *table, const Claim *claim, const char *name,
                                const Array *whole, Error *error) {
    Shard *shard = claim->shard;
    Chunk *chunk = claim->chunk;
    int64_t first = MIN(chunk->offset, table->chunks->files.items[chunk->file].first_tensor);
    if (!shard->sniffed && !sniff_shard(table, shard, first, error))
        return false;
    if (!shard->safetensors)
        return true;
    int index = model_find_tensor(shard->safetensors, name);
    Tensor *saved = index == NONE ? NULL : model_edit_tensor(shard->safetensors, index);
    bool is_free = saved && saved->piece_of == NONE && !tensor_form(saved)->absence;
    if (!is_free || !chunk_fits(table->chunks, chunk, whole, tensor_form(saved)))
        return fail_damaged(error, "%s lacks a chunk of it", shard->bytes->name);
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
static bool claim_chunks(Table *table, Tensor *tensor, const Entry *entry, Error *error) {
    static const char misplaced[] = "a chunk lies outside it, or is not in the table";
    Array *array = &tensor_edit(tensor)->array;
    int64_t covered = 0;
    table->claimed.count = 0;
    if (!records_list_extents(&table->records, entry, &table->extents))
        return fail_damaged(error, misplaced);
    for (int i = 0; i < table->extents.count; i++) {
        Extent extent = table->extents.items[i];
        int64_t count = count_elements(table->chunks, array, extent);
        if (count == NONE)
            return fail_damaged(error, misplaced);
        if (!count)
            continue;
        Claim claim = {.index = NONE};
        bool found = claim_place(table, extent.corner, &claim, &array->absence, error);
        if (claim.index == CLAIMED)
            continue;
        vec_push(&table->claimed, claim.index);
        if (!found)
            return false;
        claim.chunk->shape = extent.shape;
        if (claim.is_there && !find_in_safetensors(table, &claim, entry->name, array, error))
            return false;
        if (count == array->count)
            tensor->file = claim.shard->file;
        covered = capped_add(covered, count);
    }
    if (covered < array->count && table->lacks_rank) {
        array->absence = "the .metadata of a rank is missing or damaged";
        return true;
    }
    return covered >= array->count ||
           fail_damaged(error, "its chunks hold %s of its %s", number_grouped(covered).text,
                        number_counted(array->count, "element").text);
}

static bool read_chunks(Table *table, Tensor *tensor, const Entry *entry, Error *error) {
    Arena *arena = &table->load->model->arena;
    Traits *traits = tensor_edit(tensor);
    bool ok = claim_chunks(table, tensor, entry, error);
    if (ok && !traits->array.absence && traits->array.dtype->decode)
        chunks_attach(&traits->array, arena, table->chunks, &table->claimed);
    if (table->claimed.count > 1)
        traits->note = arena_printf(arena, "joined from %d chunks", table->claimed.count);
    return ok;
}

static bool apply_megatron(Table *table, Tensor *tensor, const char *name, Error *error) {
    Arena *arena = &table->load->model->arena;
    Traits *traits = tensor_edit(tensor);
    int at = map_get(&table->flattened, name);
    const Pickled *added = at == NONE ? NULL : table->records.megatron->items[at + 1];
    int64_t shape[LIMIT_RANK];
    int rank =
        pickle_ints(pickle_field(added, "nd_reformulated_orig_global_shape"), shape, LIMIT_RANK);
    if (rank != NONE && !megatron_unflatten(&traits->array, arena, shape, rank, error))
        return false;
    if (table->of_megatron)
        megatron_mark_stacked(table->load->model, tensor, name);
    return true;
}

static bool read_tensor(Table *table, Tensor *tensor, const Entry *entry, Error *error) {
    Load *load = table->load;
    Array *array = &tensor_edit(tensor)->array;
    const char *type_name = records_type_name(entry->record);
    const TorchType *type = torch_type_named(type_name);
    array->dtype = type && !type->quantized && type->stored != DTYPE_F4E2M1
                       ? &plain_dtypes[type->stored]
                       : load_unknown_dtype(load, text_after_last(type_name, '.'));
    int64_t shape[LIMIT_RANK];
    int rank = pickle_ints(pickle_field(entry->record, "size"), shape, LIMIT_RANK);
    if (rank == NONE)
        return fail_damaged(error, "it needs a shape of whole numbers");
    if (!array_set_shape(array, &load->model->arena, shape, rank, error))
        return false;
    tensor_edit(tensor)->bytes = dtype_bytes(array->dtype, array->count);
    return read_chunks(table, tensor, entry, error) &&
           apply_megatron(table, tensor, entry->name, error);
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
        return fail_damaged(error, "its data overlaps that of other entries");
    Bytes *bytes = bytes_part(&table->load->model->arena, shard->bytes, claim.chunk->offset,
                              claim.chunk->length);
    return torch_load_part(table->load, bytes, name, &table->expansion, error);
}

/* Keys are flattened: an optimizer is a prefix that has both "state." and "param_groups". */
static void find_optimizers(Table *table) {
    for (int i = 0; i < table->records.entries.count; i++) {
        const char *name = table->records.entries.items[i].name;
        const char *groups = strstr(name, "param_groups");
        if (groups)
            *map_entry(&table->optimizers, 0, name, groups - name) = 0;
    }
}

static bool is_optimizer_state(const Table *table, const char *name) {
    if (table->of_megatron) /* a chain of optimizers puts "chained_0." first */
        return text_starts(name, "optimizer.") || strstr(name, ".optimizer.");
    for (const char *state = name; (state = strstr(state, "state.")); state++)
        if (map_find(&table->optimizers, 0, name, state - name) != NONE)
            return true;
    return false;
}

static bool read_entry(Table *table, const Entry *entry, Error *error) {
    Load *load = table->load;
    const char *name = entry->name;
    Tensor *tensor = NULL;
    if (records_is_tensor(entry)) {
        tensor = load_add_tensor(load, name, error);
        if (!tensor)
            return false;
        tensor->kind = is_optimizer_state(table, name) ? KIND_ARRAY : KIND_UNRECORDED;
    }
    records_select(&table->records, name);
    bool ok = tensor ? read_tensor(table, tensor, entry, error) : read_value(table, name, error);
    if (!ok) {
        model_add_problem(load->model, "%s: '%s': %s", load->bytes->name, name, error->text);
        if (tensor)
            tensor_edit(tensor)->array.absence = walk_absence(error);
    }
    return progress_step(load->progress, 1, error);
}

/* A rank that failed may have left its data without a .metadata. */
static int count_ranks(FolderListing listing) {
    int ranks = 0;
    for (int i = 0; i < listing.count; i++) {
        ranks = MAX(ranks, 1 + rank_of_file(listing.items[i].name, ".metadata"));
        ranks = MAX(ranks, 1 + rank_of_file(listing.items[i].name, "_0.distcp"));
    }
    return ranks;
}

static bool read_ranks(Table *table, Error *error) {
    Load *load = table->load;
    FolderListing listing;
    if (!store_list(load->store, table->folder, &listing, error))
        return false;
    table->ranks = count_ranks(listing);
    progress_start(load->progress, table->ranks);
    for (int i = 0; i < listing.count; i++)
        if (rank_of_file(listing.items[i].name, ".metadata") != NONE)
            store_expect(load->store,
                         path_join(&table->scratch, table->folder, listing.items[i].name), 0,
                         LIMIT_HEADER_BYTES);
    bool any = false;
    for (int rank = 0; rank < table->ranks; rank++) {
        const char *name = arena_printf(&table->scratch, "__%d.metadata", rank);
        const char *path = path_join(&table->scratch, table->folder, name);
        Load own;
        bool is_read =
            load_open_beside(load, path, &own, error) && records_read(&table->records, &own, error);
        if (!is_read && error->kind == ERROR_OTHER) /* a limit */
            return false;
        if (!is_read) {
            load_report_unread(load->model, path, error);
            table->lacks_rank = true;
        }
        any = any || is_read;
        if (!progress_step(load->progress, 1, error))
            return false;
    }
    if (table->records.unlike)
        model_add_doubt(load->model, DOUBT_LEFT_OUT, table->ranks - 1,
                        "%s: the ranks saved different tensors under one name, such as '%s'; the "
                        "lowest rank's is shown",
                        table->folder, table->records.unlike);
    return any;
}

static bool read_records(Table *table, Error *error) {
    Load *load = table->load;
    if (rank_of_file(text_after_last(load->bytes->name, '/'), ".metadata") != NONE)
        return read_ranks(table, error);
    return records_read(&table->records, load, error);
}

static bool read_table(Table *table, Error *error) {
    Load *load = table->load;
    const Records *records = &table->records;
    if (!read_records(table, error))
        return false;
    while (table->shard_of_file.count < table->chunks->files.count)
        vec_push(&table->shard_of_file, NONE);
    distributed_expect_starts(load->store, table->folder, table->chunks, HEAD_BYTES);
    distributed_expect_values(load->store, table->folder, records);
    find_optimizers(table);
    for (int i = 0; pickle_is(records->megatron, PICKLE_DICT) && i < records->megatron->count;
         i += 2)
        *map_at(&table->flattened, pickle_text(records->megatron->items[i])) = i;
    progress_start(load->progress, records->entries.count);
    for (int i = 0; i < records->entries.count; i++)
        if (!read_entry(table, &records->entries.items[i], error))
            return false;
    for (int i = 0; i < table->shards.count; i++) {
        const Shard *shard = &table->shards.items[i];
        if (shard->bytes && shard->needed > shard->bytes->size)
            load_report_cut(load->model, shard->bytes, shard->needed, shard->cut);
    }
    return true;
}

static bool load_file(Load *load, Error *error) {
    Model *model = load->model;
    const char *folder = path_folder(&model->arena, load->bytes->name);
    /* Read as one zip, such a file would pass for one of its chunks. */
    if (text_ends(load->bytes->name, ".distcp"))
        return fail(error, "one shard of a distributed checkpoint; open its folder, %s", folder);
    Table table = {.load = load, .folder = folder, .chunks = chunk_table_new(&model->arena)};
    table.records.table = table.chunks;
    megatron_expect(load, folder);
    table.of_megatron = megatron_wrote(load, folder);
    bool ok = read_table(&table, error);
    if (ok && table.of_megatron)
        megatron_load_common(load, folder);
    map_free(&table.flattened);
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
