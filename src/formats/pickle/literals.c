/* The opcodes that push a number or a string. */
#include "base/unicode.h"
#include "formats/pickle/machine.h"

#include <ctype.h>

enum {
    PREVIEW_BYTES = 256,
    LONGEST_INTEGER = 64, /* in bytes */
};

bool literal_empty(Machine *machine, PickleKind kind) {
    return machine_push(machine, machine_new(machine, kind));
}

static bool push_integer(Machine *machine, PickleKind kind, int64_t number) {
    bool small = kind == PICKLE_INT && number >= 0 && number < COUNT_OF(machine->small_ints);
    if (small) {
        Pickled **shared = &machine->small_ints[number];
        if (!*shared)
            *shared = machine_new_lasting(machine, &(Pickled){kind, .integer = number});
        return machine_push(machine, *shared);
    }
    Pickled *value = machine_new(machine, kind);
    value->integer = number;
    return machine_push(machine, value);
}

bool literal_true(Machine *machine, PickleKind kind) {
    return push_integer(machine, kind, 1);
}

bool literal_unsigned(Machine *machine, PickleKind kind) {
    return push_integer(machine, kind, (int64_t)machine->operand);
}

bool literal_signed(Machine *machine, PickleKind kind) {
    return push_integer(machine, kind, (int32_t)machine->operand);
}

/* These take little-endian integers of `size` bytes, and change them in place. */
static void negate(uint8_t *bytes, int size) {
    int carry = 1;
    for (int i = 0; i < size; i++) {
        int sum = (uint8_t)~bytes[i] + carry;
        bytes[i] = (uint8_t)sum;
        carry = sum >> 8;
    }
}

/* Gives the remainder. */
static int divide_by_ten(uint8_t *bytes, int size) {
    int rest = 0;
    for (int i = size - 1; i >= 0; i--) {
        rest = rest << 8 | bytes[i];
        bytes[i] = (uint8_t)(rest / 10);
        rest %= 10;
    }
    return rest;
}

static bool push_big_integer(Machine *machine, uint8_t *bytes, int size, bool negative) {
    static const uint8_t zero[LONGEST_INTEGER];
    if (negative)
        negate(bytes, size);
    char digits[3 * LONGEST_INTEGER];
    char *end = digits + sizeof digits;
    char *at = end;
    do {
        *--at = (char)('0' + divide_by_ten(bytes, size));
    } while (memcmp(bytes, zero, size) != 0);
    if (negative)
        *--at = '-';
    return machine_push(machine, machine_new_text(machine, PICKLE_BIG_INT, at, end - at));
}

bool literal_long(Machine *machine, PickleKind kind) {
    if (machine->operand > LONGEST_INTEGER) /* left as its bytes */
        return literal_string(machine, PICKLE_BYTES);
    uint8_t bytes[LONGEST_INTEGER] = {0};
    int size = (int)machine->operand;
    if (!cursor_read(&machine->cursor, bytes, size, machine->error))
        return false;
    bool negative = size && bytes[size - 1] >> 7;
    if (size > 8)
        return push_big_integer(machine, bytes, size, negative);
    memset(bytes + size, negative ? 0xff : 0, 8 - size);
    return push_integer(machine, kind, (int64_t)load_le(bytes, 8));
}

bool literal_decimal(Machine *machine, PickleKind kind) {
    Text *line = &machine->line;
    if (text_ends(text_string(line), "L"))
        text_truncate(line, line->length - 1);
    const char *text = text_string(line);
    const char *digits = *text == '-' ? text + 1 : text;
    int64_t number;
    if (text_equal(text, "00") || text_equal(text, "01"))
        return push_integer(machine, PICKLE_BOOL, text[1] == '1');
    if (text_to_int(text, &number))
        return push_integer(machine, kind, number);
    if (*digits < '1' || digits[strspn(digits, "0123456789")])
        return fail_damaged(machine->error, "an integer is not a number");
    return machine_push(machine, machine_new_text(machine, PICKLE_BIG_INT, text, strlen(text)));
}

bool literal_double(Machine *machine, PickleKind kind) {
    Pickled *value = machine_new(machine, kind);
    memcpy(&value->real, &machine->operand, sizeof value->real);
    bytes_swap(&value->real, sizeof value->real, sizeof value->real);
    return machine_push(machine, value);
}

bool literal_decimal_real(Machine *machine, PickleKind kind) {
    Pickled *value = machine_new(machine, kind);
    char *end;
    value->real = strtod(text_string(&machine->line), &end);
    if (*end || !machine->line.length)
        return fail_damaged(machine->error, "a float is not a number");
    return machine_push(machine, value);
}

bool literal_string(Machine *machine, PickleKind kind) {
    Cursor *cursor = &machine->cursor;
    if (machine->operand > (uint64_t)cursor_left(cursor))
        return fail_damaged(machine->error, "cut short inside a string");
    int64_t length = (int64_t)machine->operand;
    int64_t start = cursor->at;
    int64_t loaded = length > PICKLE_LONG_STRING ? PREVIEW_BYTES : length;
    char *text = machine_alloc(machine, loaded + 1, 1);
    if (!cursor_read(cursor, text, loaded, machine->error))
        return false;
    cursor->at = start + length;
    Pickled *value = machine_new(machine, kind);
    value->text = text;
    value->length = length;
    value->offset = loaded < length ? start : NONE;
    return machine_push(machine, value);
}

/* Reads exactly `digits` hexadecimal digits. */
static bool read_hex(const char *at, int digits, uint32_t *number) {
    char copy[9] = "";
    for (int i = 0; i < digits; i++) {
        if (!isxdigit((unsigned char)at[i]))
            return false;
        copy[i] = at[i];
    }
    *number = (uint32_t)strtoul(copy, NULL, 16);
    return true;
}

static bool push_and_free(Machine *machine, PickleKind kind, Text *text) {
    machine_push(machine, machine_new_text(machine, kind, text_string(text), text->length));
    text_free(text);
    return true;
}

/* Python 2's repr of a str. */
bool literal_quoted(Machine *machine, PickleKind kind) {
    static const char letters[] = "nrt\\'\"";
    static const char meanings[] = "\n\r\t\\'\"";
    const char *line = text_string(&machine->line);
    size_t length = machine->line.length;
    bool is_quoted = length >= 2 && (*line == '\'' || *line == '"') && line[length - 1] == *line;
    if (!is_quoted)
        return fail_damaged(machine->error, "a string lacks its quotes");
    const char *at = line + 1;
    const char *end = line + length - 1;
    Text text = {0};
    while (at < end) {
        uint32_t byte = (uint8_t)*at++;
        const char *letter = byte == '\\' && *at ? strchr(letters, *at) : NULL;
        if (letter) {
            byte = (uint8_t)meanings[letter - letters];
            at++;
        } else if (byte == '\\' && *at == 'x' && read_hex(at + 1, 2, &byte)) {
            at += 3;
        }
        text_repeat(&text, (char)byte, 1);
    }
    return push_and_free(machine, kind, &text);
}

static int escape_digits(char letter) {
    if (letter == 'u')
        return 4;
    return letter == 'U' ? 8 : 0;
}

/* Latin-1, with \u and \U for the rest. */
bool literal_escaped(Machine *machine, PickleKind kind) {
    const char *at = text_string(&machine->line);
    const char *end = at + machine->line.length;
    Text text = {0};
    while (at < end) {
        uint32_t character = (uint8_t)*at++;
        int digits = character == '\\' ? escape_digits(*at) : 0;
        if (digits && read_hex(at + 1, digits, &character))
            at += 1 + digits;
        unicode_append(&text, MIN(character, 0x10ffff));
    }
    return push_and_free(machine, kind, &text);
}
