/* Files that the Hub's client has downloaded, and the host that has nothing else. */
#include "io/local.h"
#include "io/remote/hub/hub.h"

static const char *snapshot_of(const Hub *hub, Arena *arena, const char *commit) {
    return arena_printf(arena, "%s/snapshots/%s", hub->cached, commit);
}

static bool has_size(Store *local, const char *path, int64_t size) {
    FolderEntry entry;
    return store_stat(local, path, &entry, &(Error){0}) && entry.kind == ENTRY_FILE &&
           entry.size == size;
}

/* A blob may have come with another commit. A cache that cannot have links has no blobs. */
const char *hub_cached_copy(const Hub *hub, Store *local, const char *inside, const HubNode *file) {
    Arena *arena = local->arena;
    const char *blob =
        file->hash ? arena_printf(arena, "%s/blobs/%s", hub->cached, file->hash) : "";
    if (has_size(local, blob, file->size))
        return blob;
    const char *copy = path_join(arena, snapshot_of(hub, arena, hub->commit), inside);
    return has_size(local, copy, file->size) ? copy : NULL;
}

static const char *read_ref(const Hub *hub, Store *local) {
    char *commit = arena_array(local->arena, char, GIT_HASH_DIGITS + 1);
    const char *path = arena_printf(local->arena, "%s/refs/%s", hub->cached, hub->revision);
    Error ignored;
    Bytes *ref = store_open(local, path, &ignored);
    return ref && bytes_read(ref, 0, commit, GIT_HASH_DIGITS, &ignored) ? commit : NULL;
}

const char *hub_cached_snapshot(const Hub *hub, Store *local) {
    if (!hub->cached)
        return NULL;
    bool is_commit = hub_is_hash(hub->revision, GIT_HASH_DIGITS);
    const char *commit = is_commit ? hub->revision : read_ref(hub, local);
    if (!hub_is_hash(commit, GIT_HASH_DIGITS))
        return NULL;
    const char *snapshot = snapshot_of(hub, local->arena, commit);
    return store_has_folder(local, snapshot) ? snapshot : NULL;
}

/* Where the path would be in the cache; "" if nowhere. */
static const char *cached_path(const Hub *hub, Arena *arena, const char *path) {
    const char *inside = hub_inside(hub, arena, path);
    if (!inside || !*hub->commit)
        return "";
    return path_join(arena, snapshot_of(hub, arena, hub->commit), inside);
}

static bool fail_offline(const Hub *hub, const char *path, Error *error) {
    if (error->kind != ERROR_MISSING)
        return false;
    return fail_as(error, ERROR_MISSING,
                   "%s: not in the Hugging Face cache, and %s is set; unset it to use the Hub",
                   path, hub->settings.offline);
}

static HostEntry entry_at(Arena *arena, const char *path, FolderEntry entry) {
    entry.name = arena_string_or_null(arena, entry.name);
    entry.identity = 0; /* the cache links equal files, which on the Hub are two */
    return (HostEntry){entry,
                       .local_copy = entry.kind == ENTRY_FOLDER ? NULL : arena_string(arena, path)};
}

static bool stat_offline(Host *host, Arena *arena, const char *path, HostEntry *found,
                         Error *error) {
    const Hub *hub = (Hub *)host;
    Arena scratch = {0};
    const char *copy = cached_path(hub, &scratch, path);
    FolderEntry entry = {0};
    bool ok = store_stat(local_store_new(&scratch), copy, &entry, error);
    if (ok)
        *found = entry_at(arena, copy, entry);
    arena_free(&scratch);
    return ok || fail_offline(hub, path, error);
}

static bool list_offline(Host *host, Arena *arena, const char *folder, int most, HostEntries *found,
                         Error *error) {
    const Hub *hub = (Hub *)host;
    Arena scratch = {0};
    const char *copy = cached_path(hub, &scratch, folder);
    FolderListing listing;
    bool ok = store_list_up_to(local_store_new(&scratch), copy, most, &listing, error);
    for (int i = 0; i < listing.count; i++) {
        FolderEntry entry = listing.items[i];
        vec_push(found, entry_at(arena, path_join(&scratch, copy, entry.name), entry));
    }
    arena_free(&scratch);
    return ok || fail_offline(hub, folder, error);
}

/* Every file has a local copy, so this is reached only when that has gone. */
static bool fetch_offline(Host *host, const char *path, const HostEntry *file, int64_t offset,
                          int64_t size, void *out, Error *error) {
    (void)file, (void)offset, (void)size, (void)out;
    error->kind = ERROR_MISSING;
    return fail_offline((Hub *)host, path, error);
}

const HostOps hub_offline_ops = {.stat = stat_offline,
                                 .list = list_offline,
                                 .fetch = fetch_offline,
                                 .pinned = hub_pinned,
                                 .free = hub_free};
