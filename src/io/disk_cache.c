#include "io/disk_cache.h"

#include "io/local.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LEAST_FILE_BYTES = 16 << 10 }; /* what a small file counts for, which bounds their number */

const char *disk_cache_folder(Arena *arena, const char *kind) {
    const char *folder = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    if (!folder || *folder != '/')
        folder = home && *home == '/' ? path_join(arena, home, ".cache") : NULL;
    return folder ? arena_printf(arena, "%s/tenscope/%s", folder, kind) : NULL;
}

const char *disk_cache_path(Arena *arena, const char *folder, uint64_t seed, const Text *key) {
    return arena_printf(arena, "%s/%016" PRIx64 "%016" PRIx64, folder,
                        hash_bytes(seed, key->data, key->length),
                        hash_bytes(~seed, key->data, key->length));
}

static void make_folders_above(const char *path) {
    char *folder = mem_string(path);
    for (char *slash = strchr(folder + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(folder, S_IRWXU);
        *slash = '/';
    }
    free(folder);
}

static int create(const char *path) {
    return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
}

/* A regular file takes all of a write, unless the disk is full. */
static bool write_text(int descriptor, const Text *text) {
    return write(descriptor, text_string(text), text->length) == (ssize_t)text->length;
}

void disk_cache_write(const char *path, const Text *first, const Text *second) {
    Text partial = {0};
    text_addf(&partial, "%s.%d", path, (int)getpid());
    int descriptor = create(partial.data);
    if (descriptor < 0) {
        make_folders_above(path);
        descriptor = create(partial.data);
    }
    if (descriptor >= 0) {
        bool is_whole = write_text(descriptor, first) && write_text(descriptor, second);
        if (close(descriptor) != 0 || !is_whole || rename(partial.data, path) != 0)
            unlink(partial.data);
    }
    text_free(&partial);
}

static int newest_first(const void *a, const void *b) {
    return COMPARE(((const FolderEntry *)b)->modified, ((const FolderEntry *)a)->modified);
}

void disk_cache_trim(const char *folder, int64_t most_bytes) {
    Arena scratch = {0};
    FolderListing listing;
    store_list(local_store_new(&scratch), folder, &listing, &(Error){0});
    FolderEntry *entries = arena_copy(&scratch, listing.items, listing.count, sizeof *entries);
    qsort(entries, listing.count, sizeof *entries, newest_first);
    int64_t total = 0;
    for (int i = 0; i < listing.count; i++) {
        total = capped_add(total, MAX(entries[i].size, LEAST_FILE_BYTES));
        if (total > most_bytes)
            unlink(path_join(&scratch, folder, entries[i].name));
    }
    arena_free(&scratch);
}
