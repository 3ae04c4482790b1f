#include "base/platform.h"

#include <dlfcn.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>
#include <uv.h>

int platform_cores(void) {
#if UV_VERSION_HEX >= 0x012c00
    return (int)uv_available_parallelism();
#else /* as on Ubuntu 22.04 and RHEL 9 */
    return (int)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
#endif
}

int64_t platform_memory(void) {
    uint64_t total = uv_get_total_memory();
    uint64_t allowed = uv_get_constrained_memory();
    return (int64_t)(allowed ? MIN(total, allowed) : total);
}

int64_t platform_now_ms(void) {
    return (int64_t)(uv_hrtime() / 1000000);
}

const char *platform_real_path(Arena *arena, const char *path) {
    char resolved[PATH_MAX];
    return realpath(path, resolved) ? arena_string(arena, resolved) : path;
}

static bool can_run(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

const char *platform_find_program(Arena *arena, const char *name, ProgramSearch search) {
    const char *slash = strrchr(name, '/');
    if (slash) {
        const char *folder = slash == name ? "" : arena_substring(arena, name, slash - name);
        return can_run(name) ? arena_printf(arena, "%s%s", platform_real_path(arena, folder), slash)
                             : NULL;
    }
    const char *folders = getenv("PATH");
    for (char *rest = arena_string(arena, folders ? folders : ""); rest;) {
        const char *folder = strsep(&rest, ":");
        const char *path = arena_printf(arena, "%s/%s", *folder ? folder : ".", name);
        if ((*path == '/' || search == SEARCH_AS_SHELL) && can_run(path))
            return path;
    }
    return NULL;
}

int platform_temporary_file(void) {
    char folder[PATH_MAX];
    if (uv_os_tmpdir(folder, &(size_t){sizeof folder}) != 0)
        return NONE;
    char path[sizeof folder + 32];
    snprintf(path, sizeof path, "%s/tenscope-XXXXXX", folder);
    int descriptor = mkstemp(path);
    if (descriptor >= 0)
        unlink(path);
    return descriptor;
}

const char *platform_temporary_folder(Arena *arena) {
    char folder[PATH_MAX];
    if (uv_os_tmpdir(folder, &(size_t){sizeof folder}) != 0)
        return NULL;
    return mkdtemp(arena_printf(arena, "%s/tenscope-XXXXXX", platform_real_path(arena, folder)));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status;
    (void)kind;
    (void)place;
    remove(path);
    return 0;
}

void platform_remove_folder(const char *path) {
    enum { OPEN_FOLDERS = 8 };
    nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

bool platform_load_library(const char *file, const PlatformSymbol *symbols, int count) {
    void *library = dlopen(file, RTLD_LAZY);
    if (!library)
        return false;
    for (int i = 0; i < count; i++) {
        *symbols[i].address = dlsym(library, symbols[i].name);
        if (!*symbols[i].address)
            return false;
    }
    return true;
}
