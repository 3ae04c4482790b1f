#include "source/schemes.h"

#include "io/remote/hub/address.h"

#include <strings.h>

/* The first that fits is taken. */
static const Scheme schemes[] = {
    {HUB_SCHEME, NULL, hub_host_new}, {"http", hub_claims, hub_host_new},
    {"s3://", NULL, s3_host_new},     {"https://", NULL, web_host_new},
    {"http://", NULL, web_host_new},  {NULL, NULL, NULL},
};

const Scheme *scheme_find(const char *source) {
    for (const Scheme *scheme = schemes; scheme->prefix; scheme++) {
        bool starts = strncasecmp(source, scheme->prefix, strlen(scheme->prefix)) == 0;
        if (starts && (!scheme->claims || scheme->claims(source)))
            return scheme;
    }
    return NULL;
}
