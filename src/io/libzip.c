#include "io/libzip.h"

#include "base/platform.h"

#include <pthread.h>

struct Libzip libzip;
static bool loaded;

#define SYMBOL(name) {"zip_" #name, (void **)&libzip.name},

static void load(void) {
    const PlatformSymbol symbols[] = {LIBZIP_FUNCTIONS(SYMBOL)};
    loaded = platform_load_library(SONAME, symbols, COUNT_OF(symbols));
}

bool libzip_load(Error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return loaded || fail(error, "zip archives need %s, which is not installed", SONAME);
}
