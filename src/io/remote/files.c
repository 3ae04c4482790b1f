#include "io/remote/files.h"

#include "io/disk_cache.h"
#include "io/local.h"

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
        vec_free(&file->entries);
        arena_free(&file->answer_arena);
    }
    vec_free(&remote->files);
    map_free(&remote->by_path);
    arena_free(&remote->arena);
    remote->host->ops->free(remote->host);
    free(remote);
}

const char *remote_headers_path(const RemoteFile *file, Arena *arena, Text *key) {
    const Remote *remote = file->remote;
    const HostEntry *found = &file->cached.found;
    if (!remote->headers_folder || !found->version)
        return NULL;
    const char *const names[] = {remote->host->server, file->cached.path, found->version};
    for (int i = 0; i < COUNT_OF(names); i++)
        text_append(key, names[i], strlen(names[i]) + 1);
    text_add_int(key, found->entry.size);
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

static const char *copy_or_null(Arena *arena, const char *text) {
    return text ? arena_string(arena, text) : NULL;
}

/* The first answer stands. */
static void learn(RemoteFile *file, const HostEntry *answer) {
    if (file->is_known)
        return;
    Remote *remote = file->remote;
    HostEntry *found = &file->cached.found;
    *found = (HostEntry){.entry = answer->entry,
                         .version = copy_or_null(&remote->arena, answer->version),
                         .local_copy = copy_or_null(&remote->arena, answer->local_copy)};
    found->entry.name = NULL;
    found->entry.size = MAX(found->entry.size, 0);
    file->is_known = true;
    file->has_copy = found->local_copy;
    int64_t head_size = MIN(answer->head_size, found->entry.size);
    if (head_size > 0)
        cached_set_head(&file->cached, answer->head, head_size);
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
        learn(file, &file->answer);
    vec_free(&file->early);
    arena_free(&file->answer_arena);
}

/* A folder is the same with a slash at its end. The host gets it as it first came. */
static size_t key_length(const char *path) {
    return strlen(path) - (text_ends(path, "/") ? 1 : 0);
}

static RemoteFile *file_at(Remote *remote, const char *path) {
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
           remote->files.items[folder]->is_listed;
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

/* A file that is missing stays so. After any other failure, the next to ask tries again. */
static bool await_answer(RemoteFile *file, Error *error) {
    Task *task = &file->lookup;
    look_up(file);
    cache_send(&file->remote->cache, progress_work());
    task->users++;
    bool is_done = pool_wait(&file->remote->pool, task, error);
    task->users--;
    if (!is_done || file->is_known || task_is_void(task))
        return is_done;
    *error = *task->failure;
    if (!is_missing(file) && !task->users)
        task->state = TASK_IDLE;
    return false;
}

RemoteFile *remote_find(Remote *remote, const char *path, Error *error) {
    RemoteFile *file = file_at(remote, path);
    if (!file->is_known && is_ruled_out(file)) {
        error_set_as(error, ERROR_MISSING, "%s: no such file", path);
        return NULL;
    }
    while (!file->is_known)
        if (!await_answer(file, error))
            return NULL;
    return file;
}

void remote_hint_path(Remote *remote, const char *path, Hint hint) {
    RemoteFile *file = file_at(remote, path);
    if (file->is_known) {
        remote_hint(file, hint);
    } else if (!is_ruled_out(file)) {
        look_up(file);
        if (file->lookup.state != TASK_DONE && file->early.count < MOST_EARLY_HINTS)
            vec_push(&file->early, hint);
    }
}

static bool is_plain_name(const char *name) {
    return *name && !strchr(name, '/') && !text_equal(name, ".") && !text_equal(name, "..");
}

static void learn_entries(RemoteFile *folder, const HostEntries *answers, Arena *scratch) {
    folder->entries.count = 0;
    for (int i = 0; i < answers->count; i++) {
        const char *name = answers->items[i].entry.name;
        if (!is_plain_name(name))
            continue;
        RemoteFile *file = file_at(folder->remote, path_join(scratch, folder->cached.path, name));
        learn(file, &answers->items[i]);
        vec_push(&folder->entries, file);
    }
}

/* On the caller's own thread, which has nothing else to do. */
static bool ask_for_entries(RemoteFile *folder, int most, Error *error) {
    Remote *remote = folder->remote;
    Host *host = remote->host;
    Arena scratch = {0};
    HostEntries answers = {0};
    cache_send(&remote->cache, progress_work());
    uv_mutex_unlock(&remote->pool.lock);
    bool ok = host->ops->list(host, &scratch, folder->cached.path, most, &answers, error);
    uv_mutex_lock(&remote->pool.lock);
    if (ok && !folder->is_listed) {
        learn_entries(folder, &answers, &scratch);
        folder->is_listed = answers.count <= most;
    }
    vec_free(&answers);
    arena_free(&scratch);
    return ok;
}

bool remote_list(Remote *remote, const char *folder, int most, Arena *arena, FolderEntries *entries,
                 Error *error) {
    RemoteFile *own = file_at(remote, folder);
    if (!own->is_listed && !ask_for_entries(own, most, error))
        return false;
    for (int i = 0; i < own->entries.count; i++) {
        const CachedFile *file = &own->entries.items[i]->cached;
        FolderEntry entry = file->found.entry;
        entry.name =
            text_after_last(arena_substring(arena, file->path, key_length(file->path)), '/');
        vec_push(entries, entry);
    }
    return true;
}
