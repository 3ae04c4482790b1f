#include "agent/ggml/output.h"

#include "base/limits.h"

#include <float.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

char *out_extend(Output *out, size_t extra) {
    if (extra > LIMIT_FRAME_JSON - out->length)
        out->failed = true;
    if (out->failed)
        return NULL;
    if (!out->data || out->length + extra > out->capacity) {
        size_t capacity = MAX(2 * out->capacity, out->length + extra + 256);
        char *grown = realloc(out->data, capacity);
        if (!grown) {
            out->failed = true;
            return NULL;
        }
        out->data = grown;
        out->capacity = capacity;
    }
    out->length += extra;
    return out->data + out->length - extra;
}

void out_append(Output *out, const void *bytes, size_t length) {
    char *place = length ? out_extend(out, length) : NULL;
    if (place)
        memcpy(place, bytes, length);
}

void out_free(Output *out) {
    free(out->data);
    *out = (Output){0};
}

static void add(Output *out, const char *text) {
    out_append(out, text, strlen(text));
}

/* Of the UTF-8 character at `at`; 0 if there is none, as where ggml has cut a name short. */
static int character_length(const uint8_t *at) {
    if (*at < 0x80)
        return 1;
    if (*at < 0xc2 || *at > 0xf4)
        return 0;
    int length = 2 + (*at >= 0xe0) + (*at >= 0xf0);
    uint32_t code = *at & (0x7f >> length);
    for (int i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3f);
    }
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < least[length] || code > 0x10ffff || is_surrogate ? 0 : length;
}

static void add_quoted(Output *out, const char *text) {
    add(out, "\"");
    for (const uint8_t *at = (const uint8_t *)text; *at;) {
        int length = character_length(at);
        if (length && *at >= ' ' && *at != '"' && *at != '\\') {
            out_append(out, at, length);
        } else {
            char escape[8];
            PRINT(escape, "\\u%04x", length ? *at : 0xfffd);
            add(out, escape);
        }
        at += MAX(length, 1);
    }
    add(out, "\"");
}

static void begin_value(Output *out, const char *key) {
    if (out->length && !strchr("{[", out->data[out->length - 1]))
        add(out, ",");
    if (key) {
        add_quoted(out, key);
        add(out, ":");
    }
}

static void add_word(Output *out, const char *key, const char *word) {
    begin_value(out, key);
    add(out, word);
}

void out_object(Output *out, const char *key) {
    add_word(out, key, "{");
}

void out_end_object(Output *out) {
    add(out, "}");
}

void out_list(Output *out, const char *key) {
    add_word(out, key, "[");
}

void out_end_list(Output *out) {
    add(out, "]");
}

void out_null(Output *out, const char *key) {
    add_word(out, key, "null");
}

void out_bool(Output *out, const char *key, bool truth) {
    add_word(out, key, truth ? "true" : "false");
}

void out_int(Output *out, const char *key, int64_t number) {
    char digits[24];
    PRINT(digits, "%lld", (long long)number);
    add_word(out, key, digits);
}

void out_ints(Output *out, const char *key, const int64_t *numbers, int count) {
    out_list(out, key);
    for (int i = 0; i < count; i++)
        out_int(out, NULL, numbers[i]);
    out_end_list(out);
}

static void add_real(Output *out, const char *key, double number, int digits) {
    if (isnan(number)) {
        out_text(out, key, "NaN");
        return;
    }
    if (isinf(number)) {
        out_text(out, key, number < 0 ? "-Infinity" : "Infinity");
        return;
    }
    char text[40];
    PRINT(text, "%.*g", digits, number);
    /* The program's locale may write the point as a comma, or as several bytes. */
    const char *plain = "+-0123456789e";
    char *point = text + strspn(text, plain);
    if (*point) {
        const char *rest = point + strcspn(point, plain);
        memmove(point + 1, rest, strlen(rest) + 1);
        *point = '.';
    }
    add_word(out, key, text);
}

void out_real(Output *out, const char *key, double number) {
    add_real(out, key, number, DBL_DECIMAL_DIG);
}

void out_float(Output *out, const char *key, float number) {
    int digits = FLT_DIG;
    for (; digits < FLT_DECIMAL_DIG; digits++) {
        char text[40];
        PRINT(text, "%.*g", digits, number);
        if (strtof(text, NULL) == number)
            break;
    }
    add_real(out, key, number, digits);
}

void out_text(Output *out, const char *key, const char *text) {
    if (!text) {
        out_null(out, key);
        return;
    }
    begin_value(out, key);
    add_quoted(out, text);
}

void out_textf(Output *out, const char *key, const char *format, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    out_text(out, key, text);
}

void out_json(Output *out, const char *key, const Output *json) {
    begin_value(out, key);
    out_append(out, json->data, json->length);
    out->failed |= json->failed;
}

void print_within(char *text, size_t room, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, room, format, arguments);
    va_end(arguments);
}
