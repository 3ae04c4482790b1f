/* Growing bytes, and JSON written into them. The program's Text and cJSON will not do here: they
 * end the process when memory runs out. After a failure nothing more is written. */
#pragma once

#include "base/memory.h"

/* All zeros is an empty one. */
typedef struct {
    char *data;
    size_t length, capacity;
    bool failed;
} Output;

/* Makes it `extra` bytes longer and returns where they go, or NULL. */
char *out_extend(Output *out, size_t extra);
void out_append(Output *out, const void *bytes, size_t length);
void out_free(Output *out);

/* `key` is NULL inside a list and at the top. */
void out_object(Output *out, const char *key);
void out_end_object(Output *out);
void out_list(Output *out, const char *key);
void out_end_list(Output *out);

void out_null(Output *out, const char *key);
void out_bool(Output *out, const char *key, bool truth);
void out_int(Output *out, const char *key, int64_t number);
void out_ints(Output *out, const char *key, const int64_t *numbers, int count);
void out_real(Output *out, const char *key, double number);
void out_float(Output *out, const char *key, float number);    /* with no more digits than it has */
void out_text(Output *out, const char *key, const char *text); /* null for NULL */
PRINTF_LIKE(3) void out_textf(Output *out, const char *key, const char *format, ...);
void out_json(Output *out, const char *key, const Output *json);

/* As snprintf into an array, where cutting the text short is intended. */
PRINTF_LIKE(3) void print_within(char *text, size_t room, const char *format, ...);
#define PRINT(array, ...) print_within(array, sizeof(array), __VA_ARGS__)
