/* Any bytes as a string in quotes, and back: " Paris", "\n", "\xe2\x80". */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* What it adds is valid UTF-8 without control characters. */
void quoted_add(Text *text, const char *bytes, size_t length);

static inline bool quoted_starts(const char *at) {
    return *at == '"' || *at == '\'';
}

/* Just past the quote that closes the one at `at`, or NULL if none does. */
const char *quoted_end(const char *at);

/* Appends the bytes of the string that starts at `*at`, in either kind of quotes, and moves past
 * it. Its escapes are \n, \r, \t, \xHH, \uHHHH, and a backslash before a quote or itself. */
bool quoted_read(const char **at, Text *bytes, Error *error);
