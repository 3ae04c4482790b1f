#include "base/error.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <uv.h>

/* A long name must not push out the cause, which comes last: the middle gives way. */
static void store(Error *error, const char *text) {
    int half = (int)sizeof error->text / 2 - 4;
    size_t length = strlen(text);
    if (length < sizeof error->text)
        memcpy(error->text, text, length + 1);
    else
        snprintf(error->text, sizeof error->text, "%.*s...%.*s", half, text, half,
                 text + length - half);
}

void error_vset(Error *error, const char *format, va_list arguments) {
    char *text = NULL;
    bool made = vasprintf(&text, format, arguments) >= 0;
    store(error, made ? text : "out of memory");
    error->kind = ERROR_OTHER;
    if (made)
        free(text);
}

void error_set(Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_vset(error, format, arguments);
    va_end(arguments);
}

void error_set_as(Error *error, ErrorKind kind, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_vset(error, format, arguments);
    va_end(arguments);
    error->kind = kind;
}

static ErrorKind kind_of_code(int code) {
    if (code == ENOENT || code == ENOTDIR || code == ELOOP || code == ENAMETOOLONG)
        return ERROR_MISSING;
    if (code == EACCES || code == EPERM)
        return ERROR_DENIED;
    return ERROR_OTHER;
}

void error_set_system(Error *error, const char *where, int code) {
    error_set_as(error, kind_of_code(code), "%s: %s", where, uv_strerror(-code));
}

void error_append(Error *error, const char *format, ...) {
    Error more;
    va_list arguments;
    va_start(arguments, format);
    error_vset(&more, format, arguments);
    va_end(arguments);
    error_set_as(error, error->kind, "%s%s", error->text, more.text);
}

void error_prefix(Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *where = NULL;
    int length = vasprintf(&where, format, arguments);
    va_end(arguments);
    if (length < 0)
        return;
    if (strncmp(error->text, where, length) != 0 || error->text[length] != ':')
        error_set_as(error, error->kind, "%s: %s", where, error->text);
    free(where);
}
