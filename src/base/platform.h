/* The calls that differ between systems, or that ask about the machine. A port starts here:
 * platform.c has what POSIX and libuv give, and platform_SYSTEM.c the rest. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

#include <sys/stat.h>

/* How many threads can run at once. */
int platform_cores(void);

/* The bytes of memory that this process may use: the machine's, or its container's if less. */
int64_t platform_memory(void);

/* Asks for a large block to be backed by huge pages, which are quicker to fill and to search. */
void platform_prefer_huge_pages(void *block, size_t bytes);

/* Before starting many threads that mostly wait: glibc would give each a heap of its own, which
 * takes 64 MB of addresses, and so runs into `ulimit -v`. */
void platform_share_heaps(void);

/* From some fixed moment; it never goes back. */
int64_t platform_now_ms(void);

typedef struct {
    bool is_own; /* the rest is known only of this user's */
    const char *program, *library_path;
} PlatformProcess;

/* For --inject. False if there is no such process, or the system tells nothing of any. */
bool platform_process(Arena *arena, int64_t pid, PlatformProcess *process, Error *error);

/* The absolute path, with links followed; `path` itself if there is no such file. */
const char *platform_real_path(Arena *arena, const char *path);

/* Whether entries of PATH such as "." count. They may lead into a stranger's folder. */
typedef enum { SEARCH_AS_SHELL, SEARCH_ABSOLUTE_FOLDERS } ProgramSearch;

/* A program's path, or NULL. The last link is not followed: a virtual environment's interpreter is
 * one. */
const char *platform_find_program(Arena *arena, const char *name, ProgramSearch search);

/* False where the file system is mounted so that no code is loaded from it. */
bool platform_can_run_from(const char *folder);

/* The descriptor of a new file without a name, under TMPDIR. Negative on failure, with errno. */
int platform_temporary_file(void);

/* A new folder under TMPDIR that only this user can enter, or NULL. */
const char *platform_temporary_folder(Arena *arena);

/* With all that is in it. Links are removed, not followed. */
void platform_remove_folder(const char *path);

typedef struct {
    const char *name;
    void **address;
} PlatformSymbol;

/* Loads a shared library for good, and finds its symbols. False if any of that fails. */
bool platform_load_library(const char *file, const PlatformSymbol *symbols, int count);

/* A stream socket that does not block and is not inherited. Negative on failure, with errno. */
int platform_socket(int family);

/* The device that keys come from, when standard output is a terminal; or NULL. */
const char *platform_keyboard(void);

struct timespec platform_modified(const struct stat *status);
