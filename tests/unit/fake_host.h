/* A host without a network. Its folder FAKE_ROOT has the files "0", "1" and so on, all of one size,
 * whose bytes follow from their place. It outlives the stores that are made of it. */
#pragma once

#include "io/remote/host.h"

#include <stdatomic.h>

#define FAKE_ROOT "fake://server/folder"
#define FAKE_FAULT "an injected fault"

typedef struct {
    Host host;
    int file_count;
    int64_t file_size;
    int64_t head_size;
    const char *version;    /* the bytes depend on it; may be NULL */
    const char *local_copy; /* of every file, or NULL */

    atomic_int stats, lists, fetches;
    _Atomic int64_t fetched, longest_fetch;
    atomic_int failing;   /* how many of the next calls fail */
    atomic_bool is_shut;  /* they wait while it is, unless they are cancelled */
    atomic_int waiting;   /* how many do */
    atomic_int cancelled; /* how many were */
    bool is_freed;
} FakeHost;

void fake_host_init(FakeHost *fake, int file_count, int64_t file_size);

void fake_host_fill(const FakeHost *fake, int file, int64_t offset, int64_t size, char *out);
