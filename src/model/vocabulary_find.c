/* Finds the token that the user typed, or those that may have been meant. */
#include "base/quoted.h"
#include "model/vocabulary.h"

#include <ctype.h>

enum { SUGGESTED = 4, LONGEST_SHOWN = 100 };

typedef struct {
    const char *bytes;
    int length;
} Word;

/* Without the spaces before it, which are the commonest slip. */
static Word bare_word(const char *bytes, int length) {
    while (length > 1 && *bytes == ' ') {
        bytes++;
        length--;
    }
    return (Word){bytes, length};
}

static int shared_start(Word a, Word b) {
    int count = 0;
    while (count < MIN(a.length, b.length) &&
           tolower((unsigned char)a.bytes[count]) == tolower((unsigned char)b.bytes[count]))
        count++;
    return count;
}

/* Kinds of likeness, from the nearest. */
enum { SAME_WORD, ONE_SLIP, FIRST_CUT, TWO_SLIPS, LONGER, SHORTER };

static int rank(int likeness, int extra_bytes, bool other_case, bool other_spacing) {
    int place = (likeness * (LONGEST_SHOWN + 1) + extra_bytes) * 4;
    if (other_case)
        place += 2;
    return other_spacing ? place + 1 : place;
}

/* True if the words differ only in that the two bytes at `at` have changed places. */
static bool is_swapped(Word a, Word b, int at) {
    return a.length == b.length && at + 1 < a.length && a.bytes[at] == b.bytes[at + 1] &&
           a.bytes[at + 1] == b.bytes[at] &&
           memcmp(a.bytes + at + 2, b.bytes + at + 2, a.length - at - 2) == 0;
}

/* Lower is nearer, and NONE is unlike. */
static int remoteness(const char *wanted, int length, const Token *token) {
    enum { SHORT_WORD = 4 }; /* which is one slip from a great many others */
    Word word = bare_word(wanted, length);
    Word other = bare_word(token->text, token->length);
    int shared = shared_start(word, other);
    int unshared = word.length - shared;
    bool other_case = memcmp(word.bytes, other.bytes, shared) != 0;
    bool other_spacing = length - word.length != token->length - other.length;
    if (!unshared && shared == other.length)
        return rank(SAME_WORD, 0, other_case, other_spacing);
    if (is_swapped(word, other, shared))
        return rank(ONE_SLIP, 0, other_case, other_spacing);
    if (shared && word.length > SHORT_WORD && abs(word.length - other.length) <= 2) {
        int edits = text_distance(word.bytes, other.bytes);
        if (edits <= 2)
            return rank(edits == 2 ? TWO_SLIPS : ONE_SLIP, 1, other_case, other_spacing);
    }
    if (!unshared)
        return rank(LONGER, other.length - shared, other_case, other_spacing);
    if (shared && shared == other.length)
        return rank(SHORTER, unshared, other_case, other_spacing);
    return NONE;
}

/* The longest token that the text starts with, about where a tokenizer would cut it. */
static int first_cut(const Vocabulary *vocabulary, const char *wanted, int length) {
    int id = NONE;
    for (; id == NONE && length > 1; length--)
        id = map_find(&vocabulary->ids, 0, wanted, length);
    return id;
}

static void add_nearest(Text *text, const Vocabulary *vocabulary, const char *wanted, int length) {
    struct Candidate {
        int id, remoteness;
    } best[SUGGESTED + 1];
    int count = 0;
    int cut = first_cut(vocabulary, wanted, length);
    for (int id = 0; id < vocabulary_count(vocabulary); id++) {
        const Token *token = vocabulary_token(vocabulary, id);
        if (!token || token->is_filler || token->length > LONGEST_SHOWN)
            continue;
        struct Candidate near = {id, remoteness(wanted, length, token)};
        if (id == cut)
            near.remoteness = MIN(near.remoteness, rank(FIRST_CUT, 0, false, false));
        if (near.remoteness == NONE)
            continue;
        int at = count;
        for (; at && best[at - 1].remoteness > near.remoteness; at--)
            best[at] = best[at - 1];
        best[at] = near;
        count = MIN(count + 1, SUGGESTED);
    }
    for (int i = 0; i < count; i++) {
        text_add(text, i ? ", " : "; nearest: ");
        vocabulary_add_label(text, vocabulary, best[i].id);
    }
}

int vocabulary_find(const Vocabulary *vocabulary, const char *text, size_t length, Error *error) {
    int id = vocabulary_lookup(vocabulary, text, length);
    if (id != NONE)
        return id;
    Text wanted = {0};
    Text message = {0};
    text_append(&wanted, text, MIN(length, LONGEST_SHOWN));
    quoted_add(&message, text_string(&wanted), wanted.length);
    text_add(&message, " is not one token");
    if (length)
        add_nearest(&message, vocabulary, wanted.data, (int)wanted.length);
    error_set(error, "%s", message.data);
    text_free(&wanted);
    text_free(&message);
    return NONE;
}

int vocabulary_find_quoted(const Vocabulary *vocabulary, const char *quoted, Error *error) {
    Text bytes = {0};
    const char *rest = quoted;
    bool ok = quoted_read(&rest, &bytes, error);
    if (ok && rest[strspn(rest, " ")])
        ok = fail(error, "text follows the token's closing quote; for a quote inside, write \\\"");
    int id = ok ? vocabulary_find(vocabulary, text_string(&bytes), bytes.length, error) : NONE;
    text_free(&bytes);
    return id;
}
