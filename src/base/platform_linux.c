#include "base/platform.h"

#ifdef __linux__

#include <limits.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <unistd.h>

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

bool platform_process(Arena *arena, int64_t pid, PlatformProcess *process, Error *error) {
    const char *folder = arena_printf(arena, "/proc/%lld", (long long)pid);
    struct stat status;
    if (stat(folder, &status) != 0)
        return fail(error, "there is no such process");
    *process = (PlatformProcess){.is_own = status.st_uid == geteuid()};
    if (!process->is_own)
        return true;
    char program[PATH_MAX] = "";
    if (readlink(arena_printf(arena, "%s/exe", folder), program, sizeof program - 1) > 0)
        process->program = arena_string(arena, program);
    process->library_path = variable_of(arena, folder, "LD_LIBRARY_PATH=");
    return true;
}

bool platform_can_run_from(const char *folder) {
    struct statvfs status;
    return statvfs(folder, &status) == 0 && !(status.f_flag & ST_NOEXEC);
}

int platform_socket(int family) {
    return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

const char *platform_keyboard(void) {
    return "/dev/tty";
}

struct timespec platform_modified(const struct stat *status) {
    return status->st_mtim;
}

#endif
