#include "formats/orbax/shelf.h"

#include "base/number.h"
#include "formats/orbax/names.h"

static void forget_shelving(void *data) {
    arena_free(&((Shelving *)data)->late);
}

Shelving *shelving_new(const Load *load) {
    Arena *arena = &load->model->arena;
    Shelving *shared = arena_new(arena, Shelving);
    arena_defer(arena, forget_shelving, shared);
    *shared = (Shelving){chunk_cache_new(arena), .witness = load->bytes,
                         .memory_left = LIMIT_OCDBT_BYTES, .entries_left = LIMIT_ZARR_ENTRIES};
    if (load->store->ops->another)
        shared->late_store = store_another(load->store, &shared->late);
    return shared;
}

static void forget_shelf(void *data) {
    Shelf *shelf = data;
    vec_free(&shelf->databases);
    vec_free(&shelf->files);
    map_free(&shelf->opened);
}

static bool add_database(Shelf *shelf, const Load *load, const char *folder, Error *error) {
    const Database *database = ocdbt_open(load, folder, &shelf->shared->memory_left, error);
    if (database)
        vec_push(&shelf->databases, database);
    return database;
}

/* Each process writes a database of its own, and the last step of a save merges their indexes. */
static bool add_unmerged(Shelf *shelf, const Load *load, FolderListing listing, Error *error) {
    Model *model = load->model;
    bool has_any = false;
    for (int i = 0; i < listing.count; i++) {
        if (!text_starts(listing.items[i].name, PROCESS_FOLDER))
            continue;
        if (!has_any)
            model_add_problem(model,
                              "%s: " OCDBT_MANIFEST " is missing, so Orbax cannot restore it; "
                              "this is what its processes wrote",
                              shelf->folder);
        has_any = true;
        const char *folder = path_join(&model->arena, shelf->folder, listing.items[i].name);
        if (!add_database(shelf, load, folder, error))
            load_report_unread(model, folder, error);
    }
    return !has_any || shelf->databases.count;
}

Shelf *shelf_open(const Load *load, Shelving *shared, const char *folder, FolderListing listing,
                  Error *error) {
    Arena *arena = &load->model->arena;
    Shelf *shelf = arena_new(arena, Shelf);
    *shelf = (Shelf){shared, arena_string(arena, folder), .is_remote = load->bytes->is_remote};
    arena_defer(arena, forget_shelf, shelf);
    bool is_merged = folder_has(load, folder, listing, OCDBT_MANIFEST);
    bool ok = is_merged ? add_database(shelf, load, folder, error)
                        : add_unmerged(shelf, load, listing, error);
    return ok ? shelf : NULL;
}

static const char *join(Text *path, const char *folder, const char *key) {
    text_clear(path);
    text_addf(path, "%s%s%s", folder, *key && *folder && !text_ends(folder, "/") ? "/" : "", key);
    return text_string(path);
}

static bool find_in_databases(const Shelf *shelf, const char *key, ChunkPlace *place,
                              Error *error) {
    for (int i = 0; i < shelf->databases.count; i++) {
        const Database *database = shelf->databases.items[i];
        const Key *found = keys_find(&database->keys, key);
        if (!found)
            continue;
        const DataFile *file = &database->files.items[found->file];
        if (!file->bytes || !bytes_holds(file->bytes, found->offset, found->size))
            return fail_damaged(error, "%s is missing or cut short", file->path);
        *place = (ChunkPlace){file->bytes, found->offset, found->size, 0};
        break;
    }
    return true;
}

/* A file that is not there leaves the place empty. */
static bool open_key(const Shelf *shelf, Store *store, const char *key, ChunkPlace *place,
                     Error *error) {
    if (!path_stays_inside(key))
        return fail_damaged(error, "its name leads out of the folder");
    Text path = {0};
    Bytes *bytes = store_open(store, join(&path, shelf->folder, key), error);
    text_free(&path);
    *place = (ChunkPlace){bytes, 0, bytes ? bytes->size : 0, 0};
    return bytes || error->kind == ERROR_MISSING;
}

void shelf_expect(const Shelf *shelf, const Load *load, const char *key) {
    ChunkPlace place = {0};
    if (!shelf->is_remote)
        return;
    if (shelf->databases.count) {
        if (find_in_databases(shelf, key, &place, &(Error){0}) && place.bytes)
            bytes_expect(place.bytes, place.offset, MIN(place.size, LIMIT_ZARR_HEADER_BYTES));
    } else if (path_stays_inside(key)) {
        Text path = {0};
        store_expect(load->store, join(&path, shelf->folder, key), 0, 1 << 16);
        text_free(&path);
    }
}

const cJSON *shelf_read_json(const Shelf *shelf, const Load *load, const char *key, Arena *arena,
                             Error *error) {
    ChunkPlace place = {0};
    bool ok = shelf->databases.count ? find_in_databases(shelf, key, &place, error)
                                     : open_key(shelf, load->store, key, &place, error);
    if (!ok)
        return NULL;
    if (!place.bytes) {
        error_set_as(error, ERROR_MISSING, "its %s is missing", text_after_last(key, '/'));
        return NULL;
    }
    if (place.size > LIMIT_ZARR_HEADER_BYTES)
        return fail_null(error, "its %s is over the limit of %s bytes", text_after_last(key, '/'),
                         number_grouped(LIMIT_ZARR_HEADER_BYTES).text);
    return json_read(arena, place.bytes, place.offset, place.size, error);
}

static void remember(Shelf *shelf, const char *key, Bytes *bytes) {
    *map_at(&shelf->opened, arena_string(&shelf->shared->late, key)) = shelf->files.count;
    vec_push(&shelf->files, bytes);
}

bool shelf_find(Shelf *shelf, const char *key, bool may_read, ChunkPlace *place, Error *error) {
    if (shelf->databases.count)
        return find_in_databases(shelf, key, place, error);
    int known = map_get(&shelf->opened, key);
    Bytes *bytes = known == NONE ? NULL : shelf->files.items[known];
    *place = (ChunkPlace){bytes, 0, bytes ? bytes->size : 0, 0};
    Shelving *shared = shelf->shared;
    if (known != NONE || !shared->late_store)
        return true;
    if (!may_read || !open_key(shelf, shared->late_store, key, place, error) ||
        !bytes_confirm(shared->witness, error))
        return false;
    remember(shelf, key, place->bytes);
    return true;
}

static bool list_key(Shelf *shelf, const Load *load, const char *key, int depth,
                     FolderListing *listing, Error *error) {
    Text path = {0};
    bool ok = store_list(load->store, join(&path, shelf->folder, key), listing, error);
    text_free(&path);
    shelf->shared->entries_left -= listing->count + 1;
    if (ok && (shelf->shared->entries_left < 0 || depth > LIMIT_RANK + 1))
        return fail(error, "over the limit of %s files and folders, or too deep",
                    number_grouped(LIMIT_ZARR_ENTRIES).text);
    return ok;
}

/* An archive's store serves the loader alone, and opens a member without a read. */
static bool open_members(Shelf *shelf, const Load *load, const char *key, int depth, Error *error) {
    FolderListing listing;
    bool ok = list_key(shelf, load, key, depth, &listing, error);
    Text inner = {0};
    for (int i = 0; ok && i < listing.count; i++) {
        join(&inner, key, listing.items[i].name);
        ChunkPlace place = {0};
        if (listing.items[i].kind == ENTRY_FOLDER)
            ok = open_members(shelf, load, inner.data, depth + 1, error);
        else
            ok = open_key(shelf, load->store, inner.data, &place, error);
        if (place.bytes)
            remember(shelf, inner.data, place.bytes);
    }
    text_free(&inner);
    return ok;
}

static void add_holding(const Database *database, int first, int end, const char *header,
                        Holding *holding) {
    const Key *no_chunk = keys_find(&database->keys, header);
    for (int i = first; i < end; i++) {
        const Key *key = &database->keys.all.items[i];
        const DataFile *file = &database->files.items[key->file];
        if (key == no_chunk)
            continue;
        bool is_in_same_file = !holding->count++ || holding->file == file->file;
        holding->file = is_in_same_file ? file->file : NONE;
        if (!file->bytes)
            holding->absence = "the file of a chunk is missing or unreadable";
        else if (!bytes_holds(file->bytes, key->offset, key->size))
            holding->absence = ABSENT_CUT;
        holding->stored_size = capped_add(holding->stored_size, key->size);
    }
}

bool shelf_prepare(Shelf *shelf, const Load *load, const char *key, const char *header,
                   Holding *holding, Error *error) {
    *holding = (Holding){.count = shelf->databases.count ? 0 : NONE, .file = NONE};
    if (!shelf->databases.count)
        return shelf->shared->late_store || open_members(shelf, load, key, 0, error);
    Text bound = {0};
    text_add(&bound, key);
    char *last = text_extend(&bound, 1);
    for (int i = 0; i < shelf->databases.count; i++) {
        const Keys *keys = &shelf->databases.items[i]->keys;
        *last = '/';
        int first = *key ? keys_seek(keys, bound.data) : 0;
        *last = '/' + 1;
        int end = *key ? keys_seek(keys, bound.data) : keys->all.count;
        add_holding(shelf->databases.items[i], first, end, header, holding);
    }
    text_free(&bound);
    return true;
}

static void list_in_database(const Database *database, Arena *arena, Messages *keys) {
    Text key = {0};
    for (int i = 0; i < database->keys.all.count; i++) {
        keys_spell(&database->keys, i, &key);
        const char *text = text_string(&key);
        const char *name = text_after_last(text, '/');
        if (text_equal(name, ZARR2_HEADER) || text_equal(name, ZARR3_HEADER))
            vec_push(keys, arena_substring(arena, text, MAX(name - text - 1, 0)));
    }
    text_free(&key);
}

static bool is_array(const Shelf *shelf, const Load *load, const char *key, Arena *arena) {
    Text header = {0};
    Error error;
    bool found = shelf_read_json(shelf, load, join(&header, key, ZARR2_HEADER), arena, &error) ||
                 error.kind != ERROR_MISSING;
    if (!found) {
        const cJSON *json =
            shelf_read_json(shelf, load, join(&header, key, ZARR3_HEADER), arena, &error);
        found = json ? !text_equal(json_string(json, "node_type"), "group")
                     : error.kind != ERROR_MISSING;
    }
    text_free(&header);
    return found;
}

static bool list_in_folder(Shelf *shelf, const Load *load, const char *key, int depth, Arena *arena,
                           Messages *keys, Error *error) {
    if (is_array(shelf, load, key, arena)) {
        vec_push(keys, arena_string(arena, key));
        return true;
    }
    FolderListing listing;
    bool ok = list_key(shelf, load, key, depth, &listing, error);
    Text inner = {0};
    for (int i = 0; ok && i < listing.count; i++)
        if (listing.items[i].kind == ENTRY_FOLDER)
            ok = list_in_folder(shelf, load, join(&inner, key, listing.items[i].name), depth + 1,
                                arena, keys, error);
    text_free(&inner);
    return ok;
}

bool shelf_list_arrays(Shelf *shelf, const Load *load, Arena *arena, Messages *keys, Error *error) {
    for (int i = 0; i < shelf->databases.count; i++)
        list_in_database(shelf->databases.items[i], arena, keys);
    return shelf->databases.count || list_in_folder(shelf, load, "", 0, arena, keys, error);
}
