/* An error is one line for the user: the file, the place, the cause, and what to do if we know.
 * Functions that can fail return false or NULL and fill in their last argument. */
#pragma once

#include "base/memory.h"

#include <stdarg.h>

/* What a caller may act on. Whoever meets the cause says which it is. */
typedef enum {
    ERROR_OTHER,     /* such as a limit, something unsupported, or a failing disk */
    ERROR_MISSING,   /* there is no such file */
    ERROR_DENIED,    /* there may be, but not for this user */
    ERROR_DAMAGED,   /* its content is cut short, or contradicts itself */
    ERROR_CHANGED,   /* it is no longer what was opened */
    ERROR_CANCELLED, /* nobody wants the result */
    ERROR_CHOICE,    /* the source has several variants, and one must be named */
} ErrorKind;

typedef struct {
    char text[1024];
    ErrorKind kind;
} Error;

/* These two make an ERROR_OTHER. */
PRINTF_LIKE(2) void error_set(Error *error, const char *format, ...);
void error_vset(Error *error, const char *format, va_list arguments);

PRINTF_LIKE(3) void error_set_as(Error *error, ErrorKind kind, const char *format, ...);

/* "WHERE: cause", of the kind that the errno `code` means. */
void error_set_system(Error *error, const char *where, int code);

/* These keep the kind. The first puts "WHERE: " before the text, unless it starts so already. */
PRINTF_LIKE(2) void error_prefix(Error *error, const char *format, ...);
PRINTF_LIKE(2) void error_append(Error *error, const char *format, ...);

/* For `return fail(error, ...)`. They are macros so that analysers see the result. */
#define fail(...) (error_set(__VA_ARGS__), failed())
#define fail_null(...) (error_set(__VA_ARGS__), NULL)
#define fail_as(...) (error_set_as(__VA_ARGS__), failed())
#define fail_damaged(error, ...) fail_as(error, ERROR_DAMAGED, __VA_ARGS__)
#define fail_system(...) (error_set_system(__VA_ARGS__), failed())
#define fail_in(...) (error_prefix(__VA_ARGS__), failed())

static inline bool failed(void) {
    return false;
}
