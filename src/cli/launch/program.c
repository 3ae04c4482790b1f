#include "cli/launch/program.h"

#include "base/text.h"
#include "cli/launch/elf.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_python_script(int descriptor) {
    char head[256] = "";
    if (pread(descriptor, head, sizeof head - 1, 0) < 0)
        return false;
    head[strcspn(head, "\n")] = '\0';
    return text_starts(head, "#!") && strstr(text_after_last(head, '/'), "python");
}

static bool is_privileged(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    return (status.st_mode & S_ISUID && status.st_uid != getuid()) ||
           (status.st_mode & S_ISGID && status.st_gid != getgid());
}

/* As python, python3.12 and python3.13t do, but not python3-config. */
static bool names_python(const char *name) {
    if (!text_starts(name, "python"))
        return false;
    name += strlen("python");
    return !name[strspn(name, "0123456789.td")];
}

ProgramKind program_kind(const char *path) {
    if (names_python(text_after_last(path, '/')))
        return PROGRAM_PYTHON;
    if (is_privileged(path))
        return PROGRAM_PRIVILEGED;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return PROGRAM_OTHER;
    ProgramKind kind = is_python_script(descriptor) ? PROGRAM_PYTHON_SCRIPT : elf_kind(descriptor);
    close(descriptor);
    return kind;
}
