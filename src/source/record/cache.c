/* A file is a seal, a line break and the reply. The seal is a hash of the reply, and of the state
 * that the files which it depends on were in. */
#include "source/record/cache.h"

#include "base/hash.h"
#include "base/limits.h"
#include "base/platform.h"
#include "io/disk_cache.h"
#include "io/path.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

enum { SEAL_DIGITS = 16 };

static uint64_t hash_file_state(uint64_t hash, const char *path) {
    struct stat status;
    if (!path || stat(path, &status) != 0)
        return hash_int(hash, 0);
    struct timespec modified = platform_modified(&status);
    hash = hash_int(hash_int(hash, modified.tv_sec), modified.tv_nsec);
    return hash_int(hash_int(hash, status.st_size), status.st_ino);
}

static uint64_t seal_of(const cJSON *reply, const char *text, size_t length) {
    uint64_t hash = hash_bytes(0, text, length);
    const cJSON *file;
    cJSON_ArrayForEach(file, json_get(reply, "depends")) {
        hash = hash_file_state(hash, cJSON_GetStringValue(file));
    }
    return hash;
}

const char *cache_path(Arena *arena, const char *program, const Text *key) {
    const char *folder = disk_cache_folder(arena, "recordings");
    return folder ? disk_cache_path(arena, folder, hash_file_state(0, program), key) : NULL;
}

/* It does not wait for a pipe that has the name. */
static char *read_whole(Arena *arena, const char *path, size_t *size) {
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0)
        return NULL;
    struct stat status;
    char *content = NULL;
    if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) &&
        status.st_size <= LIMIT_KEPT_RECORDINGS) {
        *size = status.st_size;
        content = arena_array(arena, char, *size + 1);
        if (read(descriptor, content, *size) != status.st_size)
            content = NULL;
    }
    close(descriptor);
    return content;
}

const cJSON *cache_read(Arena *arena, const char *path) {
    size_t size = 0;
    const char *content = read_whole(arena, path, &size);
    if (!content || size <= SEAL_DIGITS || content[SEAL_DIGITS] != '\n')
        return NULL;
    const char *text = content + SEAL_DIGITS + 1;
    size_t length = size - SEAL_DIGITS - 1;
    const cJSON *reply = json_parse(arena, text, length, &(Error){0});
    return reply && strtoull(content, NULL, 16) == seal_of(reply, text, length) ? reply : NULL;
}

void cache_write(const char *path, const cJSON *reply, const Text *text) {
    if (SEAL_DIGITS + 1 + text->length > LIMIT_KEPT_RECORDINGS)
        return; /* it would push all others out, and then go itself */
    Text seal = {0};
    text_addf(&seal, "%016" PRIx64 "\n", seal_of(reply, text->data, text->length));
    disk_cache_write(path, &seal, text);
    text_free(&seal);
    Arena scratch = {0};
    disk_cache_trim(path_folder(&scratch, path), LIMIT_KEPT_RECORDINGS);
    arena_free(&scratch);
}
