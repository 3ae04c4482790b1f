#include "base/platform.h"

#include <dlfcn.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <uv.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

int platform_cores(void) {
    return (int)uv_available_parallelism();
}

int64_t platform_memory(void) {
    uint64_t total = uv_get_total_memory();
    uint64_t allowed = uv_get_constrained_memory();
    return (int64_t)(allowed ? MIN(total, allowed) : total);
}

void platform_share_heaps(void) {
#ifdef __GLIBC__
    mallopt(M_ARENA_MAX, 4);
#endif
}

void platform_prefer_huge_pages(void *block, size_t bytes) {
    if (bytes < HUGE_PAGE_BYTES)
        return;
    /* All of its pages are advised alike, or realloc could no longer move them as one mapping. */
    size_t before = (uintptr_t)block % (size_t)getpagesize();
    madvise((char *)block - before, before + bytes, MADV_HUGEPAGE);
}

int64_t platform_now_ms(void) {
    return (int64_t)(uv_hrtime() / 1000000);
}

static const char *variable_of(Arena *arena, const char *process_folder, const char *prefix) {
    FILE *file = fopen(arena_printf(arena, "%s/environ", process_folder), "re");
    const char *value = NULL;
    char *entry = NULL;
    size_t capacity = 0;
    while (file && !value && getdelim(&entry, &capacity, '\0', file) > 0)
        if (strncmp(entry, prefix, strlen(prefix)) == 0)
            value = arena_string(arena, entry + strlen(prefix));
    free(entry);
    if (file)
        fclose(file);
    return value;
}

bool platform_process(Arena *arena, int64_t pid, PlatformProcess *process) {
    const char *folder = arena_printf(arena, "/proc/%lld", (long long)pid);
    struct stat status;
    if (stat(folder, &status) != 0)
        return false;
    *process = (PlatformProcess){.is_own = status.st_uid == geteuid()};
    if (!process->is_own)
        return true;
    char program[PATH_MAX] = "";
    if (readlink(arena_printf(arena, "%s/exe", folder), program, sizeof program - 1) > 0)
        process->program = arena_string(arena, program);
    process->library_path = variable_of(arena, folder, "LD_LIBRARY_PATH=");
    return true;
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

bool platform_can_run_from(const char *folder) {
    struct statvfs status;
    return statvfs(folder, &status) == 0 && !(status.f_flag & ST_NOEXEC);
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

struct timespec platform_modified(const struct stat *status) {
    return status->st_mtim;
}

void platform_sort(void *items, size_t count, size_t size,
                   int (*compare)(const void *a, const void *b, void *context), void *context) {
    qsort_r(items, count, size, compare, context);
}
