/* Replays tests/fuzz/regressions/TARGET/NAME: inputs that once crashed, leaked or took too much.
 * `make test-sanitize` sees the faults that do not crash. */
#include "io/local.h"
#include "tests/fuzz/targets.h"

#include "tests/unit/unit.h"

#include <glob.h>
#include <sys/resource.h>
#include <unistd.h>

static void replay(const char *path, const char *folder) {
    Arena arena = {0};
    Error error;
    const FuzzTarget *target = fuzz_target_named(text_after_last(path_folder(&arena, path), '/'));
    Bytes *bytes = store_open(local_store_new(&arena), path, &error);
    assert_true(target && bytes);
    char *data = bytes ? bytes_load(bytes, 0, bytes->size, &error) : NULL;
    assert_non_null(data);
    if (target && data)
        target->run(folder, (Input){data, bytes->size});
    free(data);
    arena_free(&arena);
}

TEST(old_faults_stay_fixed) {
    glob_t found;
    assert_int_equal(glob("tests/fuzz/regressions/*/*", 0, NULL, &found), 0);
    char *folder = fuzz_start();
    for (size_t i = 0; i < found.gl_pathc; i++) {
        print_message("%s\n", found.gl_pathv[i]);
        replay(found.gl_pathv[i], folder);
    }
    assert_int_equal(rmdir(folder), 0);
    free(folder);
    globfree(&found);
}

int main(void) {
    setrlimit(RLIMIT_CPU, &(struct rlimit){20, 20});
    if (!getenv("TENSCOPE_SANITIZED")) /* sanitizers need more address space than any cap */
        setrlimit(RLIMIT_AS, &(struct rlimit){1 << 30, 1 << 30});
    const struct CMUnitTest tests[] = {cmocka_unit_test(old_faults_stay_fixed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
