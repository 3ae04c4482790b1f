#include "io/remote/files.h"

enum { HINTED_ENTRIES = 999 }; /* a page, as a rule: a longer folder may be a data set */

typedef struct Listing {
    Task task;
    RemoteFile *folder;
    int most; /* for the host to list */
    HostEntries answers;
    Arena arena; /* of those */
    VEC(RemoteFile *) entries;
    bool is_whole;
} Listing;

static bool ask_host(Task *task, Error *error) {
    Listing *listing = (Listing *)task;
    Host *host = listing->folder->remote->host;
    return host->ops->list(host, &listing->arena, listing->folder->cached.path, listing->most,
                           &listing->answers, error);
}

static bool is_plain_name(const char *name) {
    return *name && !strchr(name, '/') && !text_equal(name, ".") && !text_equal(name, "..");
}

static void learn_entries(Listing *listing) {
    const RemoteFile *folder = listing->folder;
    listing->entries.count = 0;
    for (int i = 0; i < listing->answers.count; i++) {
        const HostEntry *answer = &listing->answers.items[i];
        if (!is_plain_name(answer->entry.name))
            continue;
        const char *path = path_join(&listing->arena, folder->cached.path, answer->entry.name);
        RemoteFile *file = remote_file_at(folder->remote, path);
        remote_learn(file, answer);
        vec_push(&listing->entries, file);
    }
    listing->is_whole = listing->answers.count <= listing->most;
}

static void take_answers(Task *task) {
    Listing *listing = (Listing *)task;
    if (!task->failure)
        learn_entries(listing);
    vec_free(&listing->answers);
    arena_free(&listing->arena);
}

static Listing *listing_of(RemoteFile *folder) {
    static const TaskOps ops = {ask_host, take_answers};
    if (!folder->listing) {
        folder->listing = mem_new(Listing);
        *folder->listing = (Listing){{.ops = &ops}, .folder = folder};
    }
    return folder->listing;
}

static bool has_enough(const Listing *listing, int most) {
    bool is_answered = listing->task.state == TASK_DONE && !listing->task.failure;
    return is_answered && (listing->is_whole || listing->most >= most);
}

static void start(Listing *listing, int most) {
    Task *task = &listing->task;
    bool is_short = task->state == TASK_DONE && !task->failure && !has_enough(listing, most);
    if (task->state == TASK_IDLE || task_is_void(task) || is_short) {
        listing->most = most;
        pool_start(&listing->folder->remote->pool, task);
    }
    task->work = progress_work();
}

void remote_hint_listing(RemoteFile *folder) {
    start(listing_of(folder), HINTED_ENTRIES);
}

bool remote_list(RemoteFile *folder, int most, Arena *arena, FolderEntries *entries, Error *error) {
    Listing *listing = listing_of(folder);
    while (!has_enough(listing, most)) {
        start(listing, most);
        cache_send(&folder->remote->cache, progress_work());
        if (!pool_await(&folder->remote->pool, &listing->task, error))
            return false;
    }
    for (int i = 0; i < listing->entries.count; i++) {
        const CachedFile *file = &listing->entries.items[i]->cached;
        char *path = arena_string(arena, file->path);
        if (text_ends(path, "/"))
            path[strlen(path) - 1] = '\0';
        FolderEntry entry = file->found.entry;
        entry.name = text_after_last(path, '/');
        vec_push(entries, entry);
    }
    return true;
}

bool remote_is_listed(const RemoteFile *folder) {
    return folder->listing && folder->listing->is_whole;
}

void remote_free_listing(Listing *listing) {
    if (!listing)
        return;
    free(listing->task.failure);
    vec_free(&listing->answers);
    vec_free(&listing->entries);
    arena_free(&listing->arena);
    free(listing);
}
