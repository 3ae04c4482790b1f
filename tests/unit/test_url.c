#include "io/remote/url.h"

#include "unit.h"

static Arena arena;

/* The examples of RFC 3986, section 5.4. */
TEST(references_resolve_as_the_standard_says) {
    static const char *const cases[][2] = {
        {"g", "http://a/b/c/g"},
        {"./g", "http://a/b/c/g"},
        {"g/", "http://a/b/c/g/"},
        {"/g", "http://a/g"},
        {"//g", "http://g"},
        {"?y", "http://a/b/c/d;p?y"},
        {"g?y#s", "http://a/b/c/g?y#s"},
        {"#s", "http://a/b/c/d;p?q#s"},
        {"", "http://a/b/c/d;p?q"},
        {".", "http://a/b/c/"},
        {"..", "http://a/b/"},
        {"../g", "http://a/b/g"},
        {"../../", "http://a/"},
        {"../../../../g", "http://a/g"},
        {"/./g", "http://a/g"},
        {"g..", "http://a/b/c/g.."},
        {"..g", "http://a/b/c/..g"},
        {"./g/.", "http://a/b/c/g/"},
        {"g;x=1/../y", "http://a/b/c/y"},
        {"g?y/../x", "http://a/b/c/g?y/../x"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(url_resolve(&arena, "http://a/b/c/d;p?q", cases[i][0]), cases[i][1]);
    assert_string_equal(url_resolve(&arena, "https://a?q/r", "g"), "https://a/g");
    assert_string_equal(url_resolve(&arena, "http://a", "HTTPS://b/../%2f"), "HTTPS://b/../%2f");
    assert_null(url_resolve(&arena, "http://a/", "g:h"));
    assert_null(url_resolve(&arena, "http://a/", "///g"));
}

TEST(an_origin_is_a_scheme_a_host_and_a_port) {
    static const char *const same[] = {"https://a.co", "HTTPS://A.co:443/x", "https://u:p@a.co?y",
                                       "https://a.co:/", "https://a.co#@b.co"};
    static const char *const other[] = {"http://a.co",         "http://a.co:443",
                                        "https://a.co:444",    "https://a.co.b.co",
                                        "https://a.co@b.co",   "https://b.co/@a.co",
                                        "https://a.co\\.b.co", "https://a.co:65979",
                                        "https://a%2eco",      "a.co"};
    for (int i = 0; i < COUNT_OF(same); i++)
        assert_true(url_same_origin("https://a.co/b", same[i]));
    for (int i = 0; i < COUNT_OF(other); i++)
        assert_false(url_same_origin("https://a.co/b", other[i]));
    assert_true(url_same_origin("http://[::1]:80", "http://[::1]/"));
    assert_false(url_same_origin("a.co", "a.co"));
}

TEST(secrets_are_left_out) {
    static const char *const cases[][2] = {
        {"https://me:p@ss@a.co:8/x@y?sig=1#z", "https://a.co:8/x@y"},
        {"https://token@a.co", "https://a.co"},
        {"https://me:pa/ss@a.co/x?sig", "https://a.co/x"},
        {"https://a b/x?sig=1@2", "https://"},
        {"s3://ID:SEC/RET@bucket/key", "s3://bucket/key"},
        {"s3://bucket/a:b@c?d#e", "s3://bucket/a:b@c?d#e"},
        {"hf://name@main/a:b", "hf://name@main/a:b"},
        {"runs/a:b@c?d", "runs/a:b@c?d"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(url_without_secrets(&arena, cases[i][0]), cases[i][1]);
}

TEST(escapes) {
    assert_string_equal(url_escape(&arena, "a=1 é/~+%", "/"), "a%3D1%20%C3%A9/~%2B%25");
    assert_string_equal(url_unescape(&arena, "%c3%A9+%2%zz%"), "é+%2%zz%");
    assert_null(url_unescape(&arena, "a%00"));
}

TEST(what_is_sent_has_no_login_and_no_line_break) {
    Url url;
    assert_true(url_parse(&arena, "HTTP://m%65:a:b@h:1/a b%2f/../é?x=[\r\n]#y", &url));
    assert_string_equal(url.to_send, "http://h:1/a%20b%2f/../%C3%A9?x=[%0D%0A]");
    assert_string_equal(url.user, "me");
    assert_string_equal(url.password, "a:b");
    assert_false(url_parse(&arena, "http://h\r\n/", &url));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(references_resolve_as_the_standard_says),
        cmocka_unit_test(an_origin_is_a_scheme_a_host_and_a_port),
        cmocka_unit_test(secrets_are_left_out),
        cmocka_unit_test(escapes),
        cmocka_unit_test(what_is_sent_has_no_login_and_no_line_break),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&arena);
    return failures;
}
