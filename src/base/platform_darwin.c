#include "base/platform.h"

#ifdef __APPLE__

#include <fcntl.h>
#include <libproc.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <unistd.h>

void platform_share_heaps(void) {
}

void platform_prefer_huge_pages(void *block, size_t bytes) {
    (void)block;
    (void)bytes;
}

/* The library path stays unknown: the system strips it from what it starts. */
bool platform_process(Arena *arena, int64_t pid, PlatformProcess *process) {
    struct proc_bsdshortinfo info;
    if (pid > INT32_MAX ||
        proc_pidinfo((int)pid, PROC_PIDT_SHORTBSDINFO, 0, &info, sizeof info) != sizeof info)
        return false;
    *process = (PlatformProcess){.is_own = info.pbsi_uid == geteuid()};
    char program[PROC_PIDPATHINFO_MAXSIZE];
    if (process->is_own && proc_pidpath((int)pid, program, sizeof program) > 0)
        process->program = arena_string(arena, program);
    return true;
}

bool platform_can_run_from(const char *folder) {
    struct statfs status;
    return statfs(folder, &status) == 0 && !(status.f_flags & MNT_NOEXEC);
}

int platform_socket(int family) {
    int descriptor = socket(family, SOCK_STREAM, 0);
    if (descriptor >= 0) {
        fcntl(descriptor, F_SETFD, FD_CLOEXEC);
        fcntl(descriptor, F_SETFL, O_NONBLOCK);
    }
    return descriptor;
}

struct timespec platform_modified(const struct stat *status) {
    return status->st_mtimespec;
}

#endif
