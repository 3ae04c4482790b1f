#include "formats/torch/archive.h"

#include "formats/format.h"
#include "formats/pickle/imports.h"
#include "formats/torch/dialect.h"
#include "io/tar.h"

#define LEGACY_MAGIC "119547037146038801333356"

enum { COUNT_BYTES = 8 };

/* A tar file of PyTorch's starts with `sys_info`, or with the PAX header of that. */
static bool has_tar_magic(const char *head) {
    return tar_has_magic(head) &&
           (text_equal(head, "sys_info") || text_equal(head, "././@PaxHeader"));
}

bool archive_has_magic(const char *head) {
    return pickle_has_magic(head) || text_starts(head, "L" LEGACY_MAGIC) || has_tar_magic(head);
}

/* The folder's name varies, so PyTorch takes it from the first member. Packers that list folders
 * or add their own files do not disturb this. */
static int folder_length(const Zip *zip) {
    const char *first = zip_member_count(zip) ? zip_member_name(zip, 0) : "";
    const char *slash = strchr(first, '/');
    return slash ? (int)(slash + 1 - first) : 0;
}

int64_t archive_find_in(const Zip *zip, const char *name) {
    Text path = {0};
    if (folder_length(zip))
        text_append(&path, zip_member_name(zip, 0), folder_length(zip));
    text_add(&path, name);
    int64_t index = zip_member_find(zip, text_string(&path));
    text_free(&path);
    return index;
}

bool archive_is_scripted(const Zip *zip) {
    return zip && archive_find_in(zip, "constants.pkl") != NONE;
}

void archive_expect_documents(Zip *zip, const Bytes *bytes) {
    static const char *const ends[] = {".pkl", ".py", ".json", "/byteorder", "/archive_format"};
    for (int64_t i = 0; bytes->is_remote && i < zip_member_count(zip); i++)
        for (int end = 0; end < COUNT_OF(ends); end++)
            if (text_ends(zip_member_name(zip, i), ends[end]))
                zip_member_expect(zip, i, INT64_MAX);
}

bool archive_is_big_endian(Zip *zip) {
    Error ignored;
    char order[4] = "";
    int64_t index = archive_find_in(zip, "byteorder");
    Bytes *member = index == NONE ? NULL : zip_member_open(zip, index, &ignored);
    return member && bytes_read(member, 0, order, 3, &ignored) && text_equal(order, "big");
}

bool archive_read_pickle(Archive *archive, Bytes *source, int64_t at, Error *error) {
    return pickle_read(&archive->pickle, &archive->scratch, source, at, &torch_dialect,
                       archive->progress, error);
}

static bool open_zip(Archive *archive, const char *record, Error *error) {
    Arena *scratch = &archive->scratch;
    int64_t index = archive_find_in(archive->zip, arena_printf(scratch, "%s.pkl", record));
    if (index == NONE)
        return fail(error, "a zip archive without PyTorch's %s.pkl", record);
    archive->layout = LAYOUT_ZIP;
    archive->records = record;
    archive_expect_documents(archive->zip, archive->bytes);
    archive->big_endian = archive_is_big_endian(archive->zip);
    Bytes *member = zip_member_open_document(archive->zip, index, error);
    return member && archive_read_pickle(archive, member, 0, error);
}

Pickled *archive_next_pickle(Archive *archive, int64_t *at, Error *error) {
    Pickle pickle;
    if (!pickle_read(&pickle, &archive->scratch, archive->bytes, *at, &torch_dialect,
                     archive->progress, error))
        return NULL;
    if (pickle.globals->count)
        vec_push(&archive->imports, pickle.globals);
    *at = pickle.end;
    return pickle.root;
}

static void keep_storage(Archive *archive, const char *key, Bytes *storage) {
    *map_at(&archive->storage_keys, key) = archive->storages.count;
    vec_push(&archive->storages, storage);
}

static int64_t storage_size(const StorageId *id, int64_t count) {
    return capped_mul(count, plain_dtypes[id->type->stored].block_bytes);
}

/* `at` is where its count is, and moves past its elements. */
static void place_storage(Archive *archive, const StorageId *id, int64_t count, int64_t *at) {
    Bytes *bytes = archive->bytes;
    int64_t size = storage_size(id, count);
    int64_t start = capped_add(*at, COUNT_BYTES);
    int64_t held = MIN(start, bytes->size);
    keep_storage(archive, id->key,
                 bytes_part(archive->arena, bytes, held, MIN(size, bytes->size - held)));
    *at = capped_add(start, size);
    archive->needed = *at > bytes->size ? *at : 0;
}

bool archive_next_storage(Archive *archive, const StorageId *id, int64_t *at, Error *error) {
    Bytes *bytes = archive->bytes;
    int64_t count = id->count;
    if (!id->type)
        return fail(error, "the size of a %s is not known", id->class_name);
    if (bytes_holds(bytes, *at, COUNT_BYTES) && !bytes_read(bytes, *at, &count, COUNT_BYTES, error))
        return false;
    if (count < 0)
        return fail_damaged(error, "storage '%s' has a negative size", id->key);
    place_storage(archive, id, count, at);
    return true;
}

typedef VEC(StorageId) StorageIds;

/* Storages follow in the order of a list of keys, and only the pickle's ids say their types. */
static bool list_storages(const Archive *archive, const Pickled *keys, StorageIds *listed,
                          Error *error) {
    const Pickled *persistents = archive->pickle.persistents;
    Map ids = {0};
    StorageId id;
    for (int i = persistents->count - 1; i >= 0; i--)
        if (torch_storage_id(persistents->items[i], &id))
            *map_at(&ids, id.key) = i;
    bool ok = true;
    for (int i = 0; ok && pickle_item(keys, i); i++) {
        int found = map_get(&ids, pickle_text(keys->items[i]));
        ok = found != NONE && torch_storage_id(persistents->items[found], &id);
        if (ok)
            vec_push(listed, id);
    }
    map_free(&ids);
    return ok || fail_damaged(error, "it lists a storage that no tensor uses");
}

/* Whether the counts in the ids lead from `at` just to the end of the file. */
static bool ids_fill_file(const Archive *archive, const StorageIds *ids, int64_t at) {
    for (int i = 0; i < ids->count; i++) {
        const StorageId *id = &ids->items[i];
        if (!id->type || id->count < 0)
            return false;
        at = capped_add(capped_add(at, COUNT_BYTES), storage_size(id, id->count));
    }
    return at == archive->bytes->size;
}

/* Each storage starts with its count once more. That is a read for each, which only an odd file
 * needs. */
static bool find_legacy_storages(Archive *archive, Error *error) {
    int64_t at = archive->pickle.end;
    const Pickled *keys = archive_next_pickle(archive, &at, error);
    StorageIds ids = {0};
    bool ok = keys && list_storages(archive, keys, &ids, error);
    bool trusts_ids = ok && ids_fill_file(archive, &ids, at);
    for (int i = 0; ok && i < ids.count; i++) {
        if (trusts_ids)
            place_storage(archive, &ids.items[i], ids.items[i].count, &at);
        else
            ok = archive_next_storage(archive, &ids.items[i], &at, error);
    }
    vec_free(&ids);
    return ok;
}

/* The legacy layout is five pickles: a magic number, a version, facts about the system, the object
 * and its keys. Any other first pickle is the whole file. */
static bool open_pickles(Archive *archive, Error *error) {
    Pickle *pickle = &archive->pickle;
    if (!archive_read_pickle(archive, archive->bytes, 0, error))
        return false;
    if (pickle->root->kind != PICKLE_BIG_INT || !text_equal(pickle->root->text, LEGACY_MAGIC))
        return true;
    archive->layout = LAYOUT_LEGACY;
    vec_push(&archive->imports, pickle->globals);
    int64_t at = pickle->end;
    for (int skipped = 0; skipped < 2; skipped++)
        if (!archive_next_pickle(archive, &at, error))
            return false;
    return archive_read_pickle(archive, archive->bytes, at, error) &&
           find_legacy_storages(archive, error);
}

/* `head` has room for HEAD_BYTES, and is left alone if the zip is open already. */
static bool sniff(Archive *archive, char *head, Error *error) {
    Bytes *bytes = archive->bytes;
    if (archive->zip)
        return true;
    if (!bytes->size)
        return fail_damaged(error, "the file is empty");
    if (!bytes_read(bytes, 0, head, MIN(bytes->size, HEAD_BYTES), error))
        return false;
    if (!zip_has_magic(head))
        return true;
    archive->zip = zip_archive_open(archive->arena, bytes, error);
    return archive->zip;
}

bool archive_open_zip(Archive *archive, Error *error) {
    return sniff(archive, (char[HEAD_BYTES + 1]){0}, error);
}

bool archive_open(Archive *archive, const char *record, Error *error) {
    char head[HEAD_BYTES + 1] = "";
    if (!sniff(archive, head, error))
        return false;
    if (archive->zip)
        return open_zip(archive, record, error);
    return has_tar_magic(head) ? archive_open_tar(archive, error) : open_pickles(archive, error);
}

void archive_record_imports(const Archive *archive, Model *model, int file) {
    pickle_record_imports(model, file, archive->pickle.globals, archive_is_scripted(archive->zip));
    for (int i = 0; i < archive->imports.count; i++)
        pickle_record_imports(model, file, archive->imports.items[i], false);
    if (archive->layout == LAYOUT_PICKLE)
        pickle_record_following(model, file, &archive->pickle, &torch_dialect, archive->progress);
}

void archive_close(Archive *archive) {
    vec_free(&archive->imports);
    map_free(&archive->storage_keys);
    map_free(&archive->view_keys);
    vec_free(&archive->storages);
    vec_free(&archive->views);
    arena_free(&archive->scratch);
}

Bytes *archive_storage(Archive *archive, const char *key, Error *error) {
    int known = map_get(&archive->storage_keys, key);
    if (known != NONE)
        return archive->storages.items[known];
    int64_t index = NONE;
    if (archive->zip) {
        Text name = {0};
        text_addf(&name, "%s/%s", archive->records, key);
        index = archive_find_in(archive->zip, text_string(&name));
        text_free(&name);
    }
    if (index == NONE) {
        error_set_as(error, ERROR_DAMAGED, "its storage '%s' is not in the file", key);
        return NULL;
    }
    Bytes *member = zip_member_open(archive->zip, index, error);
    if (member)
        keep_storage(archive, key, member);
    return member;
}

const View *archive_view(const Archive *archive, const Pickled *persistent) {
    if (!pickle_is(persistent, PICKLE_PERSISTENT))
        return NULL;
    int index = map_get(&archive->view_keys, pickle_text(persistent->items[0]));
    return index == NONE ? NULL : &archive->views.items[index];
}
