#include "io/remote/libcurl.h"

#include "base/platform.h"

#include <pthread.h>

struct Libcurl libcurl;
static bool loaded;

#define SYMBOL(name) {"curl_" #name, (void **)&libcurl.name},

static void load(void) {
    const PlatformSymbol symbols[] = {LIBCURL_FUNCTIONS(SYMBOL)};
    loaded = platform_load_library(SONAME, symbols, COUNT_OF(symbols)) &&
             libcurl.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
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
