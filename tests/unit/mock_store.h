/* A store in memory that counts its calls, and can fail or delay them. Its folders are those that
 * its files' paths imply. */
#pragma once

#include "io/store.h"

#include <stdatomic.h>

typedef struct {
    Store store;
    VEC(struct MockFile *) files;

    atomic_int opens, stats, lists, reads;
    atomic_int calls; /* all of those */
    atomic_int confirms, hints;
    atomic_int unhinted_reads; /* of files that no hint had named */
    _Atomic int64_t bytes_read;

    int failing_call; /* counting from 1; 0 for none */
    ErrorKind fault;
    atomic_int delay_ms; /* of each read; cancelling ends it */
    atomic_bool waiting; /* set once a read is being delayed */
} MockStore;

#define MOCK_FAULT "an injected fault"

MockStore *mock_store_new(Arena *arena);

/* `data` is copied. */
void mock_store_add(MockStore *mock, const char *path, const void *data, size_t size);

/* Copies a local file, or a folder with all that is in it, to `path`. */
void mock_store_copy(MockStore *mock, const char *path, const char *local_path);
