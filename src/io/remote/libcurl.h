/* libcurl, loaded with the first request. It brings some thirty libraries with it, and loading
 * those at the start would take as long as all the rest of listing a model. */
#pragma once

#include "base/error.h"

#include <curl/curl.h>

// clang-format off
#define LIBCURL_FUNCTIONS(X) \
    X(easy_cleanup) X(easy_getinfo) X(easy_init) X(easy_setopt) X(easy_strerror) X(global_init) \
    X(multi_add_handle) X(multi_info_read) X(multi_init) X(multi_perform) \
    X(multi_remove_handle) X(multi_setopt) X(multi_wait) X(slist_append) X(slist_free_all) \
    X(version_info)
// clang-format on

/* `libcurl.easy_init` is curl_easy_init, and so on, once libcurl_load has succeeded. */
#define LIBCURL_POINTER(name) __typeof__(curl_##name) *(name);
extern struct Libcurl { LIBCURL_FUNCTIONS(LIBCURL_POINTER) } libcurl;

/* Any thread may call it, any number of times. */
bool libcurl_load(Error *error);

/* Of the OpenSSL that libcurl brings. These three are the same in all its versions. */
extern struct Libcrypto {
    unsigned char *(*SHA256)(const void *data, size_t size, unsigned char *digest);
    unsigned char *(*HMAC)(const void *kind, const void *key, int key_size, const void *data,
                           size_t size, unsigned char *digest, unsigned *digest_size);
    const void *(*EVP_sha256)(void);
} libcrypto;

/* As libcurl_load, for `libcrypto`. */
bool libcrypto_load(Error *error);
