#include "agent/ggml/host.h"

#include "agent/ggml/output.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

double host_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

void host_say(const char *format, ...) {
    char text[1000], line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (char *at = text; *at; at++) /* names come from the model's file */
        if ((uint8_t)*at < ' ' || (uint8_t)*at > '~')
            *at = '?';
    PRINT(line, "tenscope: %s\n", text);

    sigset_t broken_pipe, before;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
    if (write(STDERR_FILENO, line, strlen(line)) < 0 && errno == EPIPE)
        sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

bool host_start_thread(void *(*run)(void *), void *argument) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    enum { LEAST_STACK = 2 << 20 }; /* musl gives 128 KB */
    pthread_attr_t attributes;
    size_t stack = 0;
    pthread_attr_init(&attributes);
    pthread_attr_getstacksize(&attributes, &stack);
    pthread_attr_setstacksize(&attributes, MAX(stack, LEAST_STACK));
    pthread_t thread;
    bool started = pthread_create(&thread, &attributes, run, argument) == 0;
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started)
        pthread_detach(thread);
    return started;
}

/* Returns the length. A NUL follows. */
static size_t read_start(const char *path, char *text, size_t room) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = 0;
    if (file >= 0) {
        length = read(file, text, room - 1);
        close(file);
    }
    length = MAX(length, 0);
    text[length] = '\0';
    return length;
}

void host_command(char *text, size_t room) {
    size_t length = read_start("/proc/self/cmdline", text, room);
    for (size_t i = 0; i + 1 < length; i++)
        if (!text[i])
            text[i] = ' ';
}

int64_t host_resident_bytes(void) {
    char text[128];
    read_start("/proc/self/statm", text, sizeof text);
    const char *resident = strchr(text, ' ');
    return resident ? strtoll(resident, NULL, 10) * getpagesize() : NONE;
}

bool host_page_in(const void *bytes, size_t size) {
    enum { POPULATE_READ = 22 }; /* Linux 5.14's, which older headers lack */
    size_t margin = (uintptr_t)bytes % getpagesize();
    return madvise((char *)bytes - margin, margin + size, POPULATE_READ) == 0 || errno != EFAULT;
}

static bool is_in_agent(const void *address) {
    static const char mark;
    Dl_info own, other;
    return dladdr(&mark, &own) && dladdr(address, &other) && own.dli_fbase == other.dli_fbase;
}

void *host_library_at(const void *address) {
    Dl_info found;
    return dladdr(address, &found) ? dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

void *host_symbol(void *library, const char *name) {
    void *address = library ? dlsym(library, name) : NULL;
    return address && !is_in_agent(address) ? address : NULL;
}

static int add_library_name(struct dl_phdr_info *library, size_t size, void *names) {
    (void)size;
    out_append(names, library->dlpi_name, strlen(library->dlpi_name) + 1);
    return 0;
}

static void *symbol_anywhere(const char *name) {
    Output names = {0};
    dl_iterate_phdr(add_library_name, &names); /* which holds a lock that dlopen must not meet */
    void *address = NULL;
    for (size_t at = 0; !address && at < names.length; at += strlen(names.data + at) + 1) {
        void *library = dlopen(names.data + at, RTLD_LAZY | RTLD_NOLOAD);
        address = host_symbol(library, name);
        if (library && !address)
            dlclose(library);
    }
    out_free(&names);
    return address;
}

/* Python loads llama.cpp with RTLD_LOCAL, where RTLD_NEXT does not look, and may have two copies
 * of ggml: so the caller's own libraries are asked next. A tail call hides who the caller is. */
void *host_original(const char *name, const void *caller) {
    void *address = dlsym(RTLD_NEXT, name);
    if (!address)
        address = host_symbol(host_library_at(caller), name);
    return address ? address : symbol_anywhere(name);
}
