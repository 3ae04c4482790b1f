/* How places on the Hub are written. Nothing here makes a request. */
#include "io/remote/hub/address.h"
#include "source/schemes.h"
#include "unit.h"

static const char *written(Arena *arena, const char *source) {
    HubAddress address;
    Error error;
    if (!hub_address_parse(arena, source, &address, &error))
        return arena_string(arena, error.text);
    return hub_address_write(arena, address);
}

TEST(a_browser_url_becomes_an_address_that_reads_back) {
    static const char *const cases[][2] = {
        {"https://huggingface.co/a/b", "hf://a/b"},
        {"https://hf.co/a/b/?library=x#usage", "hf://a/b"},
        {"HTTP://HuggingFace.co/a/b/tree/main", "hf://a/b"},
        {"https://me:secret@huggingface.co/a/b/tree", "hf://a/b"},
        {"https://huggingface.co/a/b/blob/main/c%20d/e.gguf", "hf://a/b/c d/e.gguf"},
        {"https://huggingface.co/a/b/resolve/v1/c?download=true", "hf://a/b@v1/c"},
        {"https://huggingface.co/a/b/tree/refs%2Fpr%2F3/c", "hf://a/b@refs/pr/3/c"},
        {"https://huggingface.co/a/b/tree/x%2Fy", "hf://a/b@x%2Fy"},
        {"https://huggingface.co/a/b/commit/1234567", "hf://a/b@1234567"},
        {"https://huggingface.co/spaces/a/b/raw/main/c", "hf://spaces/a/b/c"},
        {"hf://models/a/b.1@refs/convert/v1.0//c/./d/", "hf://a/b.1@refs/convert/v1.0/c/d"},
        {"hf://a/b@refs%2Fpr/3", "hf://a/b@refs%2Fpr/3"},
        {"hf://a/b/c@d", "hf://a/b/c@d"},
        {"hf://a", "hf://a@main"},
        {"hf://datasets/a@v/b", "hf://datasets/a@v/b"},
        {"https://huggingface.co/a/resolve/main/b", "hf://a@main/b"},
        {"https://huggingface.co/a/tree/v1", "hf://a@v1"},
        {"https://huggingface.co/a/tree/", "hf://a/tree"},
        {"https://huggingface.co/a/raw/blob/main/c", "hf://a/raw/c"},
    };
    Arena arena = {0};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_ptr_equal(scheme_find(cases[i][0])->host_new, hub_host_new);
        assert_string_equal(written(&arena, cases[i][0]), cases[i][1]);
        assert_string_equal(written(&arena, cases[i][1]), cases[i][1]);
    }
    arena_free(&arena);
}

TEST(what_names_no_repository_is_refused) {
    static const char *const sources[] = {"hf://",
                                          "hf://a/",
                                          "hf://datasets",
                                          "hf://../b",
                                          "hf://a/b--c",
                                          "hf://a/b?x",
                                          "hf://a/b@..",
                                          "hf://a/b@x%2F..%2F..",
                                          "hf://a/b@%00",
                                          "https://huggingface.co",
                                          "https://huggingface.co/a",
                                          "https://huggingface.co/papers/1234.5678",
                                          "https://huggingface.co/a/b/discussions/1?token=secret",
                                          "https://huggingface.co/a/b/blob/main/%2E%2E/c",
                                          "https://huggingface.co/a/b/blob/main/%00"};
    Arena arena = {0};
    for (int i = 0; i < COUNT_OF(sources); i++) {
        Error error;
        assert_false(hub_address_parse(&arena, sources[i], &(HubAddress){0}, &error));
        assert_null(strstr(error.text, "secret"));
    }
    arena_free(&arena);
}

TEST(only_the_hub_and_its_endpoint_are_claimed) {
    setenv("HF_ENDPOINT", "http://127.0.0.1:8080/hf", 1);
    assert_true(hub_claims("http://127.0.0.1:8080/hf/a/b/resolve/main/c"));
    assert_false(hub_claims("http://127.0.0.1:8080/hf/a/b/c.gguf"));
    assert_false(hub_claims("http://127.0.0.1:8080/hf/c.gguf"));
    assert_false(hub_claims("http://127.0.0.1:8080/a/b"));
    assert_false(hub_claims("http://127.0.0.1:8081/hf/a/b"));
    assert_false(hub_claims("https://huggingface.co.example/a/b"));
    assert_false(hub_claims("https://huggingface.co@example/a/b"));
}

int main(void) {
    unsetenv("HF_ENDPOINT");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_browser_url_becomes_an_address_that_reads_back),
        cmocka_unit_test(what_names_no_repository_is_refused),
        cmocka_unit_test(only_the_hub_and_its_endpoint_are_claimed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
