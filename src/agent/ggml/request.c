#include "agent/ggml/request.h"

enum { MOST_NESTING = 32, MOST_DIGITS = 18, KEY_BYTES = 32 };

#define DIGITS "0123456789"

static const char *after_space(const char *at) {
    return at + strspn(at, " \t\r\n");
}

/* These return what follows the thing at `at`, or NULL if it is not well formed. */

static const char *after_digits(const char *at) {
    size_t count = strspn(at, DIGITS);
    return count ? at + count : NULL;
}

static const char *after_number(const char *at) {
    at = after_digits(*at == '-' ? at + 1 : at);
    if (at && *at == '.')
        at = after_digits(at + 1);
    if (at && (*at == 'e' || *at == 'E'))
        at = after_digits(at[1] == '+' || at[1] == '-' ? at + 2 : at + 1);
    return at;
}

/* From the letter after the backslash. */
static const char *after_escape(const char *at, uint32_t *code) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = *at ? strchr(letters, *at) : NULL;
    if (letter) {
        *code = (uint8_t)meanings[letter - letters];
        return at + 1;
    }
    char hex[5] = "";
    if (*at != 'u' || strnlen(at + 1, 4) < 4)
        return NULL;
    memcpy(hex, at + 1, 4);
    *code = strtoul(hex, NULL, 16);
    return strspn(hex, DIGITS "abcdefABCDEF") == 4 ? at + 5 : NULL;
}

static const char *after_string(const char *at) {
    if (*at++ != '"')
        return NULL;
    while (at && *at != '"') {
        if ((uint8_t)*at < ' ')
            return NULL;
        at = *at == '\\' ? after_escape(at + 1, &(uint32_t){0}) : at + 1;
    }
    return at ? at + 1 : NULL;
}

static const char *after_key(const char *at) {
    at = after_string(at);
    at = at ? after_space(at) : NULL;
    return at && *at == ':' ? after_space(at + 1) : NULL;
}

static const char *after_value(const char *at, int depth);

static const char *after_items(const char *at, char closer, int depth) {
    at = after_space(at + 1);
    if (*at == closer)
        return at + 1;
    while (depth < MOST_NESTING) {
        if (closer == '}')
            at = after_key(at);
        at = at ? after_value(at, depth + 1) : NULL;
        if (!at)
            return NULL;
        at = after_space(at);
        if (*at != ',')
            return *at == closer ? at + 1 : NULL;
        at = after_space(at + 1);
    }
    return NULL;
}

static const char *after_value(const char *at, int depth) {
    static const char *const words[] = {"true", "false", "null"};
    for (int i = 0; i < COUNT_OF(words); i++)
        if (strncmp(at, words[i], strlen(words[i])) == 0)
            return at + strlen(words[i]);
    if (*at == '{')
        return after_items(at, '}', depth);
    if (*at == '[')
        return after_items(at, ']', depth);
    return *at == '"' ? after_string(at) : after_number(at);
}

const char *request_parse(const char *text, size_t length) {
    const char *object = after_space(text);
    const char *end = *object == '{' ? after_value(object, 0) : NULL;
    return end && after_space(end) == text + length ? object : NULL;
}

const char *request_first(const char *list) {
    if (!list || *list != '[')
        return NULL;
    const char *item = after_space(list + 1);
    return *item == ']' ? NULL : item;
}

const char *request_next(const char *item) {
    const char *end = item ? after_value(item, 0) : NULL;
    end = end ? after_space(end) : NULL;
    return end && *end == ',' ? after_space(end + 1) : NULL;
}

const char *request_get(const char *object, const char *key) {
    const char *member = object && *object == '{' ? after_space(object + 1) : NULL;
    while (member && *member == '"') {
        char name[KEY_BYTES];
        const char *value = after_key(member);
        if (value && request_to_text(member, name, sizeof name) && strcmp(name, key) == 0)
            return *value == 'n' ? NULL : value;
        member = request_next(value);
    }
    return NULL;
}

bool request_to_int(const char *value, int64_t *number) {
    if (!value)
        return false;
    const char *digits = *value == '-' ? value + 1 : value;
    size_t count = strspn(digits, DIGITS);
    if (!count || count > MOST_DIGITS || after_number(value) != digits + count)
        return false;
    *number = strtoll(value, NULL, 10);
    return true;
}

/* Returns the number of bytes. The halves of a surrogate pair stay apart, and so match no name. */
static size_t encode(uint32_t code, char *bytes) {
    if (code < 0x80) {
        bytes[0] = (char)code;
        return 1;
    }
    size_t length = code < 0x800 ? 2 : 3;
    for (size_t i = length - 1; i > 0; i--, code >>= 6)
        bytes[i] = (char)(0x80 | (code & 0x3f));
    bytes[0] = (char)((length == 2 ? 0xc0 : 0xe0) | code);
    return length;
}

bool request_to_text(const char *value, char *text, size_t room) {
    if (!value || *value != '"')
        return false;
    size_t length = 0;
    for (const char *at = value + 1; *at != '"';) {
        char bytes[3] = {*at};
        size_t count = 1;
        if (*at++ == '\\') {
            uint32_t code = 0;
            at = after_escape(at, &code);
            count = encode(code, bytes);
        }
        if (!at || !bytes[0] || length + count >= room)
            return false;
        memcpy(text + length, bytes, count);
        length += count;
    }
    text[length] = '\0';
    return true;
}

bool request_int(const char *object, const char *key, int64_t *number, Error *error) {
    const char *value = request_get(object, key);
    return !value || request_to_int(value, number) ||
           fail(error, "the request's '%s' must be a whole number", key);
}

bool request_bool(const char *object, const char *key, bool *truth, Error *error) {
    const char *value = request_get(object, key);
    if (value && *value != 't' && *value != 'f')
        return fail(error, "the request's '%s' must be true or false", key);
    if (value)
        *truth = *value == 't';
    return true;
}

bool request_has(const char *object, const char *key, Error *error) {
    return request_get(object, key) || fail(error, "the request needs '%s'", key);
}
