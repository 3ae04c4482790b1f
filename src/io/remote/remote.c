#include "io/remote/remote.h"

#include "io/local.h"
#include "io/remote/traffic.h"

#include <stdatomic.h>

typedef struct {
    Host *host;
    atomic_int references;
} Remote;

typedef struct {
    Store store;
    Remote *remote;
    Store *local;
} RemoteStore;

typedef struct {
    Bytes bytes;
    Host *host;
    HostEntry found;
} File;

static bool read_file(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error) {
    File *file = (File *)bytes;
    if (offset + (int64_t)size <= file->found.head_size) {
        memcpy(out, file->found.head + offset, size);
        return true;
    }
    return traffic_allows((int64_t)size, error) &&
           file->host->ops->fetch(file->host, bytes->name, &file->found, offset, (int64_t)size, out,
                                  error);
}

static Bytes *open_file(Store *store, const char *path, Error *error) {
    RemoteStore *own = (RemoteStore *)store;
    File *file = arena_new(store->arena, File);
    file->host = own->remote->host;
    if (!file->host->ops->stat(file->host, store->arena, path, &file->found, error))
        return NULL;
    if (file->found.entry.kind != ENTRY_FILE)
        return fail_null(error, "%s: not a regular file", path);
    if (file->found.local_copy)
        return store_open(own->local, file->found.local_copy, error);
    file->bytes =
        (Bytes){.name = path, .size = file->found.entry.size, .read = read_file, .is_remote = true};
    return &file->bytes;
}

static bool stat_path(Store *store, const char *path, FolderEntry *entry, Error *error) {
    Host *host = ((RemoteStore *)store)->remote->host;
    HostEntry found = {0};
    bool ok = host->ops->stat(host, store->arena, path, &found, error);
    *entry = found.entry;
    return ok;
}

static bool list_folder(Store *store, const char *folder, FolderEntries *entries, Error *error) {
    Host *host = ((RemoteStore *)store)->remote->host;
    HostEntries found = {0};
    bool ok = host->ops->list(host, store->arena, folder, store->most_entries, &found, error);
    for (int i = 0; ok && i < found.count; i++)
        vec_push(entries, found.items[i].entry);
    vec_free(&found);
    return ok;
}

static void release(void *data) {
    Remote *remote = data;
    if (--remote->references)
        return;
    remote->host->ops->free(remote->host);
    free(remote);
}

static Store *store_over(Remote *remote, Arena *arena);

static Store *another(Store *store, Arena *arena) {
    return store_over(((RemoteStore *)store)->remote, arena);
}

static Store *store_over(Remote *remote, Arena *arena) {
    static const StoreOps ops = {
        .open = open_file, .stat = stat_path, .list = list_folder, .another = another};
    RemoteStore *own = arena_new(arena, RemoteStore);
    store_init(&own->store, &ops, arena);
    own->store.is_remote = true;
    own->remote = remote;
    own->local = local_store_new(arena);
    remote->references++;
    arena_defer(arena, release, remote);
    return &own->store;
}

Store *remote_store_new(Arena *arena, Host *host) {
    traffic_make_possible();
    Remote *remote = mem_new(Remote);
    remote->host = host;
    return store_over(remote, arena);
}
