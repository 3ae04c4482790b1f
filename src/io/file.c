#include "io/file.h"

#include "base/limits.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

typedef struct File {
    Bytes bytes;
    FilePool *pool;
    struct File *previous;
    struct stat opened;
    int descriptor, readers; /* under the pool's lock */
} File;

struct FilePool {
    Arena *arena;
    File *latest;
    uv_mutex_t lock;
    File *holders[LIMIT_OPEN_FILES];
    int next_holder;
    bool trusting;
};

static void close_pool(void *data) {
    FilePool *pool = data;
    for (File *file = pool->latest; file; file = file->previous)
        if (file->descriptor >= 0)
            close(file->descriptor);
    uv_mutex_destroy(&pool->lock);
}

FilePool *file_pool_new(Arena *arena) {
    FilePool *pool = arena_new(arena, FilePool);
    pool->arena = arena;
    uv_mutex_init(&pool->lock);
    arena_defer(arena, close_pool, pool);
    return pool;
}

/* Takes the oldest idle descriptor's place. If all are in use, the file stays open unlisted. */
static void take_place(File *file) {
    FilePool *pool = file->pool;
    for (int tries = 0; tries < LIMIT_OPEN_FILES; tries++) {
        File **place = &pool->holders[pool->next_holder];
        pool->next_holder = (pool->next_holder + 1) % LIMIT_OPEN_FILES;
        if (*place && (*place)->readers)
            continue;
        if (*place) {
            close((*place)->descriptor);
            (*place)->descriptor = -1;
        }
        *place = file;
        return;
    }
}

static int acquire(File *file, Error *error) {
    uv_mutex_lock(&file->pool->lock);
    if (file->descriptor < 0) {
        /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
        file->descriptor = open(file->bytes.name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
        if (file->descriptor < 0)
            error_set(error, "%s: %s", file->bytes.name, uv_strerror(-errno));
        else
            take_place(file);
    }
    int descriptor = file->descriptor;
    file->readers += descriptor >= 0;
    uv_mutex_unlock(&file->pool->lock);
    return descriptor;
}

static void release(File *file) {
    uv_mutex_lock(&file->pool->lock);
    file->readers--;
    uv_mutex_unlock(&file->pool->lock);
}

static bool same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* `now` is NULL when the file is gone. */
static bool check_unchanged(const File *file, const struct stat *now, Error *error) {
    const struct stat *then = &file->opened;
    const char *change = NULL;
    if (!now || (!now->st_nlink && then->st_nlink) || !same_file(now, then))
        change = path_exists(file->bytes.name) ? "replaced" : "deleted";
    else if (now->st_size < then->st_size)
        change = "cut short";
    else if (now->st_size > then->st_size || now->st_mtim.tv_sec != then->st_mtim.tv_sec ||
             now->st_mtim.tv_nsec != then->st_mtim.tv_nsec)
        change = "written to";
    return !change || fail(error, "%s: was %s after it was opened", file->bytes.name, change);
}

static bool read_file(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error) {
    File *file = (File *)bytes;
    int descriptor = acquire(file, error);
    if (descriptor < 0)
        return false;
    size_t done = 0;
    int cause = 0;
    while (done < size && !cause) {
        ssize_t got = pread(descriptor, (char *)out + done, size - done, offset + (int64_t)done);
        if (got > 0)
            done += got;
        else if (!got || errno != EINTR)
            cause = got ? -errno : UV_EOF;
    }
    struct stat now;
    bool unchanged = (file->pool->trusting && !cause) ||
                     check_unchanged(file, fstat(descriptor, &now) == 0 ? &now : NULL, error);
    release(file);
    return unchanged && (!cause || fail(error, "%s: %s", bytes->name, uv_strerror(cause)));
}

Bytes *file_open(FilePool *pool, const char *path, Error *error) {
    File *file = arena_new(pool->arena, File);
    *file = (File){
        .bytes = {arena_string(pool->arena, path), 0, read_file}, .pool = pool, .descriptor = -1};
    struct stat link;
    if (stat(path, &file->opened) != 0) {
        const char *cause = uv_strerror(-errno);
        return fail_null(error, "%s: %s", path,
                         lstat(path, &link) == 0 ? "a link to a file that is missing" : cause);
    }
    if (!S_ISREG(file->opened.st_mode))
        return fail_null(error, "%s: not a regular file", path);
    if (acquire(file, error) < 0)
        return NULL;
    release(file);
    file->bytes.size = file->opened.st_size;
    file->previous = pool->latest;
    pool->latest = file;
    return &file->bytes;
}

bool file_pool_holds(const FilePool *pool, const char *path) {
    struct stat other;
    if (stat(path, &other) != 0)
        return false;
    for (const File *file = pool->latest; file; file = file->previous)
        if (same_file(&file->opened, &other))
            return true;
    return false;
}

void file_pool_trust(FilePool *pool, bool trust) {
    pool->trusting = trust;
}

bool path_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool path_is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

char *path_join(Arena *arena, const char *folder, const char *name) {
    if (text_equal(folder, "."))
        return arena_string(arena, name);
    return arena_printf(arena, "%s%s%s", folder, text_ends(folder, "/") ? "" : "/", name);
}

char *path_folder(Arena *arena, const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? arena_substring(arena, path, MAX(slash - path, 1)) : arena_string(arena, ".");
}

const char *path_simplify(Arena *arena, const char *relative) {
    if (!strchr(relative, '/'))
        return relative;
    char *simple = arena_string(arena, relative), *end = simple;
    for (const char *at = relative; *at;) {
        bool starts_name = end == simple || end[-1] == '/';
        if (starts_name && (*at == '/' || text_starts(at, "./")))
            at++;
        else
            *end++ = *at++;
    }
    *end = '\0';
    return simple;
}

bool path_stays_inside(const char *relative) {
    return *relative && *relative != '/' && !text_equal(relative, "..") &&
           !text_starts(relative, "../") && !text_ends(relative, "/..") &&
           !strstr(relative, "/../");
}
