/* The remote store when its host fails, or its work is cancelled. */
#include "remote_rig.h"

#include "base/progress.h"
#include "io/remote/remote.h"
#include "io/remote/traffic.h"

#undef fail /* cmocka has its own */
#include "unit.h"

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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failure_is_told_once_and_then_tried_again),
        cmocka_unit_test(the_failure_of_one_work_is_no_answer_to_another),
        cmocka_unit_test(cancelling_ends_a_read_with_its_requests_and_its_hints),
        cmocka_unit_test(cancelling_ends_a_look_up_and_closing_ends_all_else),
        cmocka_unit_test(threads_that_read_fail_and_are_cancelled_get_the_right_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
