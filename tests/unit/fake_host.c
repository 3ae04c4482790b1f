#include "fake_host.h"

#include "base/progress.h"
#include "base/text.h"
#include "io/remote/traffic.h"

#include <uv.h>

void fake_host_fill(const FakeHost *fake, int file, int64_t offset, int64_t size, char *out) {
    enum { WORD = sizeof(uint64_t) };
    uint64_t seed = hash_string(file, fake->version);
    for (int64_t at = offset, end = offset + size; at < end;) {
        uint64_t word = hash_int(seed, at / WORD);
        int64_t count = MIN(WORD - at % WORD, end - at);
        if (count == WORD)
            memcpy(out + (at - offset), &word, WORD);
        else
            memcpy(out + (at - offset), (char *)&word + at % WORD, count);
        at += count;
    }
}

static bool pass_gate(FakeHost *fake, const char *path, Error *error) {
    fake->waiting++;
    while (fake->is_shut && progress_check(error))
        uv_sleep(1);
    bool is_wanted = progress_check(error);
    if (!is_wanted)
        fake->cancelled++;
    fake->waiting--;
    if (!is_wanted)
        return false;
    for (int left = fake->failing; left > 0;)
        if (atomic_compare_exchange_weak(&fake->failing, &left, left - 1))
            return fail(error, "%s: " FAKE_FAULT, path);
    return true;
}

static int number_of(const FakeHost *fake, const char *path) {
    int64_t number;
    if (!text_starts(path, FAKE_ROOT "/") || !text_to_int(path + sizeof FAKE_ROOT, &number))
        return NONE;
    return number < fake->file_count ? (int)number : NONE;
}

static HostEntry entry_of(const FakeHost *fake, Arena *arena, int number) {
    char *head = arena_array(arena, char, fake->head_size);
    fake_host_fill(fake, number, 0, fake->head_size, head);
    FolderEntry entry = {arena_printf(arena, "%d", number), ENTRY_FILE, .size = fake->file_size};
    return (HostEntry){entry, fake->version, fake->local_copy, head, fake->head_size};
}

static bool stat_path(Host *host, Arena *arena, const char *path, HostEntry *found, Error *error) {
    FakeHost *fake = (FakeHost *)host;
    fake->stats++;
    if (!pass_gate(fake, path, error))
        return false;
    int number = number_of(fake, path);
    if (number != NONE)
        *found = entry_of(fake, arena, number);
    else if (text_equal(path, FAKE_ROOT))
        found->entry.kind = ENTRY_FOLDER;
    else
        return fail_as(error, ERROR_MISSING, "%s: not found", path);
    return true;
}

static bool list_folder(Host *host, Arena *arena, const char *folder, int most, HostEntries *found,
                        Error *error) {
    FakeHost *fake = (FakeHost *)host;
    fake->lists++;
    if (!pass_gate(fake, folder, error))
        return false;
    if (!text_starts(folder, FAKE_ROOT))
        return fail_as(error, ERROR_MISSING, "%s: not found", folder);
    for (int i = 0; i < fake->file_count && i <= most; i++)
        vec_push(found, entry_of(fake, arena, i));
    return true;
}

static bool fetch(Host *host, const char *path, const HostEntry *file, int64_t offset, int64_t size,
                  void *out, Error *error) {
    FakeHost *fake = (FakeHost *)host;
    fake->fetches++;
    if (offset < 0 || size <= 0 || offset + size > file->entry.size)
        abort();
    if (!pass_gate(fake, path, error))
        return false;
    for (int64_t longest = fake->longest_fetch; size > longest;)
        atomic_compare_exchange_weak(&fake->longest_fetch, &longest, size);
    fake_host_fill(fake, number_of(fake, path), offset, size, out);
    traffic_add(size);
    fake->fetched += size;
    return true;
}

static void mark_freed(Host *host) {
    ((FakeHost *)host)->is_freed = true;
}

void fake_host_init(FakeHost *fake, int file_count, int64_t file_size) {
    static const HostOps ops = {
        .stat = stat_path, .list = list_folder, .fetch = fetch, .free = mark_freed};
    *fake = (FakeHost){
        {&ops, FAKE_ROOT, .server = "fake"}, .file_count = file_count, .file_size = file_size};
}
