#include "io/remote/s3/signature.h"

#include "base/text.h"
#include "io/path.h"
#include "io/remote/libcurl.h"

#include <stdio.h>
#include <time.h>

#define ALGORITHM "AWS4-HMAC-SHA256"
#define PAYLOAD "UNSIGNED-PAYLOAD"

enum { MOST_HEADERS = 5, DAY_LENGTH = 8, SHA256_BYTES = 32 };

typedef struct {
    unsigned char bytes[SHA256_BYTES];
} Sha256;

static Sha256 sha256_hmac(const void *key, size_t key_size, const char *message) {
    Sha256 digest = {0};
    libcrypto.HMAC(libcrypto.EVP_sha256(), key, (int)key_size, message, strlen(message),
                   digest.bytes, NULL);
    return digest;
}

static const char *in_hex(Arena *arena, Sha256 digest) {
    char digits[2 * SHA256_BYTES + 1];
    for (size_t i = 0; i < SHA256_BYTES; i++)
        snprintf(digits + 2 * i, 3, "%02x", digest.bytes[i]);
    return arena_string(arena, digits);
}

static const char *moment_now(Arena *arena) {
    char text[sizeof "20000101T000000Z"] = "";
    struct tm parts;
    if (gmtime_r(&(time_t){time(NULL)}, &parts))
        strftime(text, sizeof text, "%Y%m%dT%H%M%SZ", &parts);
    return arena_string(arena, text);
}

static const char *names_of(Arena *arena, const char *const *headers) {
    const char *names = "";
    for (; *headers; headers++)
        names = arena_printf(arena, "%s%s%.*s", names, *names ? ";" : "",
                             (int)strcspn(*headers, ":"), *headers);
    return names;
}

static Sha256 hash_request(Arena *arena, const char *method, const Url *url,
                           const char *const *headers) {
    const char *path = url->to_send + path_origin_length(url->to_send);
    int path_length = (int)strcspn(path, "?");
    const char *query = path[path_length] ? path + path_length + 1 : "";
    Text request = {0};
    text_addf(&request, "%s\n%s%.*s\n%s\n", method, path_length ? "" : "/", path_length, path,
              query);
    for (const char *const *header = headers; *header; header++) {
        int name_length = (int)strcspn(*header, " ");
        text_addf(&request, "%.*s%s\n", name_length, *header, *header + name_length + 1);
    }
    text_addf(&request, "\n%s\n" PAYLOAD, names_of(arena, headers));
    Sha256 digest = {0};
    libcrypto.SHA256(request.data, request.length, digest.bytes);
    text_free(&request);
    return digest;
}

static const char *authorization(Arena *arena, const Signer *signer, const char *moment,
                                 const char *names, Sha256 request) {
    const char *day = arena_substring(arena, moment, DAY_LENGTH);
    const char *scope = arena_printf(arena, "%s/%s/s3/aws4_request", day, signer->region);
    const char *summary =
        arena_printf(arena, ALGORITHM "\n%s\n%s\n%s", moment, scope, in_hex(arena, request));
    int id_length = (int)strcspn(signer->keys, ":");
    const char *secret = arena_printf(arena, "AWS4%s", signer->keys + id_length + 1);
    const char *steps[] = {signer->region, "s3", "aws4_request", summary};
    Sha256 key = sha256_hmac(secret, strlen(secret), day);
    for (int i = 0; i < COUNT_OF(steps); i++)
        key = sha256_hmac(key.bytes, SHA256_BYTES, steps[i]);
    return arena_printf(
        arena, "Authorization: " ALGORITHM " Credential=%.*s/%s, SignedHeaders=%s, Signature=%s",
        id_length, signer->keys, scope, names, in_hex(arena, key));
}

const char *const *signature_headers(Arena *arena, const Signer *signer, const char *method,
                                     const Url *url) {
    const char *moment = moment_now(arena);
    const char **headers = arena_array(arena, const char *, MOST_HEADERS + 1);
    int count = 0;
    /* In the order of their names. */
    headers[count++] = arena_printf(arena, "host: %s", url->host);
    headers[count++] = "x-amz-content-sha256: " PAYLOAD;
    headers[count++] = arena_printf(arena, "x-amz-date: %s", moment);
    if (signer->token)
        headers[count++] = arena_printf(arena, "x-amz-security-token: %s", signer->token);
    Sha256 request = hash_request(arena, method, url, headers);
    headers[count] = authorization(arena, signer, moment, names_of(arena, headers), request);
    return headers;
}
