/* What the remote store asks of its host, and what it holds in memory. */
#include "remote_rig.h"

#include "base/limits.h"
#include "base/progress.h"
#include "io/local.h"
#include "io/remote/remote.h"
#include "io/remote/traffic.h"

#undef fail /* cmocka has its own */
#include "unit.h"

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
        cmocka_unit_test(hinted_folders_are_listed_together_and_a_long_one_again),
        cmocka_unit_test(hints_of_work_that_reads_no_more_are_not_fetched),
        cmocka_unit_test(nothing_is_fetched_past_the_limit_and_all_up_to_it),
        cmocka_unit_test(a_local_copy_is_read_in_place_of_the_file_if_it_has_its_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
