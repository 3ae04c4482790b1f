#include "io/remote/expat.h"

#include "base/platform.h"

#include <pthread.h>

struct Expat expat;
static bool loaded;

#define SYMBOL(name) {"XML_" #name, (void **)&expat.name},

static void load(void) {
    const PlatformSymbol symbols[] = {EXPAT_FUNCTIONS(SYMBOL)};
    loaded = platform_load_library(SONAME, symbols, COUNT_OF(symbols));
}

bool expat_load(Error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return loaded || fail(error, "s3:// needs %s, which is not installed", SONAME);
}
