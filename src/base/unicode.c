#include "base/unicode.h"

#include "base/memory.h"

#include <locale.h>
#include <wchar.h>

/* Each of our glyphs, and the ASCII that stands for it in the same column. */
static const struct {
    const wchar_t *glyphs;
    char ascii;
} stand_ins[] = {
    {L"│┃▏", '|'}, {L"─━·–", '-'},   {L"├┤┬┴┼╭╮", '+'}, {L"└╰", '`'}, {L"╯", '\''}, {L"▾↓", 'v'},
    {L"▸→›", '>'}, {L"←‹◂", '<'},    {L"↑", '^'},       {L"×✗", 'x'}, {L"●", '*'},  {L"○", 'o'},
    {L"…≈", '~'},  {L"█▉▊▋▌▇", '#'}, {L"▍▎▂", '.'},     {L"▁", '_'},  {L"▃┊", ':'}, {L"▄▅▞", '='},
    {L"▆", '%'},   {L"✓", '+'},      {L"≥", '>'},       {L"▓", '%'},  {L"▒", '+'},  {L"░", '.'},
    {L"α", 'a'},   {L"▲", '^'},      {L"■", '='},       {L"►", '>'},  {L"•", '*'},  {L"◇", 'c'},
    {L"◆", 'C'},
};

void unicode_init(bool ascii) {
    /* LC_CTYPE alone, so that the decimal point stays. Containers name no locale and SSH often
     * names one that is not installed; their terminals are UTF-8 all the same. */
    bool named = getenv("LC_ALL") || getenv("LC_CTYPE") || getenv("LANG");
    if (ascii)
        setlocale(LC_CTYPE, "C");
    else if (!named || !setlocale(LC_CTYPE, ""))
        setlocale(LC_CTYPE, "C.UTF-8");
    if (!unicode_available())
        setlocale(LC_CTYPE, "C");
}

bool unicode_available(void) {
    return MB_CUR_MAX > 3 && wcwidth(L'│') == 1;
}

/* Not mbrtowc: names are UTF-8 whatever the locale is. */
uint32_t unicode_next(const char **at, const char *end) {
    static const uint32_t smallest[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)(*at)++;
    if (bytes[0] < 0x80)
        return bytes[0];
    int extra = bytes[0] >= 0xf0 ? 3 : bytes[0] >= 0xe0 ? 2 : 1;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || end - *at < extra)
        return UNICODE_INVALID;
    uint32_t character = bytes[0] & (0x3f >> extra);
    for (int i = 1; i <= extra; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return UNICODE_INVALID;
        character = character << 6 | (bytes[i] & 0x3f);
    }
    if (character < smallest[extra] || character > 0x10ffff || character >> 11 == 0xd800 >> 11)
        return UNICODE_INVALID;
    *at += extra;
    return character;
}

void unicode_append(Text *text, uint32_t character) {
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    int extra = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    text_repeat(text, (char)(leads[extra] | character >> 6 * extra), 1);
    while (extra--)
        text_repeat(text, (char)(0x80 | (character >> 6 * extra & 0x3f)), 1);
}

bool unicode_is_control(uint32_t c) {
    return c < ' ' || (c >= 0x7f && c < 0xa0) || c == 0x200e || c == 0x200f ||
           (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

static void append_escape(Text *text, uint32_t character, unsigned char first_byte) {
    for (int i = 0; i < COUNT_OF(stand_ins); i++)
        if (character && wcschr(stand_ins[i].glyphs, (wchar_t)character)) {
            text_repeat(text, stand_ins[i].ascii, 1);
            return;
        }
    static const char *const named[] = {['\t'] = "\\t", ['\n'] = "\\n", ['\r'] = "\\r"};
    if (character < COUNT_OF(named) && named[character])
        text_add(text, named[character]);
    else if (character == UNICODE_INVALID || character < 0x80)
        text_addf(text, "\\x%02x", first_byte);
    else
        text_addf(text, character > 0xffff ? "\\U%08x" : "\\u%04x", character);
}

/* True when none of the eight bytes is below ' ', or past '~'. */
static bool is_plain_word(const char *bytes) {
    const uint64_t ones = UINT64_MAX / 0xff;
    uint64_t word = load_le(bytes, sizeof word);
    return !((word | (word - ' ' * ones) | (word + ones)) & 0x80 * ones);
}

size_t unicode_plain_length(const char *bytes, size_t length) {
    enum { WORD = sizeof(uint64_t) };
    size_t at = 0;
    while (at + WORD < length && is_plain_word(bytes + at))
        at += WORD;
    if (length >= WORD && at + WORD >= length && is_plain_word(bytes + length - WORD))
        return length;
    while (at < length && bytes[at] >= ' ' && bytes[at] <= '~')
        at++;
    return at;
}

int unicode_append_safe(Text *text, const char *bytes, size_t length) {
    int64_t columns = 0;
    for (const char *at = bytes, *end = bytes + length; at < end;) {
        const char *start = at;
        at += unicode_plain_length(at, end - at);
        int64_t width = at - start;
        if (!width) {
            uint32_t character = unicode_next(&at, end);
            bool shown = character != UNICODE_INVALID && !unicode_is_control(character);
            /* musl's wcwidth knows every character, even where the locale is ASCII. */
            width = shown && MB_CUR_MAX > 1 ? wcwidth((wchar_t)character) : -1;
            if (width < 0) {
                size_t before = text->length;
                append_escape(text, character, *start);
                columns += (int64_t)(text->length - before);
                continue;
            }
        }
        text_append(text, start, at - start);
        columns += width;
    }
    return (int)MIN(columns, INT32_MAX / 4);
}

void unicode_append_without_controls(Text *text, const char *string) {
    const char *end = string + strlen(string);
    for (const char *at = string; at < end;) {
        const char *start = at;
        uint32_t character = unicode_next(&at, end);
        if (character == UNICODE_INVALID || unicode_is_control(character))
            append_escape(text, character, *start);
        else
            text_append(text, start, at - start);
    }
}

size_t unicode_fit(const char *safe, size_t length, int *columns) {
    const char *at = safe, *end = safe + length;
    int used = 0;
    while (at < end) {
        const char *next = at;
        uint32_t character = unicode_next(&next, end);
        int width = character < 0x80 ? 1 : wcwidth((wchar_t)character);
        if (used + width > *columns)
            break;
        used += width;
        at = next;
    }
    *columns = used;
    return at - safe;
}
