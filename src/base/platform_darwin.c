#include "base/platform.h"

#ifdef __APPLE__

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <unistd.h>

void platform_share_heaps(void) {
}

void platform_prefer_huge_pages(void *block, size_t bytes) {
    (void)block;
    (void)bytes;
}

bool platform_process(Arena *arena, int64_t pid, PlatformProcess *process, Error *error) {
    (void)arena;
    (void)pid;
    (void)process;
    return fail(error, "--inject works only on Linux; restart it with tenscope run");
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

/* kqueue cannot watch /dev/tty, only the terminal that it stands for. */
const char *platform_keyboard(void) {
    return ttyname(STDOUT_FILENO);
}

struct timespec platform_modified(const struct stat *status) {
    return status->st_mtimespec;
}

#endif
