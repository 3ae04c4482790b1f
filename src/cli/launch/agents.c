#include "cli/launch/agents.h"

#include "base/hash.h"
#include "base/platform.h"
#include "io/disk_cache.h"
#include "io/embedded.h"
#include "io/path.h"
#include "live/link.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

static bool holds(const char *path, const Text *content) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return false;
    char *found = mem_array(char, content->length + 1);
    bool is_same = fread(found, 1, content->length + 1, file) == content->length &&
                   memcmp(found, content->data, content->length) == 0;
    free(found);
    fclose(file);
    return is_same;
}

/* A process that has the old file loaded keeps it, since the new one takes its name at once. */
static bool unpack(const char *path, const void *bytes, size_t size) {
    const Text content = {(char *)bytes, size, 0};
    if (holds(path, &content))
        return true;
    disk_cache_write(path, &content, &(Text){0});
    return holds(path, &content);
}

static bool is_private(const char *folder) {
    struct stat status;
    return lstat(folder, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & 077);
}

/* Nothing in a path that has a separator of LD_PRELOAD can be preloaded. */
static bool can_hold_code(Arena *arena, const char *folder) {
    if (!folder || *folder != '/' || strpbrk(folder, " :$"))
        return false;
    return unpack(path_join(arena, folder, ".agents"), "", 0) && is_private(folder) &&
           platform_can_run_from(folder);
}

/* Hardened systems forbid code under /tmp, and a container may have no home to write to. */
static const char *choose_folder(Arena *arena, Error *error) {
    Text sockets = {0};
    bool is_safe = link_folder(&sockets, error);
    const char *first = arena_string(arena, sockets.data);
    text_free(&sockets);
    if (!is_safe)
        return NULL;
    if (can_hold_code(arena, first))
        return first;
    const char *second = disk_cache_folder(arena, "agents");
    if (can_hold_code(arena, second))
        return second;
    return fail_null(error,
                     "the agent cannot be loaded from %s or the cache; set XDG_CACHE_HOME to a "
                     "folder of yours, without spaces, where programs may run",
                     first);
}

static const char *fail_writing(const char *path, Error *error) {
    return fail_null(error, "%s: the agent cannot be written there; is the disk full?", path);
}

const char *agents_unpack_ggml(Arena *arena, Error *error) {
    const Embedded *agent = embedded_ggml_agent;
    if (!agent->name)
        return fail_null(error, "llama.cpp can be watched only on Linux; here, run takes Python, "
                                "as in: tenscope run -- python train.py");
    const char *folder = choose_folder(arena, error);
    if (!folder)
        return NULL;
    const char *path = arena_printf(arena, "%s/ggml-agent-%016" PRIx64 ".so", folder,
                                    hash_bytes(0, agent->bytes, agent->size));
    return unpack(path, agent->bytes, agent->size) ? path : fail_writing(path, error);
}

const char *agents_unpack_python(Arena *arena, Error *error) {
    const char *folder = choose_folder(arena, error);
    if (!folder)
        return NULL;
    uint64_t hash = 0;
    for (const Embedded *file = embedded_python_agent; file->name; file++)
        hash = hash_string(hash_string(hash, file->name), file->bytes);
    folder = arena_printf(arena, "%s/python-agent-%016" PRIx64, folder, hash);
    for (const Embedded *file = embedded_python_agent; file->name; file++)
        if (!unpack(path_join(arena, folder, file->name), file->bytes, file->size))
            return fail_writing(folder, error);
    return folder;
}
