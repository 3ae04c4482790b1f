/* Suggests what someone may have meant by a name that is not there. */
#pragma once

#include "base/error.h"

enum { SUGGESTIONS = 3 };

/* Start as {.wanted = name}. */
typedef struct {
    const char *wanted;
    struct Near {
        const char *name;
        int remoteness;
    } best[SUGGESTIONS + 1];
    int count;
} Nearest;

/* The name is not copied. */
void nearest_consider(Nearest *nearest, const char *name);

/* Appends "; nearest: a, b, c", with `prefix` before each name, if there are any. */
void nearest_append(const Nearest *nearest, const char *prefix, Error *error);
/* "SOURCE: no tensor 'x'; nearest: a, b, c". Returns false. */
bool nearest_fail(const Nearest *nearest, const char *source, const char *what, Error *error);

/* True if `typed` is `name` with a slip of the fingers: a few edits, or two letters swapped. */
bool nearest_is_slip(const char *typed, const char *name);
