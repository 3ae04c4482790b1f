/* Questions about pickled values. */
#include "base/number.h"
#include "formats/pickle/pickle.h"
#include "formats/strings.h"

enum { FIELDS_SEARCHED = 128, REPR_DEPTH = 3, REPR_BYTES = 200 };

Pickled *pickle_item(const Pickled *sequence, int index) {
    bool ordered = pickle_is(sequence, PICKLE_TUPLE) || pickle_is(sequence, PICKLE_LIST);
    return ordered && index < sequence->count ? sequence->items[index] : NULL;
}

Pickled *pickle_argument(const Pickled *object, int index) {
    return pickle_is(object, PICKLE_OBJECT) ? pickle_item(object->call->arguments, index) : NULL;
}

Pickled *pickle_state(const Pickled *object) {
    return pickle_is(object, PICKLE_OBJECT) ? object->call->state : NULL;
}

Pickled *pickle_attributes(const Pickled *object) {
    Pickled *state = pickle_state(object);
    /* A class with slots has (its __dict__ or None, its slots). */
    if (pickle_is(pickle_item(state, 0), PICKLE_NONE) && state->count == 2)
        state = state->items[1];
    return pickle_is(state, PICKLE_DICT) ? state : NULL;
}

Pickled *pickle_field(const Pickled *value, const char *key) {
    const Pickled *dict = pickle_is(value, PICKLE_DICT) ? value : pickle_attributes(value);
    for (int i = 0; dict && i < MIN(dict->count, 2 * FIELDS_SEARCHED); i += 2) {
        const char *name = pickle_text(dict->items[i]);
        if (*name == *key && text_equal(name, key))
            return dict->items[i + 1];
    }
    return NULL;
}

const char *pickle_text(const Pickled *text) {
    return pickle_is(text, PICKLE_TEXT) && text->length <= PICKLE_LONG_STRING ? text->text : "";
}

const char *pickle_global(const Pickled *global) {
    return pickle_is(global, PICKLE_GLOBAL) ? global->text : "";
}

const char *pickle_class(const Pickled *object) {
    return pickle_is(object, PICKLE_OBJECT) ? pickle_global(object->call->maker) : "";
}

bool pickle_true(const Pickled *value) {
    return (pickle_is(value, PICKLE_BOOL) || pickle_is(value, PICKLE_INT)) && value->integer;
}

bool pickle_int(const Pickled *value, int64_t *number) {
    if (!pickle_is(value, PICKLE_INT))
        return false;
    *number = value->integer;
    return true;
}

int pickle_ints(const Pickled *sequence, int64_t *numbers, int room) {
    if (!pickle_is(sequence, PICKLE_TUPLE) && !pickle_is(sequence, PICKLE_LIST))
        return NONE;
    for (int i = 0; i < MIN(sequence->count, room); i++)
        if (!pickle_int(sequence->items[i], &numbers[i]))
            return NONE;
    return sequence->count;
}

static void add_bytes(Text *text, const Pickled *bytes) {
    text_add(text, "b'");
    for (int64_t i = 0; i < bytes->length; i++) {
        uint8_t byte = bytes->text[i];
        if (bytes->widened && byte >= 0x80)
            byte = (uint8_t)(byte << 6 | (bytes->text[++i] & 0x3f));
        text_addf(text, byte >= ' ' && byte <= '~' && !strchr("\\'", byte) ? "%c" : "\\x%02x",
                  byte);
    }
    text_add(text, "'");
}

static bool add_repr(Text *text, const Pickled *value, int depth, size_t end);

static bool add_items(Text *text, const Pickled *value, const char *brackets, int depth,
                      size_t end) {
    text_append(text, brackets, 1);
    for (int i = 0; i < value->count; i++) {
        text_add(text, i ? ", " : "");
        if (text->length > end || !add_repr(text, value->items[i], depth + 1, end))
            return false;
    }
    text_add(text, brackets + 1);
    return true;
}

static void add_real(Text *text, double real) {
    Digits digits = number_shortest(real, false);
    text_add(text, digits.text);
    text_add(text, digits.text[strspn(digits.text, "-0123456789")] ? "" : ".0");
}

static bool add_repr(Text *text, const Pickled *value, int depth, size_t end) {
    bool is_string = value->kind == PICKLE_BIG_INT ||
                     (value->kind >= PICKLE_TEXT && value->kind <= PICKLE_GLOBAL);
    if (depth > REPR_DEPTH || (is_string && value->length > REPR_BYTES))
        return false;
    switch (value->kind) {
    case PICKLE_NONE:
        text_add(text, "None");
        return true;
    case PICKLE_BOOL:
        text_add(text, value->integer ? "True" : "False");
        return true;
    case PICKLE_INT:
        text_add_int(text, value->integer);
        return true;
    case PICKLE_REAL:
        add_real(text, value->real);
        return true;
    case PICKLE_BIG_INT:
    case PICKLE_GLOBAL:
        text_add(text, value->text);
        return true;
    case PICKLE_TEXT:
        text_add(text, "'");
        strings_add_counted(text, value->text, value->length);
        text_add(text, "'");
        return true;
    case PICKLE_BYTES:
        add_bytes(text, value);
        return true;
    case PICKLE_TUPLE:
        return add_items(text, value, value->count == 1 ? "(,)" : "()", depth, end);
    case PICKLE_LIST:
        return add_items(text, value, "[]", depth, end);
    case PICKLE_OBJECT:
        text_addf(text, "%.*s", REPR_BYTES, pickle_class(value));
        return *pickle_class(value) && !value->count && !value->call->state &&
               add_items(text, value->call->arguments, "()", depth, end);
    default:
        return false;
    }
}

bool pickle_add_repr(Text *text, const Pickled *value) {
    size_t start = text->length;
    if (add_repr(text, value, 0, start + REPR_BYTES))
        return true;
    text_truncate(text, start);
    return false;
}
