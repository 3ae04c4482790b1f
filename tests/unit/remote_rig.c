#include "remote_rig.h"

#include "base/platform.h"
#include "base/text.h"
#include "io/remote/remote.h"

#undef fail /* cmocka has its own */
#include "unit.h"

void rig_start(Rig *rig, int file_count, int64_t file_size) {
    *rig = (Rig){0};
    fake_host_init(&rig->fake, file_count, file_size);
    rig->store = remote_store_new(&rig->arena, &rig->fake.host);
}

const char *path_of(Arena *arena, int number) {
    return arena_printf(arena, FAKE_ROOT "/%d", number);
}

Bytes *open_number(Store *store, int number) {
    return store_open(store, path_of(store->arena, number), &(Error){0});
}

bool reads(const FakeHost *fake, Bytes *file, int64_t offset, int64_t size, Error *error) {
    char *found = bytes_load(file, offset, size, error);
    if (!found)
        return false;
    char *expected = mem_resize(NULL, size, 1);
    int number = (int)strtol(text_after_last(file->name, '/'), NULL, 10);
    fake_host_fill(fake, number, offset, size, expected);
    if (memcmp(found, expected, size) != 0)
        abort();
    free(expected);
    free(found);
    return true;
}

void check_read(Rig *rig, int number, int64_t offset, int64_t size) {
    if (!reads(&rig->fake, open_number(rig->store, number), offset, size, &rig->error))
        fail_msg("%s", rig->error.text);
}

void wait_until(const atomic_int *count, int wanted) {
    enum { PATIENCE_MS = 120000 };
    for (int64_t start = platform_now_ms(); *count != wanted; uv_sleep(1))
        if (platform_now_ms() - start > PATIENCE_MS)
            abort();
}

static void keep_gate(void *data) {
    Keeper *keeper = data;
    wait_until(&keeper->fake->waiting, keeper->waiting);
    if (keeper->to_cancel)
        keeper->to_cancel->cancelled = true;
    else
        keeper->fake->is_shut = false;
}

void shut_gate(Keeper *keeper) {
    keeper->fake->is_shut = true;
    uv_thread_create(&keeper->thread, keep_gate, keeper);
}
