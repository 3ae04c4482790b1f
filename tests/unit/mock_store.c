#include "mock_store.h"

#include "base/progress.h"
#include "base/text.h"
#include "io/local.h"

#undef fail /* cmocka has its own */
#include "unit.h"

#include <uv.h>

typedef struct MockFile {
    Bytes bytes;
    MockStore *mock;
    const char *data;
    atomic_bool hinted;
} MockFile;

static bool count_call(MockStore *mock, atomic_int *counter, const char *path, Error *error) {
    ++*counter;
    if (++mock->calls != mock->failing_call)
        return true;
    error_set_as(error, mock->fault, "%s: " MOCK_FAULT, path);
    return false;
}

static bool read_file(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error) {
    MockFile *file = (MockFile *)bytes;
    MockStore *mock = file->mock;
    for (int waited = 0; waited < mock->delay_ms; waited++) {
        mock->waiting = true;
        if (!progress_check(error))
            return false;
        uv_sleep(1);
    }
    if (!count_call(mock, &mock->reads, bytes->name, error))
        return false;
    if (!file->hinted)
        mock->unhinted_reads++;
    mock->bytes_read += (int64_t)size;
    memcpy(out, file->data + offset, size);
    return true;
}

static bool confirm_file(Bytes *bytes, Error *error) {
    (void)error;
    ((MockFile *)bytes)->mock->confirms++;
    return true;
}

static MockFile *find_file(const MockStore *mock, const char *path) {
    for (int i = 0; i < mock->files.count; i++)
        if (text_equal(mock->files.items[i]->bytes.name, path))
            return mock->files.items[i];
    return NULL;
}

/* The rest of the file's path, if it is somewhere inside the folder. */
static const char *part_below(const MockFile *file, const char *folder) {
    const char *path = file->bytes.name;
    size_t length = strlen(folder);
    return text_starts(path, folder) && path[length] == '/' ? path + length + 1 : NULL;
}

static bool say_missing(const char *path, Error *error) {
    error_set_as(error, ERROR_MISSING, "%s: no such file or directory", path);
    return false;
}

static Bytes *open_file(Store *store, const char *path, Error *error) {
    MockStore *mock = (MockStore *)store;
    if (!count_call(mock, &mock->opens, path, error))
        return NULL;
    MockFile *file = find_file(mock, path);
    if (file)
        return &file->bytes;
    say_missing(path, error);
    return NULL;
}

static bool stat_path(Store *store, const char *path, FolderEntry *entry, Error *error) {
    MockStore *mock = (MockStore *)store;
    if (!count_call(mock, &mock->stats, path, error))
        return false;
    const MockFile *file = find_file(mock, path);
    if (file) {
        *entry = (FolderEntry){.kind = ENTRY_FILE, .size = file->bytes.size};
        return true;
    }
    *entry = (FolderEntry){.kind = ENTRY_FOLDER};
    for (int i = 0; i < mock->files.count; i++)
        if (part_below(mock->files.items[i], path))
            return true;
    return say_missing(path, error);
}

static bool list_folder(Store *store, const char *folder, FolderEntries *entries, Error *error) {
    MockStore *mock = (MockStore *)store;
    if (!count_call(mock, &mock->lists, folder, error))
        return false;
    for (int i = 0; i < mock->files.count; i++) {
        const MockFile *file = mock->files.items[i];
        const char *rest = part_below(file, folder);
        if (!rest)
            continue;
        const char *name = arena_substring(store->arena, rest, strcspn(rest, "/"));
        if (!strchr(rest, '/'))
            vec_push(entries, {name, ENTRY_FILE, .size = file->bytes.size});
        else if (!listing_find((FolderListing){entries->items, entries->count}, name))
            vec_push(entries, {name, ENTRY_FOLDER, .size = 0});
    }
    return entries->count || say_missing(folder, error);
}

static void expect_range(Store *store, const char *path, int64_t offset, int64_t size) {
    (void)offset;
    (void)size;
    MockStore *mock = (MockStore *)store;
    mock->hints++;
    MockFile *file = find_file(mock, path);
    if (file)
        file->hinted = true;
}

/* All calls are to be counted in one place. */
static Store *itself(Store *store, Arena *arena) {
    (void)arena;
    return store;
}

static void free_files(void *data) {
    vec_free(&((MockStore *)data)->files);
}

MockStore *mock_store_new(Arena *arena) {
    static const StoreOps ops = {.open = open_file,
                                 .stat = stat_path,
                                 .list = list_folder,
                                 .another = itself,
                                 .expect = expect_range};
    MockStore *mock = arena_new(arena, MockStore);
    store_init(&mock->store, &ops, arena);
    arena_defer(arena, free_files, mock);
    return mock;
}

void mock_store_add(MockStore *mock, const char *path, const void *data, size_t size) {
    Arena *arena = mock->store.arena;
    MockFile *file = arena_new(arena, MockFile);
    file->bytes = (Bytes){.name = arena_string(arena, path),
                          .size = (int64_t)size,
                          .read = read_file,
                          .confirm = confirm_file};
    file->mock = mock;
    file->data = arena_copy(arena, data, size, 1);
    vec_push(&mock->files, file);
}

void mock_store_copy(MockStore *mock, const char *path, const char *local_path) {
    Arena scratch = {0};
    Error error;
    Store *local = local_store_new(&scratch);
    FolderListing listing;
    if (store_list(local, local_path, &listing, &error)) {
        for (int i = 0; i < listing.count; i++)
            mock_store_copy(mock, path_join(&scratch, path, listing.items[i].name),
                            path_join(&scratch, local_path, listing.items[i].name));
    } else {
        Bytes *file = store_open(local, local_path, &error);
        assert_non_null(file);
        char *data = bytes_load(file, 0, file->size, &error);
        assert_non_null(data);
        mock_store_add(mock, path, data, file->size);
        free(data);
    }
    arena_free(&scratch);
}
