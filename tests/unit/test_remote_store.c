/* What the remote store asks of its host, and what it keeps. */
#include "fake_host.h"

#include "base/limits.h"
#include "base/platform.h"
#include "base/progress.h"
#include "io/disk_cache.h"
#include "io/local.h"
#include "io/remote/remote.h"
#include "io/remote/traffic.h"

#undef fail /* cmocka has its own */
#include "unit.h"

#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>
#include <uv.h>

#define KB INT64_C(1024)
#define MB (KB * KB)

typedef struct {
    FakeHost fake;
    Arena arena;
    Store *store;
    Error error;
} Rig;

static void rig_start(Rig *rig, int file_count, int64_t file_size) {
    *rig = (Rig){0};
    fake_host_init(&rig->fake, file_count, file_size);
    rig->store = remote_store_new(&rig->arena, &rig->fake.host);
}

static const char *path_of(Arena *arena, int number) {
    return arena_printf(arena, FAKE_ROOT "/%d", number);
}

static Bytes *open_number(Store *store, int number) {
    return store_open(store, path_of(store->arena, number), &(Error){0});
}

/* False if the read fails. Wrong bytes end the program, from whichever thread. */
static bool reads(const FakeHost *fake, Bytes *file, int64_t offset, int64_t size, Error *error) {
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

static void check_read(Rig *rig, int number, int64_t offset, int64_t size) {
    if (!reads(&rig->fake, open_number(rig->store, number), offset, size, &rig->error))
        fail_msg("%s", rig->error.text);
}

static void wait_until(const atomic_int *count, int wanted) {
    enum { PATIENCE_MS = 120000 };
    for (int64_t start = platform_now_ms(); *count != wanted; uv_sleep(1))
        if (platform_now_ms() - start > PATIENCE_MS)
            abort();
}

/* Another thread, which acts once so many requests are held at the gate. */
typedef struct {
    FakeHost *fake;
    int waiting;
    Progress *to_cancel; /* or NULL, to open the gate */
    uv_thread_t thread;
} Keeper;

static void keep_gate(void *data) {
    Keeper *keeper = data;
    wait_until(&keeper->fake->waiting, keeper->waiting);
    if (keeper->to_cancel)
        keeper->to_cancel->cancelled = true;
    else
        keeper->fake->is_shut = false;
}

static void shut_gate(Keeper *keeper) {
    keeper->fake->is_shut = true;
    uv_thread_create(&keeper->thread, keep_gate, keeper);
}

TEST(near_hints_are_one_request_in_any_order) {
    Rig rig;
    rig_start(&rig, 1, 100 * MB);
    Bytes *file = open_number(rig.store, 0);
    for (int i = 0; i < 100; i++)
        bytes_expect(file, MB + i * 37 % 100 * (10 * KB), 16);
    bytes_expect(file, 50 * MB, 16);
    assert_int_equal(rig.fake.fetches, 0);
    for (int i = 0; i < 100; i++)
        check_read(&rig, 0, MB + i * (10 * KB), 16);
    check_read(&rig, 0, 50 * MB, 16);
    assert_int_equal(rig.fake.fetches, 2);
    assert_int_equal(rig.fake.fetched, 990 * KB + 16 + 16);
    arena_free(&rig.arena);
    assert_true(rig.fake.is_freed);
}

TEST(far_hints_are_in_flight_together_up_to_the_limit) {
    enum { HINTS = 3 * LIMIT_REMOTE_REQUESTS };
    Rig rig;
    rig_start(&rig, 1, HINTS * MB);
    Bytes *file = open_number(rig.store, 0);
    Keeper keeper = {&rig.fake, .waiting = LIMIT_REMOTE_REQUESTS};
    shut_gate(&keeper);
    for (int i = 0; i < HINTS; i++)
        bytes_expect(file, i * MB, 100);
    for (int i = 0; i < HINTS; i++)
        check_read(&rig, 0, i * MB, 100);
    uv_thread_join(&keeper.thread);
    assert_int_equal(rig.fake.fetched, HINTS * 100);
    arena_free(&rig.arena);
}

TEST(hints_of_files_that_are_not_open_look_them_up_together) {
    enum { FILES = 20 };
    Rig rig;
    rig_start(&rig, FILES, MB);
    Keeper keeper = {&rig.fake, .waiting = FILES + 1};
    shut_gate(&keeper);
    for (int i = 0; i <= FILES; i++) {
        store_expect(rig.store, path_of(&rig.arena, i), 0, KB);
        store_expect(rig.store, path_of(&rig.arena, i), -2 * KB, INT64_MAX);
    }
    for (int i = 0; i < FILES; i++) {
        check_read(&rig, i, 0, KB);
        check_read(&rig, i, MB - 2 * KB, 2 * KB);
    }
    uv_thread_join(&keeper.thread);
    assert_null(open_number(rig.store, FILES));
    assert_false(store_has(rig.store, path_of(&rig.arena, FILES)));
    assert_int_equal(rig.fake.stats, FILES + 1);
    assert_int_equal(rig.fake.fetched, FILES * (3 * KB));
    arena_free(&rig.arena);
}

TEST(a_scan_streams_through_bounded_memory_and_fetches_each_byte_once) {
    const int64_t size = LIMIT_REMOTE_MEMORY + 16 * MB;
    Rig rig;
    rig_start(&rig, 1, size);
    bytes_expect(open_number(rig.store, 0), 0, size);
    Keeper keeper = {&rig.fake, .waiting = 12};
    shut_gate(&keeper);
    for (int64_t at = 0; at < size; at += MB / 2) {
        check_read(&rig, 0, at, MB / 2);
        assert_true(rig.fake.fetched <= at + LIMIT_REMOTE_MEMORY / 2);
    }
    uv_thread_join(&keeper.thread);
    assert_int_equal(rig.fake.fetched, size);
    assert_int_equal(rig.fake.fetches, size / REMOTE_PIECE_BYTES);
    check_read(&rig, 0, size - 48 * MB, 1);
    assert_int_equal(rig.fake.fetched, size);
    check_read(&rig, 0, 0, 1);
    assert_int_equal(rig.fake.fetched, size + REMOTE_MISS_BYTES);
    arena_free(&rig.arena);
}

TEST(hints_that_trickle_in_ahead_of_a_scan_still_make_long_requests) {
    const int64_t size = 24 * MB;
    const int64_t step = 4 * KB;
    Rig rig;
    rig_start(&rig, 1, size);
    Bytes *file = open_number(rig.store, 0);
    bytes_expect(file, 0, 12 * MB);
    for (int64_t at = 0; at < size; at += step) {
        bytes_expect(file, at + 12 * MB, step);
        check_read(&rig, 0, at, step);
    }
    assert_int_equal(rig.fake.fetched, size);
    assert_in_range(rig.fake.fetches, 12, 24);
    arena_free(&rig.arena);
}

TEST(a_miss_reads_a_block_which_grows_while_reads_run_on) {
    Rig rig;
    rig_start(&rig, 1, 1000 * MB);
    for (int i = 1; i <= 10; i++)
        check_read(&rig, 0, 50 * MB * i, 8);
    assert_int_equal(rig.fake.fetched, 10 * REMOTE_MISS_BYTES);
    rig.fake.fetches = 0;
    for (int64_t at = 0; at < 5 * MB; at += KB)
        check_read(&rig, 0, at, KB);
    assert_int_equal(rig.fake.fetches, 5); /* 64 kB, 256 kB, 1 MB, and 4 MB in two */
    check_read(&rig, 0, 900 * MB, 7 * MB);
    assert_int_equal(rig.fake.longest_fetch, REMOTE_PIECE_BYTES);
    arena_free(&rig.arena);
}

TEST(a_listing_answers_for_its_files_in_every_store) {
    Rig rig;
    rig_start(&rig, 12, KB);
    rig.fake.head_size = KB;
    FolderListing listing;
    assert_true(store_list_up_to(rig.store, FAKE_ROOT "/", 3, &listing, &rig.error));
    assert_int_equal(listing.count, 4);
    assert_true(store_list(rig.store, FAKE_ROOT "/", &listing, &rig.error));
    Arena other = {0};
    rig.store = store_another(rig.store, &other);
    arena_free(&rig.arena);
    assert_false(rig.fake.is_freed);
    assert_true(store_list(rig.store, FAKE_ROOT, &listing, &rig.error));
    assert_int_equal(listing.count, 12);
    assert_string_equal(listing.items[11].name, "11");
    check_read(&rig, 11, 0, KB);
    assert_true(store_has(rig.store, FAKE_ROOT "/./3"));
    assert_null(store_open(rig.store, FAKE_ROOT "/absent", &rig.error));
    assert_int_equal(rig.error.kind, ERROR_MISSING);
    assert_int_equal(rig.fake.lists, 2);
    assert_int_equal(rig.fake.stats + rig.fake.fetches, 0);
    rig.fake.host.lists_only_some = true;
    assert_false(store_has(rig.store, FAKE_ROOT "/absent"));
    assert_int_equal(rig.fake.stats, 1);
    arena_free(&other);
    assert_true(rig.fake.is_freed);
}

TEST(no_path_outside_the_server_reaches_the_host) {
    static const char *const paths[] = {
        "fake:/",          "fake://other/folder/0", "fake://server.evil/0", "/etc/hostname",
        FAKE_ROOT "/../x", FAKE_ROOT "/..",         "fake://server@x"};
    Rig rig;
    rig_start(&rig, 1, KB);
    for (int i = 0; i < COUNT_OF(paths); i++) {
        store_expect(rig.store, paths[i], 0, 1);
        assert_false(store_list(rig.store, paths[i], &(FolderListing){0}, &rig.error));
        assert_null(store_open(rig.store, paths[i], &rig.error));
        assert_int_equal(rig.error.kind, ERROR_MISSING);
    }
    assert_int_equal(rig.fake.stats + rig.fake.lists, 0);
    arena_free(&rig.arena);
}

TEST(a_failure_is_told_once_and_then_tried_again) {
    Rig rig;
    rig_start(&rig, 1, 10 * MB);
    rig.fake.failing = 1;
    store_begin_headers(rig.store);
    assert_false(store_has(rig.store, FAKE_ROOT "/0"));
    assert_non_null(strstr(store_end_headers(rig.store)->text, FAKE_FAULT));
    Bytes *file = open_number(rig.store, 0);
    assert_int_equal(rig.fake.stats, 2);

    rig.fake.failing = 2;
    bytes_expect(file, 0, 10);
    bytes_expect(file, MB, 10);
    assert_false(reads(&rig.fake, file, 0, 10, &rig.error));
    assert_false(reads(&rig.fake, file, MB, 10, &rig.error));
    assert_non_null(strstr(rig.error.text, FAKE_FAULT));
    assert_int_equal(rig.fake.fetches, 2);
    check_read(&rig, 0, 0, 10);
    check_read(&rig, 0, MB, 10);
    arena_free(&rig.arena);
}

TEST(the_failure_of_one_work_is_no_answer_to_another) {
    Rig rig;
    rig_start(&rig, 1, 10 * MB);
    Bytes *file = open_number(rig.store, 0);
    rig.fake.failing = 2;
    bytes_expect(file, 0, 10);
    bytes_expect(file, MB, 10);
    assert_false(reads(&rig.fake, file, 0, 10, &rig.error));
    traffic_set_limit(0); /* a refusal comes only once nothing is in flight */
    assert_false(reads(&rig.fake, file, 5 * MB, 10, &rig.error));
    traffic_set_limit(INT64_MAX);
    Progress later = {0};
    progress_adopt(&later);
    bool ok = reads(&rig.fake, file, MB, 10, &rig.error);
    progress_adopt(NULL);
    assert_true(ok);
    assert_int_equal(rig.fake.fetches, 3);
    arena_free(&rig.arena);
}

TEST(hinted_folders_are_listed_together_and_a_long_one_again) {
    enum { FILES = 1500 };
    Rig rig;
    rig_start(&rig, FILES, KB);
    Keeper keeper = {&rig.fake, .waiting = 2};
    shut_gate(&keeper);
    store_expect_listing(rig.store, FAKE_ROOT "/a");
    store_expect_listing(rig.store, FAKE_ROOT "/b");
    FolderListing listing;
    assert_true(store_list_up_to(rig.store, FAKE_ROOT "/a", 10, &listing, &rig.error));
    uv_thread_join(&keeper.thread);
    assert_true(store_list_up_to(rig.store, FAKE_ROOT "/b", 10, &listing, &rig.error));
    assert_int_equal(rig.fake.lists, 2);
    rig.fake.failing = 1;
    assert_false(store_list(rig.store, FAKE_ROOT "/b", &listing, &rig.error));
    assert_true(store_list(rig.store, FAKE_ROOT "/b", &listing, &rig.error));
    assert_int_equal(listing.count, FILES);
    arena_free(&rig.arena);
}

TEST(cancelling_ends_a_read_with_its_requests_and_its_hints) {
    Rig rig;
    rig_start(&rig, 1, 1000 * MB);
    Bytes *file = open_number(rig.store, 0);
    Progress progress = {0};
    Keeper keeper = {&rig.fake, .waiting = 12, .to_cancel = &progress};
    shut_gate(&keeper);
    progress_adopt(&progress);
    bytes_expect(file, 0, file->size);
    assert_false(reads(&rig.fake, file, 0, 10, &rig.error));
    progress_adopt(NULL);
    uv_thread_join(&keeper.thread);
    assert_int_equal(rig.error.kind, ERROR_CANCELLED);
    wait_until(&rig.fake.cancelled, 12);
    rig.fake.is_shut = false;
    check_read(&rig, 0, 500 * MB, 10);
    assert_int_equal(rig.fake.fetched, REMOTE_MISS_BYTES);
    check_read(&rig, 0, 0, 10);
    arena_free(&rig.arena);
}

TEST(cancelling_ends_a_look_up_and_closing_ends_all_else) {
    Rig rig;
    rig_start(&rig, 3, MB);
    Progress progress = {0};
    Keeper keeper = {&rig.fake, .waiting = 2, .to_cancel = &progress};
    shut_gate(&keeper);
    store_expect(rig.store, FAKE_ROOT "/1", 0, 10);
    progress_adopt(&progress);
    assert_null(store_open(rig.store, FAKE_ROOT "/0", &rig.error));
    progress_adopt(NULL);
    uv_thread_join(&keeper.thread);
    assert_int_equal(rig.error.kind, ERROR_CANCELLED);
    wait_until(&rig.fake.cancelled, 1);
    arena_free(&rig.arena);
    assert_int_equal(rig.fake.cancelled, 2);
}

TEST(hints_of_work_that_reads_no_more_are_not_fetched) {
    Rig rig;
    rig_start(&rig, 1, 1000 * MB);
    Bytes *file = open_number(rig.store, 0);
    Progress ended = {0};
    progress_adopt(&ended);
    bytes_expect(file, 0, 500 * MB);
    progress_adopt(NULL);
    bytes_expect(file, 900 * MB, 10);
    check_read(&rig, 0, 900 * MB, 10);
    arena_free(&rig.arena);
    assert_int_equal(rig.fake.fetches, 1);
}

TEST(nothing_is_fetched_past_the_limit_and_all_up_to_it) {
    Rig rig;
    rig_start(&rig, 1, 100 * MB);
    Bytes *file = open_number(rig.store, 0);
    traffic_set_limit(traffic_total() + 10 * MB + 100);
    bytes_expect(file, 0, 50 * MB);
    check_read(&rig, 0, 0, 10 * MB);
    assert_false(reads(&rig.fake, file, 10 * MB, 1, &rig.error));
    assert_non_null(strstr(rig.error.text, "--max-download"));
    check_read(&rig, 0, 90 * MB, 100);
    traffic_set_limit(INT64_MAX);
    assert_int_equal(rig.fake.fetched, 10 * MB + 100);
    arena_free(&rig.arena);
}

TEST(a_local_copy_is_read_in_place_of_the_file_if_it_has_its_size) {
    const char *path = "data/digits.onnx";
    for (int extra = 0; extra < 2; extra++) {
        Arena arena = {0};
        FolderEntry entry;
        assert_true(store_stat(local_store_new(&arena), path, &entry, &(Error){0}));
        arena_free(&arena);
        Rig rig;
        rig_start(&rig, 1, entry.size + extra);
        rig.fake.local_copy = path;
        store_expect(rig.store, FAKE_ROOT "/0", 0, KB);
        Bytes *file = open_number(rig.store, 0);
        assert_string_equal(file->name, FAKE_ROOT "/0");
        assert_true(bytes_read(file, 0, &(char){0}, 1, &rig.error));
        assert_int_equal(file->is_remote, extra);
        assert_int_equal(rig.fake.fetches, extra);
        assert_true(store_holds(rig.store, path));
        arena_free(&rig.arena);
    }
}

enum { READERS = 4, SHARED_FILES = 3 };

typedef struct {
    Rig *rig;
    uint64_t seed;
    _Atomic(Progress *) current;
    Progress works[60];
    int successes;
    bool has_odd_failure;
    uv_thread_t thread;
} Reader;

static int64_t draw(Reader *reader, int64_t below) {
    reader->seed = hash_int(reader->seed, 1);
    return (int64_t)(reader->seed % (uint64_t)below);
}

static void read_at_random(Reader *reader, Store *store) {
    FakeHost *fake = &reader->rig->fake;
    Error error;
    const char *path = path_of(store->arena, (int)draw(reader, SHARED_FILES));
    int64_t size = 1 + draw(reader, draw(reader, 8) ? 50 * KB : 3 * MB);
    int64_t offset = draw(reader, fake->file_size - size);
    for (int64_t hints = draw(reader, 4); hints; hints--)
        store_expect(store, path, offset + draw(reader, 200 * KB), draw(reader, 500 * KB));
    if (!draw(reader, 20))
        fake->failing++;
    Bytes *file = store_open(store, path, &error);
    if (file && reads(fake, file, offset, size, &error))
        reader->successes++;
    else if (error.kind == ERROR_CANCELLED ? progress_check(&error)
                                           : !strstr(error.text, FAKE_FAULT))
        reader->has_odd_failure = true;
}

static void run_reader(void *data) {
    Reader *reader = data;
    for (int i = 0; i < COUNT_OF(reader->works); i++) {
        Arena arena = {0};
        Store *store = store_another(reader->rig->store, &arena);
        reader->current = &reader->works[i];
        progress_adopt(reader->current);
        for (int turn = 0; turn < 3; turn++)
            read_at_random(reader, store);
        arena_free(&arena);
    }
    reader->current = NULL;
}

TEST(threads_that_read_fail_and_are_cancelled_get_the_right_bytes) {
    Rig rig;
    rig_start(&rig, SHARED_FILES, 40 * MB);
    Reader *readers = arena_array(&rig.arena, Reader, READERS);
    for (int i = 0; i < READERS; i++) {
        readers[i] = (Reader){&rig, .seed = i, .current = readers[i].works};
        uv_thread_create(&readers[i].thread, run_reader, &readers[i]);
    }
    for (Progress *victim; (victim = readers[0].current); uv_sleep(3))
        victim->cancelled = true;
    for (int i = 0; i < READERS; i++) {
        uv_thread_join(&readers[i].thread);
        assert_false(readers[i].has_odd_failure);
        assert_true(i == 0 || readers[i].successes > 90);
    }
    arena_free(&rig.arena);
}

/* Headers on disk. */

static const char *caches;

static int make_caches(void **state) {
    (void)state;
    static char folder[64];
    snprintf(folder, sizeof folder, "/tmp/tenscope-unit-XXXXXX");
    caches = mkdtemp(folder);
    return !caches || setenv("XDG_CACHE_HOME", caches, 1);
}

static int remove_caches(void **state) {
    (void)state;
    platform_remove_folder(caches);
    return 0;
}

static FolderListing list_kept(Arena *arena, const char **first) {
    const char *folder = path_join(arena, caches, "tenscope/headers");
    FolderListing listing;
    store_list(local_store_new(arena), folder, &listing, &(Error){0});
    *first = listing.count ? path_join(arena, folder, listing.items[0].name) : "";
    return listing;
}

/* Reads headers of one file as a new process would, and returns how many requests that took. */
static int fetches_to_open(const char *version, int64_t also_at) {
    Rig rig;
    rig_start(&rig, 1, 10 * MB);
    rig.fake.version = version;
    store_begin_headers(rig.store);
    store_expect(rig.store, FAKE_ROOT "/0", 0, 100 * KB);
    check_read(&rig, 0, 0, 64);
    check_read(&rig, 0, 10 * MB - 20, 20);
    check_read(&rig, 0, 8, 100);
    check_read(&rig, 0, also_at, 10);
    assert_null(store_end_headers(rig.store));
    arena_free(&rig.arena);
    return rig.fake.fetches;
}

TEST(headers_are_fetched_once_for_each_version) {
    assert_int_equal(fetches_to_open("a", 0), 2);
    assert_int_equal(fetches_to_open("a", 0), 0);
    assert_int_equal(fetches_to_open("b", 0), 2);
    assert_int_equal(fetches_to_open("a", 5 * MB), 1);
    assert_int_equal(fetches_to_open("a", 5 * MB), 0);
    assert_int_equal(fetches_to_open(NULL, 0), 2);
    assert_int_equal(fetches_to_open(NULL, 0), 2);
    Arena arena = {0};
    const char *path;
    assert_int_equal(list_kept(&arena, &path).count, 2);
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(status.st_mode & 077, 0);
    assert_in_range(status.st_size, 128, 300); /* what was read, and not what was fetched */
    arena_free(&arena);
}

TEST(values_are_not_kept) {
    Rig rig;
    rig_start(&rig, 1, MB);
    rig.fake.version = "a";
    check_read(&rig, 0, 0, 10);
    store_begin_headers(rig.store);
    store_end_headers(rig.store);
    assert_int_equal(list_kept(&rig.arena, &(const char *){0}).count, 0);
    arena_free(&rig.arena);
}

static void flip_byte(const char *path, long at) {
    FILE *file = fopen(path, "r+");
    assert_non_null(file);
    fseek(file, at, SEEK_SET);
    int byte = fgetc(file);
    fseek(file, at, SEEK_SET);
    fputc(byte ^ 1, file);
    fclose(file);
}

TEST(damage_anywhere_in_kept_headers_has_them_fetched_again) {
    fetches_to_open("a", 0);
    Arena arena = {0};
    const char *path;
    int64_t size = list_kept(&arena, &path).items[0].size;
    for (long at = 0; at < size; at += 5) {
        flip_byte(path, at);
        assert_int_equal(fetches_to_open("a", 0), 2);
        assert_int_equal(truncate(path, at), 0);
        assert_int_equal(fetches_to_open("a", 0), 2);
    }
    assert_int_equal(fetches_to_open("a", 0), 0);
    arena_free(&arena);
}

TEST(a_cache_that_cannot_be_written_is_not_needed) {
    setenv("XDG_CACHE_HOME", "/dev/null/nowhere", 1);
    assert_int_equal(fetches_to_open("a", 0), 2);
    assert_int_equal(fetches_to_open("a", 0), 2);
}

TEST(the_oldest_files_make_room_on_the_disk) {
    Arena arena = {0};
    const char *folder = disk_cache_folder(&arena, "headers");
    for (int i = 0; i < 4; i++) {
        const char *path = arena_printf(&arena, "%s/%d", folder, i);
        disk_cache_write(path, &(Text){0}, &(Text){0});
        assert_int_equal(truncate(path, LIMIT_KEPT_HEADERS / 3), 0);
        struct timeval times[2] = {{1000 - i, 0}, {1000 - i, 0}};
        assert_int_equal(utimes(path, times), 0);
    }
    fetches_to_open("a", 0);
    FolderListing left = list_kept(&arena, &(const char *){0});
    assert_int_equal(left.count, 3);
    assert_non_null(listing_find(left, "0"));
    assert_non_null(listing_find(left, "1"));
    assert_int_equal(fetches_to_open("a", 0), 0);
    arena_free(&arena);
}

#define WITH_CACHES(test) cmocka_unit_test_setup_teardown(test, make_caches, remove_caches)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(near_hints_are_one_request_in_any_order),
        cmocka_unit_test(far_hints_are_in_flight_together_up_to_the_limit),
        cmocka_unit_test(hints_of_files_that_are_not_open_look_them_up_together),
        cmocka_unit_test(a_scan_streams_through_bounded_memory_and_fetches_each_byte_once),
        cmocka_unit_test(hints_that_trickle_in_ahead_of_a_scan_still_make_long_requests),
        cmocka_unit_test(a_miss_reads_a_block_which_grows_while_reads_run_on),
        cmocka_unit_test(a_listing_answers_for_its_files_in_every_store),
        cmocka_unit_test(no_path_outside_the_server_reaches_the_host),
        cmocka_unit_test(a_failure_is_told_once_and_then_tried_again),
        cmocka_unit_test(the_failure_of_one_work_is_no_answer_to_another),
        cmocka_unit_test(hinted_folders_are_listed_together_and_a_long_one_again),
        cmocka_unit_test(cancelling_ends_a_read_with_its_requests_and_its_hints),
        cmocka_unit_test(cancelling_ends_a_look_up_and_closing_ends_all_else),
        cmocka_unit_test(hints_of_work_that_reads_no_more_are_not_fetched),
        cmocka_unit_test(nothing_is_fetched_past_the_limit_and_all_up_to_it),
        cmocka_unit_test(a_local_copy_is_read_in_place_of_the_file_if_it_has_its_size),
        cmocka_unit_test(threads_that_read_fail_and_are_cancelled_get_the_right_bytes),
        WITH_CACHES(headers_are_fetched_once_for_each_version),
        WITH_CACHES(values_are_not_kept),
        WITH_CACHES(damage_anywhere_in_kept_headers_has_them_fetched_again),
        WITH_CACHES(a_cache_that_cannot_be_written_is_not_needed),
        WITH_CACHES(the_oldest_files_make_room_on_the_disk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
