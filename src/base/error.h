/* An error is one line for the user: the file, the place, the cause, and what to do if we know.
 * Functions that can fail return false or NULL and fill in their last argument. */
#pragma once

#include "base/memory.h"

#include <stdarg.h>

typedef struct {
    char text[1024];
} Error;

PRINTF_LIKE(2) void error_set(Error *error, const char *format, ...);
void error_vset(Error *error, const char *format, va_list arguments);

/* Puts "WHERE: " before the text, unless it starts so already. */
PRINTF_LIKE(2) void error_prefix(Error *error, const char *format, ...);

/* For `return fail(error, ...)`. They are macros so that analysers see the result. */
#define fail(...) (error_set(__VA_ARGS__), failed())
#define fail_null(...) (error_set(__VA_ARGS__), NULL)
#define fail_in(...) (error_prefix(__VA_ARGS__), failed())

static inline bool failed(void) {
    return false;
}
