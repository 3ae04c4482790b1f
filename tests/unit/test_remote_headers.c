/* The headers that the remote store keeps on disk. */
#include "remote_rig.h"

#include "base/limits.h"
#include "base/platform.h"
#include "io/disk_cache.h"
#include "io/local.h"
#include "io/remote/remote.h"

#undef fail /* cmocka has its own */
#include "unit.h"

#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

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
        WITH_CACHES(headers_are_fetched_once_for_each_version),
        WITH_CACHES(values_are_not_kept),
        WITH_CACHES(damage_anywhere_in_kept_headers_has_them_fetched_again),
        WITH_CACHES(a_cache_that_cannot_be_written_is_not_needed),
        WITH_CACHES(the_oldest_files_make_room_on_the_disk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
