/* The values of a checkpoint that take one line of its metadata. */
#include "base/number.h"
#include "formats/strings.h"
#include "formats/torch/numpy.h"
#include "formats/torch/walk.h"

static bool add_whole_text(Walker *walker, Text *text, const Pickled *value) {
    if (!walk_spend(walker, value->length))
        return false;
    if (value->offset == NONE) {
        strings_add_counted(text, value->text, value->length);
        return true;
    }
    char *whole =
        bytes_load(walker->archive->pickle.source, value->offset, value->length, walker->error);
    if (whole)
        strings_add_counted(text, whole, value->length);
    free(whole);
    return whole;
}

/* The kind that a value other than text has in the metadata; META_GROUP if it takes more lines. */
static MetaKind describe(Walker *walker, Text *text, const Pickled *value) {
    MetaKind kind;
    switch (value->kind) {
    case PICKLE_NONE:
        text_add(text, "null");
        return META_NULL;
    case PICKLE_BOOL:
        text_add(text, value->integer ? "true" : "false");
        return META_BOOL;
    case PICKLE_INT:
    case PICKLE_REAL:
        pickle_add_repr(text, value);
        return META_NUMBER;
    case PICKLE_BIG_INT:
    case PICKLE_GLOBAL:
        text_add(text, value->text);
        return value->kind == PICKLE_GLOBAL ? META_TEXT : META_NUMBER;
    case PICKLE_BYTES:
        if (!pickle_add_repr(text, value))
            text_addf(text, "(bytes that take %s)", number_bytes(value->length).text);
        return META_TEXT;
    case PICKLE_OBJECT:
        if (numpy_add_scalar(text, &kind, walker->load, &walker->archive->pickle, value))
            return kind;
        return pickle_add_repr(text, value) ? META_TEXT : META_GROUP;
    default:
        return META_GROUP;
    }
}

bool walk_plain(Walker *walker, Place *place, bool *taken) {
    const Pickled *value = place->value;
    *taken = value->kind < PICKLE_TUPLE;
    if (place->scope.is_private)
        return true;
    Text text = {0};
    MetaKind kind = META_TEXT;
    bool ok = true;
    if (value->kind != PICKLE_TEXT)
        kind = describe(walker, &text, value);
    else if (value->length > LIMIT_LISTED_TEXT)
        text_addf(&text, "(text that takes %s, over the limit of %s bytes)",
                  number_bytes(value->length).text, number_grouped(LIMIT_LISTED_TEXT).text);
    else
        ok = add_whole_text(walker, &text, value);
    *taken = kind != META_GROUP;
    if (ok && *taken)
        walk_add_meta(walker, place, kind, text_string(&text));
    text_free(&text);
    return ok;
}
