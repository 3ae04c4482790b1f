/* Reads a request's JSON where it lies, and allocates nothing. A value is a pointer to its first
 * character, in a text that request_parse has taken. Look-ups take NULL, and find nothing there. */
#pragma once

#include "base/error.h"

/* The object that all of `text` is, or NULL. A NUL must follow the text. */
const char *request_parse(const char *text, size_t length);

/* NULL if there is no such key, or its value is null. */
const char *request_get(const char *object, const char *key);

/* The items of a list; NULL after the last, and for what is no list. */
const char *request_first(const char *list);
const char *request_next(const char *item);

/* False for a value of another type, and for one that does not fit. */
bool request_to_int(const char *value, int64_t *number);
bool request_to_text(const char *value, char *text, size_t room);

/* These leave the result as it is if the key is missing, and fail if its value is of no use. */
bool request_int(const char *object, const char *key, int64_t *number, Error *error);
bool request_bool(const char *object, const char *key, bool *truth, Error *error);

/* Fails if the key is missing. */
bool request_has(const char *object, const char *key, Error *error);
