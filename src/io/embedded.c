#include "io/embedded.h"

#include "base/text.h"

#include <errno.h>

typedef struct {
    Store store;
    const Embedded *file;
    const char *path;
} EmbeddedStore;

static bool stat_path(Store *store, const char *path, FolderEntry *entry, Error *error) {
    const EmbeddedStore *own = (const EmbeddedStore *)store;
    if (!text_equal(path, own->path))
        return fail_system(error, path, ENOENT);
    *entry = (FolderEntry){.kind = ENTRY_FILE, .size = (int64_t)own->file->size};
    return true;
}

static Bytes *open_path(Store *store, const char *path, Error *error) {
    FolderEntry entry = {0};
    if (!stat_path(store, path, &entry, error))
        return NULL;
    return bytes_in_memory(store->arena, path, ((EmbeddedStore *)store)->file->bytes, entry.size);
}

static bool list_folder(Store *store, const char *folder, FolderEntries *entries, Error *error) {
    (void)store;
    (void)entries;
    return fail_system(error, folder, ENOENT);
}

Store *embedded_store_new(Arena *arena, const Embedded *file, const char *path) {
    static const StoreOps ops = {.open = open_path, .stat = stat_path, .list = list_folder};
    EmbeddedStore *own = arena_new(arena, EmbeddedStore);
    store_init(&own->store, &ops, arena);
    own->file = file;
    own->path = arena_string(arena, path);
    return &own->store;
}
