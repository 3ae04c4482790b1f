#include "io/remote/libcurl.h"

#include "base/platform.h"

#include <pthread.h>

struct Libcurl libcurl;
struct Libcrypto libcrypto;
static bool loaded;
static bool has_crypto;

#define SYMBOL(name) {"curl_" #name, (void **)&libcurl.name},

static void load(void) {
    const PlatformSymbol symbols[] = {LIBCURL_FUNCTIONS(SYMBOL)};
    loaded = platform_load_library(SONAME, symbols, COUNT_OF(symbols)) &&
             libcurl.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
    const PlatformSymbol hashes[] = {{"SHA256", (void **)&libcrypto.SHA256},
                                     {"HMAC", (void **)&libcrypto.HMAC},
                                     {"EVP_sha256", (void **)&libcrypto.EVP_sha256}};
    has_crypto = platform_load_library(SONAME, hashes, COUNT_OF(hashes));
}

bool libcurl_load(Error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return loaded ||
           fail(
               error,
               "remote sources need %s; install curl, or name a folder that has the library in LD_LIBRARY_PATH",
               SONAME);
}

bool libcrypto_load(Error *error) {
    if (!libcurl_load(error))
        return false;
    return has_crypto ||
           fail(
               error,
               "signing for S3 needs a %s that was built with OpenSSL; install that one, or use a presigned https:// URL",
               SONAME);
}
