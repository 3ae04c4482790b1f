/* A growable string, and small jobs on plain ones. Text is UTF-8, but input need not be valid. */
#pragma once

#include "base/memory.h"

#include <stdarg.h>
#include <string.h>

/* All zeros is an empty one. */
typedef struct {
    char *data;
    size_t length, capacity;
} Text;

/* Makes room for `extra` more bytes and a NUL. */
void text_reserve(Text *text, size_t extra);

/* Makes the text `extra` bytes longer and returns where they go. */
static inline char *text_extend(Text *text, size_t extra) {
    if (!text->data || text->length + extra >= text->capacity)
        text_reserve(text, extra);
    text->length += extra;
    text->data[text->length] = '\0';
    return text->data + text->length - extra;
}

static inline void text_append(Text *text, const char *bytes, size_t length) {
    if (length)
        memcpy(text_extend(text, length), bytes, length);
}

static inline void text_add(Text *text, const char *string) {
    text_append(text, string, strlen(string));
}

void text_repeat(Text *text, char byte, int count);
void text_add_int(Text *text, int64_t number);
PRINTF_LIKE(2) void text_addf(Text *text, const char *format, ...);
void text_vaddf(Text *text, const char *format, va_list arguments);

/* Adds `word` as one word of a POSIX shell, quoted only if it has to be. */
void text_add_shell_word(Text *text, const char *word);

/* Adds " FLAG WORD" for each of the words, which spaces or commas separate. Takes NULL. */
void text_add_flags(Text *text, const char *flag, const char *words);

void text_truncate(Text *text, size_t length);
void text_free(Text *text);

/* Valid until the text changes. */
static inline const char *text_string(const Text *text) {
    return text->data ? text->data : "";
}

static inline void text_clear(Text *text) {
    text_truncate(text, 0);
}

/* NULL equals only NULL. */
static inline bool text_equal(const char *a, const char *b) {
    return a && b ? *a == *b && strcmp(a, b) == 0 : a == b;
}

/* For a literal, this compiles to a comparison or two. */
static inline bool text_is(const Text *text, const char *word) {
    return text->length == strlen(word) && memcmp(text_string(text), word, strlen(word)) == 0;
}

static inline bool text_starts(const char *string, const char *prefix) {
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

static inline bool text_is_digit(char byte) {
    return byte >= '0' && byte <= '9';
}

bool text_ends(const char *string, const char *suffix);

/* The first `byte` in `string`, or its NUL. */
static inline const char *text_find_or_end(const char *string, char byte) {
    const char *found = strchr(string, byte);
    return found ? found : string + strlen(string);
}

/* The last `byte` among the first `length` of `bytes`, or NULL. */
const char *text_find_last(const char *bytes, char byte, size_t length);

/* Cuts the blanks and line ends off its end, and returns what follows those at its start. */
char *text_trim(char *string);
/* What follows the byte order mark that some editors put first, or all of it. */
const char *text_skip_mark(const char *string);
/* What follows the last `separator`, or all of it. */
const char *text_after_last(const char *string, char separator);

/* The index of `word` in a list that ends with NULL, or NONE. */
int text_index(const char *word, const char *const *words);

/* As strcmp, but runs of digits compare as numbers: layer2 comes before layer10. */
int text_compare_naturally(const char *a, const char *b);

/* All of `string` as a decimal integer. */
bool text_to_int(const char *string, int64_t *number);

/* Edits that turn one string into the other, ignoring case; long strings compare by their ends. */
int text_distance(const char *a, const char *b);

/* True when `path`, or the part of it before some dot, equals or matches the shell pattern. */
bool text_glob_path(const char *glob, const char *path);

/* True when there are no globs, or text_glob_path holds for one. */
bool text_globs_path(char *const *globs, int count, const char *path);
