#include "io/json_scan.h"

#include "base/limits.h"
#include "base/number.h"

enum {
    BUFFER_BYTES = 512 << 10,
    WORD = sizeof(uint64_t),
    PLAIN_DIGITS = 15, /* a double holds every number of so many */
    END = -1,
};

static int64_t position(const JsonScan *scan) {
    return scan->next - (scan->stop - scan->at) - scan->start;
}

static void stop(JsonScan *scan) {
    scan->failed = true;
    scan->at = scan->stop;
    scan->next = scan->end;
}

static void refuse_at(JsonScan *scan, int64_t byte, int64_t line, const char *cause) {
    if (scan->failed)
        return;
    json_fail_at((JsonFault){byte, line, byte >= scan->end - scan->start, cause}, &scan->failure);
    stop(scan);
}

/* Moves what is left to the front of the buffer, and reads on. False when there is no more. */
static bool refill(JsonScan *scan) {
    size_t left = scan->stop - scan->at;
    size_t size = MIN(scan->end - scan->next, BUFFER_BYTES - (int64_t)left);
    if (!size)
        return false;
    memmove(scan->buffer, scan->at, left);
    bool read = bytes_read(scan->bytes, scan->next, scan->buffer + left, size, &scan->failure);
    memset(scan->buffer + left + size, 0, WORD);
    scan->next += (int64_t)size;
    scan->at = scan->buffer;
    scan->stop = scan->buffer + left + size;
    if (!read)
        stop(scan);
    return read;
}

/* To cJSON, all bytes up to ' ' are spaces. */
static int peek_past_spaces(JsonScan *scan) {
    do {
        for (; scan->at < scan->stop; scan->at++) {
            if ((unsigned char)*scan->at > ' ')
                return (unsigned char)*scan->at;
            if (*scan->at == '\n')
                scan->line++;
        }
    } while (refill(scan));
    return END;
}

/* The byte that the next token starts with, or END. */
static inline int peek(JsonScan *scan) {
    unsigned char byte = *scan->at;
    return byte > ' ' ? byte : peek_past_spaces(scan);
}

static inline bool take(JsonScan *scan, char mark) {
    if (peek(scan) != mark)
        return false;
    scan->at++;
    return true;
}

void json_scan_start(JsonScan *scan, Bytes *bytes, int64_t offset, int64_t size) {
    /* The failure is long, and is left as it is. */
    memset(scan, 0, offsetof(JsonScan, failure));
    scan->bytes = bytes;
    scan->start = scan->next = offset;
    scan->end = offset + size;
    scan->line = 1;
    scan->buffer = mem_resize(NULL, MIN(size, BUFFER_BYTES) + WORD, 1);
    scan->at = scan->stop = memset(scan->buffer, 0, WORD);
    if (!json_check_size(size, &scan->failure))
        stop(scan);
    else
        bytes_expect(bytes, offset, size);
    if (refill(scan))
        scan->at = text_skip_mark(scan->at);
}

void json_scan_refuse(JsonScan *scan) {
    peek(scan);
    refuse_at(scan, position(scan), scan->line, NULL);
}

bool json_scan_end(JsonScan *scan, Error *error) {
    if (peek(scan) != END)
        json_scan_refuse(scan);
    free(scan->buffer);
    text_free(&scan->raw);
    if (!scan->failed)
        return true;
    *error = scan->failure;
    return fail_in(error, "%s", scan->bytes->name);
}

/* Where one value ends, without a look at whether it is sound. */
typedef struct {
    int64_t depth;
    bool in_string, escaped, ended;
} Extent;

/* True when the byte is still part of the value. */
static bool extend(Extent *extent, char byte) {
    if (extent->in_string) {
        extent->in_string = extent->escaped || byte != '"';
        extent->escaped = !extent->escaped && byte == '\\';
        extent->ended = !extent->in_string && !extent->depth;
    } else if (byte == '"') {
        extent->in_string = true;
    } else if (byte == '{' || byte == '[') {
        extent->depth++;
    } else if (extent->depth) {
        if (byte == '}' || byte == ']')
            extent->ended = !--extent->depth;
    } else if ((unsigned char)byte <= ' ' || strchr(",:]}", byte)) {
        extent->ended = true;
        return false;
    }
    return true;
}

static void copy_value(JsonScan *scan) {
    Extent extent = {0};
    text_clear(&scan->raw);
    do {
        const char *from = scan->at;
        while (!extent.ended && scan->at < scan->stop && extend(&extent, *scan->at))
            scan->at++;
        text_append(&scan->raw, from, scan->at - from);
    } while (!extent.ended && refill(scan));
}

const cJSON *json_scan_tree(JsonScan *scan, Arena *arena) {
    peek(scan);
    int64_t start = position(scan);
    copy_value(scan);
    if (scan->failed)
        return NULL;
    const char *text = text_string(&scan->raw);
    JsonFault fault;
    const cJSON *tree = json_parse_quietly(arena, text, scan->raw.length, &fault);
    if (!tree)
        refuse_at(scan, start + fault.byte, scan->line + fault.line - 1, fault.cause);
    for (const char *at = text; (at = strchr(at, '\n')); at++)
        scan->line++;
    return tree;
}

void json_scan_skip(JsonScan *scan) {
    Arena arena = {0};
    json_scan_tree(scan, &arena);
    arena_free(&arena);
}

void json_scan_pass(JsonScan *scan) {
    Extent extent = {0};
    int first = peek(scan);
    if (first == END || strchr(",:]}", first))
        json_scan_refuse(scan);
    do {
        const char *at = scan->at;
        for (; !extent.ended && at < scan->stop && extend(&extent, *at); at++)
            if (*at == '\n')
                scan->line++;
        scan->at = at;
    } while (!extent.ended && refill(scan));
}

/* The first quote, backslash or control character; the buffer ends with one. */
static const char *end_of_plain_text(const char *at) {
    const uint64_t ones = UINT64_MAX / 255;
    for (;; at += WORD) {
        uint64_t word = load_le(at, WORD);
        uint64_t quotes = word ^ ones * '"';
        uint64_t slashes = word ^ ones * '\\';
        uint64_t found = ((quotes - ones) | (slashes - ones) | (word - ones * ' ')) & ~word;
        found &= ones * 0x80;
        if (found)
            return at + __builtin_ctzll(found) / 8;
    }
}

bool json_scan_string(JsonScan *scan, Text *text) {
    text->length = 0;
    if (peek(scan) == '"') {
        const char *end = end_of_plain_text(scan->at + 1);
        if (*end == '"') {
            size_t length = end - scan->at - 1;
            memcpy(text_extend(text, length), scan->at + 1, length);
            scan->at = end + 1;
            return true;
        }
    }
    Arena arena = {0};
    const char *string = cJSON_GetStringValue(json_scan_tree(scan, &arena));
    text_extend(text, 0);
    if (string)
        text_add(text, string);
    arena_free(&arena);
    return string;
}

static inline bool go_on(JsonScan *scan, int64_t number, char closer) {
    if (number && take(scan, ','))
        return true;
    if (take(scan, closer))
        return false;
    if (number || peek(scan) == END)
        json_scan_refuse(scan);
    return !scan->failed;
}

/* The number that the first `length` bytes of a word spell, from 1 to 8 digits. */
static uint64_t value_of_digits(uint64_t word, int length) {
    word = (word & 0x0f0f0f0f0f0f0f0f) << 8 * (WORD - length);
    word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
    word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
    return (word * 10000 + (word >> 32)) & 0xffffffff;
}

/* Reads up to PLAIN_DIGITS digits, the first 8 at once, and returns where they end. */
static const char *read_digits(const char *start, int64_t *number) {
    const uint64_t ones = UINT64_MAX / 255;
    uint64_t word = load_le(start, WORD);
    uint64_t others = ((word - ones * '0') | (word + ones * (0x7f - '9'))) & ones * 0x80;
    int length = others ? __builtin_ctzll(others) / 8 : WORD;
    int64_t value = length ? (int64_t)value_of_digits(word, length) : 0;
    for (; text_is_digit(start[length]) && length < PLAIN_DIGITS; length++)
        value = value * 10 + (start[length] - '0');
    *number = value;
    return start + length;
}

bool json_scan_int(JsonScan *scan, int64_t *number) {
    peek(scan);
    const char *end = read_digits(scan->at, number);
    if (end > scan->at && (*end == ',' || *end == ']' || *end == '\n' || *end == ' ')) {
        scan->at = end;
        return true;
    }
    Arena arena = {0};
    bool whole = json_to_int(json_scan_tree(scan, &arena), number);
    arena_free(&arena);
    return whole;
}

int64_t json_scan_ints(JsonScan *scan, int64_t *numbers, int room) {
    if (!take(scan, '[')) {
        json_scan_skip(scan);
        return NONE;
    }
    bool all_whole = true;
    int64_t count = 0;
    for (; go_on(scan, count, ']'); count++)
        all_whole &= json_scan_int(scan, &numbers[MIN(count, room - 1)]);
    return all_whole ? count : NONE;
}

bool json_scan_object(JsonScan *scan) {
    return take(scan, '{');
}

bool json_scan_list(JsonScan *scan) {
    return take(scan, '[');
}

bool json_scan_item(JsonScan *scan, int64_t number) {
    return go_on(scan, number, ']');
}

bool json_scan_member(JsonScan *scan, int64_t number, Text *key) {
    if (!go_on(scan, number, '}'))
        return false;
    if (peek(scan) == '}')
        refuse_at(scan, position(scan), scan->line, JSON_TRAILING_COMMA);
    if (peek(scan) == '"' && json_scan_string(scan, key) && take(scan, ':'))
        return true;
    json_scan_refuse(scan);
    return false;
}
