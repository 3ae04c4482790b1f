#include "io/remote/remote.h"

#include "io/disk_cache.h"
#include "io/local.h"
#include "io/remote/files.h"
#include "io/remote/traffic.h"

typedef struct File File;

typedef struct {
    Store store;
    Remote *remote;
    Store *local; /* for the files that this machine has too */
    File *latest;
    int64_t logged_bytes; /* by all of its files; under the lock */
} RemoteStore;

struct File {
    Bytes bytes;
    RemoteStore *store;
    RemoteFile *shared;
    const KeptHeaders *kept;
    File *previous;
    HeaderLog log; /* under the lock */
};

static void lock(RemoteStore *own) {
    uv_mutex_lock(&own->remote->pool.lock);
}

/* Work learns here that it is cancelled, so this is where its requests are stopped. */
static void unlock(RemoteStore *own) {
    Error cancelled;
    if (!progress_check(&cancelled))
        cache_abandon(&own->remote->cache, progress_work());
    uv_mutex_unlock(&own->remote->pool.lock);
}

/* Past the limit, the rest is kept by a later run, which has no need to log this part. */
static void log_header(File *file, int64_t offset, int64_t size, const void *data) {
    RemoteStore *own = file->store;
    if (own->logged_bytes + size <= LIMIT_REMOTE_MEMORY)
        own->logged_bytes += headers_note(&file->log, offset, size, data);
}

static bool read_file(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error) {
    File *file = (File *)bytes;
    if (headers_read(file->kept, offset, (int64_t)size, out))
        return true;
    bool is_header = file->store->store.in_headers;
    lock(file->store);
    if (is_header)
        file->shared->lacks_headers = true;
    bool ok = cached_read(&file->shared->cached, offset, (int64_t)size, out, error);
    if (ok && is_header)
        log_header(file, offset, (int64_t)size, out);
    unlock(file->store);
    return ok;
}

static Hint new_hint(const RemoteStore *own, int64_t offset, int64_t size) {
    return (Hint){offset, size, progress_work(), own->store.in_headers};
}

static void expect_file(Bytes *bytes, int64_t offset, int64_t size) {
    File *file = (File *)bytes;
    lock(file->store);
    remote_hint(file->shared, new_hint(file->store, offset, size));
    uv_mutex_unlock(&file->store->remote->pool.lock);
}

/* The path as the host is to see it. Folder rules also climb, and must not leave the server. */
static const char *host_path(const RemoteStore *own, Arena *arena, const char *path, Error *error) {
    const char *root = own->remote->host->root;
    size_t length = path_origin_length(root);
    if (text_equal(path, root))
        return path;
    if (path_origin_length(path) != length || strncmp(path, root, length) != 0 ||
        strstr(path, "/../") || text_ends(path, "/..")) {
        error_set_as(error, ERROR_MISSING, "%s: no such file", path);
        return NULL;
    }
    char *plain = arena_string(arena, path);
    for (char *dot = strstr(plain, "/./"); dot; dot = strstr(dot, "/./"))
        memmove(dot, dot + 2, strlen(dot + 2) + 1);
    return plain;
}

static RemoteFile *find(RemoteStore *own, const char *path, Error *error) {
    path = host_path(own, own->store.arena, path, error);
    lock(own);
    RemoteFile *file = path ? remote_find(own->remote, path, error) : NULL;
    unlock(own);
    return file;
}

/* NULL unless the copy is there, and has the size that it should. */
static Bytes *open_copy(RemoteStore *own, const HostEntry *found) {
    Bytes *copy = found->local_copy ? store_open(own->local, found->local_copy, &(Error){0}) : NULL;
    return copy && copy->size == found->entry.size ? copy : NULL;
}

static Bytes *open_file(Store *store, const char *path, Error *error) {
    RemoteStore *own = (RemoteStore *)store;
    RemoteFile *shared = find(own, path, error);
    if (!shared)
        return NULL;
    const HostEntry *found = &shared->cached.found;
    if (found->entry.kind != ENTRY_FILE)
        return fail_null(error, "%s: not a regular file", path);
    Bytes *copy = open_copy(own, found);
    if (copy || !progress_check(error))
        return copy;
    File *file = arena_new(store->arena, File);
    Bytes bytes = {path, found->entry.size, read_file, .expect = expect_file, .is_remote = true};
    lock(own);
    shared->has_copy = false;
    remote_seek_headers(shared);
    *file = (File){bytes, own, shared, shared->kept, .previous = own->latest};
    unlock(own);
    own->latest = file;
    return &file->bytes;
}

static bool stat_path(Store *store, const char *path, FolderEntry *entry, Error *error) {
    const RemoteFile *file = find((RemoteStore *)store, path, error);
    if (file)
        *entry = file->cached.found.entry;
    return file;
}

static bool list_folder(Store *store, const char *folder, FolderEntries *entries, Error *error) {
    RemoteStore *own = (RemoteStore *)store;
    folder = host_path(own, store->arena, folder, error);
    lock(own);
    bool ok = folder && remote_list(remote_file_at(own->remote, folder), store->most_entries,
                                    store->arena, entries, error);
    unlock(own);
    return ok;
}

static void expect_path(Store *store, const char *path, int64_t offset, int64_t size) {
    RemoteStore *own = (RemoteStore *)store;
    Arena scratch = {0};
    path = host_path(own, &scratch, path, &(Error){0});
    lock(own);
    if (path)
        remote_hint_path(own->remote, path, new_hint(own, offset, size));
    unlock(own);
    arena_free(&scratch);
}

static void expect_listing(Store *store, const char *folder) {
    RemoteStore *own = (RemoteStore *)store;
    folder = host_path(own, store->arena, folder, &(Error){0});
    lock(own);
    if (folder)
        remote_hint_listing(remote_file_at(own->remote, folder));
    unlock(own);
}

static bool holds(const Store *store, const char *path) {
    return store_holds(((const RemoteStore *)store)->local, path);
}

static void rest(Store *store) {
    store_rest(((RemoteStore *)store)->local);
}

static bool keep_headers(File *file) {
    Arena scratch = {0};
    Text key = {0};
    const char *path = remote_headers_path(file->shared, &scratch, &key);
    bool is_kept = path && file->log.ranges.count && progress_check(&(Error){0});
    if (is_kept)
        headers_save(&file->log, file->kept, path, &key);
    text_free(&key);
    arena_free(&scratch);
    return is_kept;
}

static void end_headers(Store *store) {
    RemoteStore *own = (RemoteStore *)store;
    bool has_written = false;
    for (File *file = own->latest; file; file = file->previous) {
        if (keep_headers(file))
            has_written = true;
        headers_free(&file->log);
    }
    own->logged_bytes = 0;
    if (has_written)
        disk_cache_trim(own->remote->headers_folder, LIMIT_KEPT_HEADERS);
}

static void release(void *data) {
    Remote *remote = data;
    if (!--remote->references)
        remote_free(remote);
}

static Store *store_over(Remote *remote, Arena *arena);

static Store *another(Store *store, Arena *arena) {
    return store_over(((RemoteStore *)store)->remote, arena);
}

static Store *store_over(Remote *remote, Arena *arena) {
    static const StoreOps ops = {.open = open_file,
                                 .stat = stat_path,
                                 .list = list_folder,
                                 .another = another,
                                 .expect = expect_path,
                                 .expect_listing = expect_listing,
                                 .holds = holds,
                                 .rest = rest,
                                 .end_headers = end_headers};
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
    return store_over(remote_new(host), arena);
}
