#include "io/local.h"

#include "base/limits.h"
#include "base/platform.h"
#include "base/progress.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>
#include <uv.h>

enum { STRETCH_BYTES = 4 << 20 }; /* of a long read, between two looks at whether it is wanted */

typedef struct Local Local;

typedef struct File {
    Bytes bytes;
    Local *local;
    struct File *previous;
    struct stat opened;
    int descriptor, readers; /* under the store's lock */
} File;

struct Local {
    Store store;
    File *latest;
    uv_mutex_t lock;
    File *holders[LIMIT_OPEN_FILES];
    int next_holder;
};

/* Closes the descriptor of the file in this place. False if it is being read. */
static bool vacate(File **place) {
    File *file = *place;
    if (file && file->readers)
        return false;
    if (file) {
        close(file->descriptor);
        file->descriptor = NONE;
    }
    *place = NULL;
    return true;
}

/* Takes the oldest idle descriptor's place. If all are in use, the file stays open unlisted. */
static void take_place(File *file) {
    Local *local = file->local;
    for (int tries = 0; tries < LIMIT_OPEN_FILES; tries++) {
        File **place = &local->holders[local->next_holder];
        local->next_holder = (local->next_holder + 1) % LIMIT_OPEN_FILES;
        if (vacate(place)) {
            *place = file;
            return;
        }
    }
}

/* Until the release, the file keeps its descriptor. */
static bool acquire(File *file, Error *error) {
    uv_mutex_lock(&file->local->lock);
    if (file->descriptor == NONE) {
        /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
        file->descriptor = open(file->bytes.name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
        if (file->descriptor == NONE)
            error_set_system(error, file->bytes.name, errno);
        else
            take_place(file);
    }
    bool is_open = file->descriptor != NONE;
    if (is_open)
        file->readers++;
    uv_mutex_unlock(&file->local->lock);
    return is_open;
}

static void release(File *file) {
    uv_mutex_lock(&file->local->lock);
    file->readers--;
    uv_mutex_unlock(&file->local->lock);
}

static bool same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool same_time(struct timespec a, struct timespec b) {
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* What has happened to the file since it was opened, or NULL. */
static const char *find_change(const File *file) {
    const struct stat *then = &file->opened;
    struct stat now;
    bool unlinked = fstat(file->descriptor, &now) != 0 || (!now.st_nlink && then->st_nlink);
    if (unlinked || !same_file(&now, then))
        return local_has(file->bytes.name) ? "replaced" : "deleted";
    if (now.st_size < then->st_size)
        return "cut short";
    if (now.st_size > then->st_size || !same_time(platform_modified(&now), platform_modified(then)))
        return "written to";
    return NULL;
}

static bool read_range(const File *file, int64_t offset, char *out, size_t size, Error *error) {
    for (size_t done = 0; done < size;) {
        if (!progress_check(error))
            return false;
        size_t wanted = MIN(size - done, STRETCH_BYTES);
        ssize_t got = pread(file->descriptor, out + done, wanted, offset + (int64_t)done);
        if (got > 0)
            done += got;
        else if (!got)
            return fail_damaged(error, "%s: end of file", file->bytes.name);
        else if (errno != EINTR)
            return fail_system(error, file->bytes.name, errno);
    }
    return true;
}

static bool check_unchanged(const File *file, Error *error) {
    const char *change = find_change(file);
    return !change || fail_as(error, ERROR_CHANGED, "%s: was %s after it was opened",
                              file->bytes.name, change);
}

static bool read_file(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error) {
    File *file = (File *)bytes;
    if (!acquire(file, error))
        return false;
    bool ok = read_range(file, offset, out, size, error);
    if (!ok && error->kind != ERROR_CANCELLED)
        check_unchanged(file, error); /* a change is the better explanation */
    release(file);
    return ok;
}

static bool confirm_file(Bytes *bytes, Error *error) {
    File *file = (File *)bytes;
    if (!acquire(file, error))
        return false;
    bool ok = check_unchanged(file, error);
    release(file);
    return ok;
}

static bool look_up(const char *path, struct stat *status, Error *error) {
    if (stat(path, status) == 0)
        return true;
    error_set_system(error, path, errno);
    if (lstat(path, status) == 0)
        error_set_as(error, error->kind, "%s: a link to a file that is missing", path);
    return false;
}

/* Looks first, since opening a pipe or a device is not without effect. */
static Bytes *open_file(Store *store, const char *path, Error *error) {
    Local *local = (Local *)store;
    struct stat status;
    if (!look_up(path, &status, error))
        return NULL;
    if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode))
        return fail_null(error,
                         "%s: a pipe, not a regular file; save it to a file first, or pipe a model "
                         "document in and write - for it",
                         path);
    if (!S_ISREG(status.st_mode))
        return fail_null(error, "%s: not a regular file", path);
    File *file = arena_new(store->arena, File);
    *file = (File){
        .bytes = {.name = path, .size = status.st_size, .read = read_file, .confirm = confirm_file},
        .local = local,
        .previous = local->latest,
        .opened = status,
        .descriptor = NONE};
    if (!acquire(file, error))
        return NULL;
    release(file);
    local->latest = file;
    return &file->bytes;
}

static FolderEntry entry_of(const struct stat *status) {
    struct timespec time = platform_modified(status);
    FolderEntry entry = {
        .kind = S_ISDIR(status->st_mode) ? ENTRY_FOLDER : ENTRY_OTHER,
        .identity = status->st_ino ? hash_int(hash_int(0, status->st_dev), status->st_ino) : 0,
        .modified = capped_add(capped_mul(time.tv_sec, 1000000000), time.tv_nsec)};
    if (S_ISREG(status->st_mode)) {
        entry.kind = ENTRY_FILE;
        entry.size = status->st_size;
    }
    return entry;
}

static bool stat_path(Store *store, const char *path, FolderEntry *entry, Error *error) {
    (void)store;
    struct stat status;
    if (!look_up(path, &status, error))
        return false;
    *entry = entry_of(&status);
    return true;
}

static bool list_folder(Store *store, const char *folder, FolderEntries *entries, Error *error) {
    DIR *listing = opendir(folder);
    if (!listing)
        return fail_system(error, folder, errno);
    for (const struct dirent *found; progress_check(error) && (found = readdir(listing));) {
        if (text_equal(found->d_name, ".") || text_equal(found->d_name, ".."))
            continue;
        struct stat status;
        FolderEntry entry = {.kind = ENTRY_BROKEN};
        if (fstatat(dirfd(listing), found->d_name, &status, 0) == 0)
            entry = entry_of(&status);
        entry.name = arena_string(store->arena, found->d_name);
        vec_push(entries, entry);
        if (entries->count > store->most_entries)
            break;
    }
    closedir(listing);
    return progress_check(error);
}

static bool holds(const Store *store, const char *path) {
    struct stat other;
    if (stat(path, &other) != 0)
        return false;
    for (const File *file = ((const Local *)store)->latest; file; file = file->previous)
        if (same_file(&file->opened, &other))
            return true;
    return false;
}

static void rest(Store *store) {
    Local *local = (Local *)store;
    uv_mutex_lock(&local->lock);
    for (int i = 0; i < LIMIT_OPEN_FILES; i++)
        vacate(&local->holders[i]);
    uv_mutex_unlock(&local->lock);
}

static void close_files(void *data) {
    Local *local = data;
    for (const File *file = local->latest; file; file = file->previous)
        if (file->descriptor != NONE)
            close(file->descriptor);
    uv_mutex_destroy(&local->lock);
}

static Store *another(Store *store, Arena *arena) {
    (void)store;
    return local_store_new(arena);
}

/* It takes no hints: the system reads ahead by itself, and on a warm disk posix_fadvise costs up to
 * a quarter of the read. */
static const StoreOps local_ops = {.open = open_file,
                                   .stat = stat_path,
                                   .list = list_folder,
                                   .another = another,
                                   .holds = holds,
                                   .rest = rest};

Store *local_store_new(Arena *arena) {
    Local *local = arena_new(arena, Local);
    store_init(&local->store, &local_ops, arena);
    uv_mutex_init(&local->lock);
    arena_defer(arena, close_files, local);
    return &local->store;
}

bool local_has(const char *path) {
    return access(path, F_OK) == 0;
}
