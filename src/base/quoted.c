#include "base/quoted.h"

#include "base/unicode.h"

#include <ctype.h>

static const char escaped[] = "\n\r\t\\\"'";
static const char letters[] = "nrt\\\"'";

/* Characters that would look like a plain space, or like nothing. */
static bool is_invisible(uint32_t character) {
    return unicode_is_control(character) || character == 0xa0 || character == 0xad ||
           (character >= 0x2000 && character <= 0x200f) || character == 0xfeff;
}

void quoted_add(Text *text, const char *bytes, size_t length) {
    text_add(text, "\"");
    for (const char *at = bytes, *end = bytes + length; at < end;) {
        const char *start = at;
        uint32_t character = unicode_next(&at, end);
        const char *known = *start && *start != '\'' ? strchr(escaped, *start) : NULL;
        if (known)
            text_addf(text, "\\%c", letters[known - escaped]);
        else if (character != UNICODE_INVALID && !is_invisible(character))
            text_append(text, start, at - start);
        else if (character >= 0x80 && character <= 0xffff)
            text_addf(text, "\\u%04x", (unsigned)character);
        else
            for (; start < at; start++)
                text_addf(text, "\\x%02x", (unsigned char)*start);
    }
    text_add(text, "\"");
}

const char *quoted_end(const char *at) {
    char quote = *at;
    for (at++; *at; at++) {
        if (*at == quote)
            return at + 1;
        if (*at == '\\' && at[1])
            at++;
    }
    return NULL;
}

/* NONE unless all are hexadecimal digits. */
static int read_hex(const char *at, int digits) {
    int number = 0;
    for (int i = 0; i < digits; i++) {
        int digit = (unsigned char)at[i];
        if (!isxdigit(digit))
            return NONE;
        number = number * 16 + (isdigit(digit) ? digit - '0' : tolower(digit) - 'a' + 10);
    }
    return number;
}

/* `at` is after the backslash. Returns what follows the escape, or NULL if it is none. */
static const char *read_escape(const char *at, Text *bytes) {
    const char *known = strchr(letters, *at);
    if (known) {
        text_append(bytes, &escaped[known - letters], 1);
        return at + 1;
    }
    int digits = *at == 'x' ? 2 : 4;
    int number = *at == 'x' || *at == 'u' ? read_hex(at + 1, digits) : NONE;
    if (number == NONE)
        return NULL;
    if (*at == 'x')
        *text_extend(bytes, 1) = (char)number;
    else
        unicode_append(bytes, number);
    return at + 1 + digits;
}

bool quoted_read(const char **at, Text *bytes, Error *error) {
    const char *end = quoted_end(*at);
    if (!end)
        return fail(error, "a quote is not closed");
    for (const char *next = *at + 1; next < end - 1;) {
        if (*next != '\\') {
            text_append(bytes, next++, 1);
            continue;
        }
        next = read_escape(next + 1, bytes);
        if (!next)
            return fail(error, "a backslash starts \\n, \\r, \\t, \\xHH or \\uHHHH; for itself, "
                               "write \\\\");
    }
    *at = end;
    return true;
}
