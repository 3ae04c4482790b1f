/* The ways in which a remote source is written. */
#pragma once

#include "io/remote/host.h"

typedef struct {
    const char *prefix;                 /* in any case */
    bool (*claims)(const char *source); /* narrows the prefix; or NULL */
    Host *(*host_new)(const char *source, Error *error);
} Scheme;

/* NULL if the source is not written as a remote one. */
const Scheme *scheme_find(const char *source);
