/* A remote store on a fake host, and ways to read it and to hold its requests up. */
#pragma once

#include "fake_host.h"

#include "base/progress.h"
#include "io/store.h"

#include <uv.h>

#define KB INT64_C(1024)
#define MB (KB * KB)

typedef struct {
    FakeHost fake;
    Arena arena;
    Store *store;
    Error error;
} Rig;

void rig_start(Rig *rig, int file_count, int64_t file_size);

const char *path_of(Arena *arena, int number);

Bytes *open_number(Store *store, int number);

/* False if the read fails. Wrong bytes end the program, from whichever thread. */
bool reads(const FakeHost *fake, Bytes *file, int64_t offset, int64_t size, Error *error);

void check_read(Rig *rig, int number, int64_t offset, int64_t size);

void wait_until(const atomic_int *count, int wanted);

/* Another thread, which acts once so many requests are held at the gate. */
typedef struct {
    FakeHost *fake;
    int waiting;
    Progress *to_cancel; /* or NULL, to open the gate */
    uv_thread_t thread;
} Keeper;

void shut_gate(Keeper *keeper);
