#include "base/error.h"

#include <stdio.h>
#include <string.h>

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
    if (made)
        free(text);
}

void error_set(Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_vset(error, format, arguments);
    va_end(arguments);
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
        error_set(error, "%s: %s", where, error->text);
    free(where);
}
