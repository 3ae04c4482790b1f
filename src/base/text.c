#include "base/text.h"

#include "base/unicode.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>

void text_reserve(Text *text, size_t extra) {
    text->capacity = MAX(2 * (text->length + extra), 64);
    text->data = mem_resize(text->data, text->capacity, 1);
}

void text_repeat(Text *text, char byte, int count) {
    if (count > 0)
        memset(text_extend(text, count), byte, count);
}

void text_add_int(Text *text, int64_t number) {
    char digits[20], *end = digits + sizeof digits, *at = end;
    uint64_t rest = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
    do
        *--at = (char)('0' + rest % 10);
    while (rest /= 10);
    if (number < 0)
        *--at = '-';
    text_append(text, at, end - at);
}

void text_vaddf(Text *text, const char *format, va_list arguments) {
    char small[128];
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(small, sizeof small, format, again);
    va_end(again);
    if (length >= (int)sizeof small)
        vsnprintf(text_extend(text, length), (size_t)length + 1, format, arguments);
    else if (length > 0)
        text_append(text, small, length);
}

void text_addf(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_vaddf(text, format, arguments);
    va_end(arguments);
}

void text_add_shell_word(Text *text, const char *word) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
                                "_-./:@,+";
    if (*word && !word[strspn(word, plain)]) {
        text_add(text, word);
        return;
    }
    text_add(text, "'");
    const char *end = word + strlen(word);
    for (const char *at = word; at < end;) {
        const char *start = at;
        uint32_t character = unicode_next(&at, end);
        if (character == '\'') {
            text_add(text, "'\\''");
        } else if (character == UNICODE_INVALID || unicode_is_control(character)) {
            for (; start < at; start++) /* pasted raw, the terminal would act on it */
                text_addf(text, "'$'\\%03o''", (unsigned char)*start);
        } else {
            text_append(text, start, at - start);
        }
    }
    text_add(text, "'");
}

void text_add_flags(Text *text, const char *flag, const char *words) {
    char *copy = mem_string(words ? words : "");
    for (char *rest = copy, *word; (word = strsep(&rest, " ,"));)
        if (*word) {
            text_addf(text, " %s ", flag);
            text_add_shell_word(text, word);
        }
    free(copy);
}

void text_truncate(Text *text, size_t length) {
    if (length < text->length)
        text->data[text->length = length] = '\0';
}

void text_free(Text *text) {
    free(text->data);
    *text = (Text){0};
}

bool text_ends(const char *string, const char *suffix) {
    size_t length = strlen(string), tail = strlen(suffix);
    return length >= tail && memcmp(string + length - tail, suffix, tail) == 0;
}

const char *text_find_last(const char *bytes, char byte, size_t length) {
    while (length--)
        if (bytes[length] == byte)
            return bytes + length;
    return NULL;
}

char *text_trim(char *string) {
    size_t length = strlen(string);
    while (length && isspace((unsigned char)string[length - 1]))
        string[--length] = '\0';
    while (isspace((unsigned char)*string))
        string++;
    return string;
}

const char *text_skip_mark(const char *string) {
    static const char mark[] = "\xef\xbb\xbf";
    return text_starts(string, mark) ? string + strlen(mark) : string;
}

const char *text_after_last(const char *string, char separator) {
    const char *found = strrchr(string, separator);
    return found ? found + 1 : string;
}

int text_index(const char *word, const char *const *words) {
    for (int i = 0; words[i]; i++)
        if (text_equal(word, words[i]))
            return i;
    return NONE;
}

/* Steps over leading zeros and returns how many digits follow. */
static size_t significant_digits(const char **at) {
    while (**at == '0')
        ++*at;
    size_t count = 0;
    while (text_is_digit((*at)[count]))
        count++;
    return count;
}

int text_compare_naturally(const char *a, const char *b) {
    while (*a && *b) {
        if (text_is_digit(*a) && text_is_digit(*b)) {
            size_t left = significant_digits(&a), right = significant_digits(&b);
            int order = left == right ? memcmp(a, b, left) : COMPARE(left, right);
            if (order)
                return order;
            a += left;
            b += right;
        } else if (*a == *b) {
            a++;
            b++;
        } else {
            break;
        }
    }
    return (unsigned char)*a - (unsigned char)*b;
}

bool text_to_int(const char *string, int64_t *number) {
    char *end;
    errno = 0;
    *number = strtoll(string, &end, 10);
    return end != string && !*end && !errno;
}

int text_distance(const char *a, const char *b) {
    enum { LONGEST = 96 };
    size_t rows = strlen(a), columns = strlen(b);
    a += rows - MIN(rows, LONGEST);
    b += columns - MIN(columns, LONGEST);
    columns = MIN(columns, LONGEST);
    int cost[LONGEST + 1];
    for (int j = 0; j <= LONGEST; j++)
        cost[j] = j;
    for (; *a; a++) {
        int diagonal = cost[0]++;
        for (size_t j = 1; j <= columns; j++) {
            int swap = diagonal + (tolower((unsigned char)*a) != tolower((unsigned char)b[j - 1]));
            diagonal = cost[j];
            cost[j] = MIN(swap, MIN(cost[j], cost[j - 1]) + 1);
        }
    }
    return cost[columns];
}

bool text_glob_path(const char *glob, const char *path) {
    size_t length = strlen(glob);
    if (strncmp(path, glob, length) == 0 && (!path[length] || path[length] == '.'))
        return true;
    if (!strpbrk(glob, "*?["))
        return false;
    Text inside = {0};
    text_addf(&inside, "%s.*", glob);
    bool matches = fnmatch(glob, path, 0) == 0 || fnmatch(inside.data, path, 0) == 0;
    text_free(&inside);
    return matches;
}

bool text_globs_path(char *const *globs, int count, const char *path) {
    for (int i = 0; i < count; i++)
        if (text_glob_path(globs[i], path))
            return true;
    return count == 0;
}
