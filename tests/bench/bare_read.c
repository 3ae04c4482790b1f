/* bare_read THREADS FILE...: reads the files and does nothing with the bytes. This is the
 * speed that a scan is held against. */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { BUFFER_BYTES = 256 << 10, PART_BYTES = 4 << 20, MOST_THREADS = 32 };

typedef struct {
    int descriptor;
    _Atomic long long next;
} Reading;

static void *read_parts(void *data) {
    Reading *reading = data;
    _Alignas(64) char buffer[BUFFER_BYTES];
    for (;;) {
        long long start = atomic_fetch_add(&reading->next, PART_BYTES);
        for (long long at = start; at < start + PART_BYTES; at += BUFFER_BYTES)
            if (pread(reading->descriptor, buffer, BUFFER_BYTES, at) <= 0)
                return NULL;
    }
}

int main(int argc, char **argv) {
    long cores = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    for (int i = 2; i < argc; i++) {
        Reading reading = {open(argv[i], O_RDONLY), 0};
        if (reading.descriptor < 0) {
            perror(argv[i]);
            return 2;
        }
        pthread_t threads[MOST_THREADS];
        int started = 0;
        while (started < cores && started < MOST_THREADS &&
               pthread_create(&threads[started], NULL, read_parts, &reading) == 0)
            started++;
        while (started--)
            pthread_join(threads[started], NULL);
        close(reading.descriptor);
    }
    return 0;
}
