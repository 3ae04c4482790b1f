#include "io/remote/files.h"

#include "io/disk_cache.h"
#include "io/local.h"

#include <inttypes.h>

enum { MOST_EARLY_HINTS = 16 };

Remote *remote_new(Host *host) {
    Remote *remote = mem_new(Remote);
    remote->host = host;
    pool_init(&remote->pool);
    cache_init(&remote->cache, &remote->pool, host);
    remote->headers_folder = disk_cache_folder(&remote->arena, "headers");
    remote->disk = local_store_new(&remote->arena);
    return remote;
}

void remote_free(Remote *remote) {
    pool_close(&remote->pool);
    for (int i = 0; i < remote->files.count; i++) {
        RemoteFile *file = remote->files.items[i];
        cached_free(&file->cached);
        free(file->lookup.failure);
        vec_free(&file->early);
        remote_free_listing(file->listing);
        arena_free(&file->answer_arena);
    }
    vec_free(&remote->files);
    map_free(&remote->by_path);
    arena_free(&remote->arena);
    remote->host->ops->free(remote->host);
    free(remote);
}

/* A date, and many an ETag, stays when a file is written twice in a second, or gets its time from a
 * package. So the first bytes are part of the key, where they came anyway. */
const char *remote_headers_path(const RemoteFile *file, Arena *arena, Text *key) {
    const Remote *remote = file->remote;
    const HostEntry *found = &file->cached.found;
    if (!remote->headers_folder || !found->version)
        return NULL;
    const char *const names[] = {remote->host->server, file->cached.path, found->version};
    for (int i = 0; i < COUNT_OF(names); i++)
        text_append(key, names[i], strlen(names[i]) + 1);
    text_addf(key, "%" PRId64 " %" PRIx64, found->entry.size, file->head_hash);
    return disk_cache_path(arena, remote->headers_folder, 0, key);
}

void remote_seek_headers(RemoteFile *file) {
    if (file->was_sought)
        return;
    file->was_sought = true;
    Remote *remote = file->remote;
    Text key = {0};
    const char *path = remote_headers_path(file, &remote->arena, &key);
    Bytes *bytes = path ? store_open(remote->disk, path, &(Error){0}) : NULL;
    file->kept = bytes ? headers_load(&remote->arena, bytes, &key) : NULL;
    text_free(&key);
}

/* Hints of headers are guesses, which reach past what was read and kept. */
void remote_hint(RemoteFile *file, Hint hint) {
    const FolderEntry *entry = &file->cached.found.entry;
    int64_t offset = hint.offset < 0 ? MAX(entry->size + hint.offset, 0) : hint.offset;
    int64_t size = MIN(hint.size, entry->size - offset);
    if (entry->kind != ENTRY_FILE || file->has_copy || size <= 0)
        return;
    remote_seek_headers(file);
    bool may_be_kept = hint.is_header && file->kept && !file->lacks_headers;
    if (!may_be_kept && !headers_hold(file->kept, offset, size))
        cached_hint(&file->cached, offset, size, hint.work);
}

void remote_learn(RemoteFile *file, const HostEntry *answer) {
    if (file->is_known)
        return;
    Remote *remote = file->remote;
    HostEntry *found = &file->cached.found;
    *found = (HostEntry){.entry = answer->entry,
                         .version = arena_string_or_null(&remote->arena, answer->version),
                         .local_copy = arena_string_or_null(&remote->arena, answer->local_copy)};
    found->entry.name = NULL;
    found->entry.size = MAX(found->entry.size, 0);
    file->is_known = true;
    file->has_copy = found->local_copy;
    int64_t head_size = MIN(answer->head_size, found->entry.size);
    if (head_size > 0) {
        file->head_hash = hash_bytes(0, answer->head, head_size);
        cached_offer_head(&file->cached, answer->head, head_size);
    }
    for (int i = 0; i < file->early.count; i++)
        remote_hint(file, file->early.items[i]);
    if (file->early.count)
        cache_send(&remote->cache, vec_last(&file->early)->work);
    vec_free(&file->early);
}

static bool ask_host(Task *task, Error *error) {
    RemoteFile *file = (RemoteFile *)task;
    Host *host = file->remote->host;
    file->answer = (HostEntry){0};
    return host->ops->stat(host, &file->answer_arena, file->cached.path, &file->answer, error);
}

static void take_answer(Task *task) {
    RemoteFile *file = (RemoteFile *)task;
    if (!task->failure)
        remote_learn(file, &file->answer);
    vec_free(&file->early);
    arena_free(&file->answer_arena);
}

/* A folder is the same with a slash at its end. The host gets it as it first came. */
static size_t key_length(const char *path) {
    return strlen(path) - (text_ends(path, "/") ? 1 : 0);
}

RemoteFile *remote_file_at(Remote *remote, const char *path) {
    static const TaskOps ops = {ask_host, take_answer};
    int known = map_find(&remote->by_path, 0, path, key_length(path));
    if (known != NONE)
        return remote->files.items[known];
    RemoteFile *file = arena_new(&remote->arena, RemoteFile);
    path = arena_string(&remote->arena, path);
    *file = (RemoteFile){{.ops = &ops}, remote, .cached = {&remote->cache, .path = path}};
    *map_entry(&remote->by_path, 0, path, key_length(path)) = remote->files.count;
    vec_push(&remote->files, file);
    return file;
}

/* True when it is known not to be there, without asking. */
static bool is_ruled_out(const RemoteFile *file) {
    const Remote *remote = file->remote;
    const char *path = file->cached.path;
    size_t length = key_length(path);
    while (length && path[--length] != '/')
        continue;
    int folder = map_find(&remote->by_path, 0, path, length);
    return !remote->host->lists_only_some && folder != NONE &&
           remote_is_listed(remote->files.items[folder]);
}

static bool is_missing(const RemoteFile *file) {
    return file->lookup.failure && file->lookup.failure->kind == ERROR_MISSING;
}

static void look_up(RemoteFile *file) {
    Task *task = &file->lookup;
    if (task->state == TASK_IDLE || (task_is_void(task) && !is_missing(file)))
        pool_start(&file->remote->pool, task);
    task->work = progress_work();
}

RemoteFile *remote_find(Remote *remote, const char *path, Error *error) {
    RemoteFile *file = remote_file_at(remote, path);
    if (!file->is_known && is_ruled_out(file)) {
        error_set_as(error, ERROR_MISSING, "%s: no such file", path);
        return NULL;
    }
    while (!file->is_known) {
        look_up(file);
        cache_send(&remote->cache, progress_work());
        if (!pool_await(&remote->pool, &file->lookup, error))
            return NULL;
    }
    return file;
}

void remote_hint_path(Remote *remote, const char *path, Hint hint) {
    RemoteFile *file = remote_file_at(remote, path);
    if (file->is_known) {
        remote_hint(file, hint);
    } else if (!is_ruled_out(file)) {
        look_up(file);
        if (file->lookup.state != TASK_DONE && file->early.count < MOST_EARLY_HINTS)
            vec_push(&file->early, hint);
    }
}
