#include "formats/tflite/scopes.h"

#include "architecture/words.h"
#include "base/limits.h"

/* TensorFlow's functions open these inside a layer. What lies in them is the layer's. */
static const char inner_scopes[] =
    "Tensordot einsum moments batchnorm Gelu Reshape BiasAdd MatMul Conv2D Mul Add Pad GatherV2 "
    "embedding_lookup strided_slice ones zeros TensorArrayV2Read TensorArrayV2Write";

static const char calls[] = "PartitionedCall StatefulPartitionedCall";

/* "einsum_1" is an "einsum". */
static bool is_one_of(const char *words, NamePart part) {
    size_t stem = part.length;
    while (stem && text_is_digit(part.text[stem - 1]))
        stem--;
    bool is_numbered = stem && stem < part.length && part.text[stem - 1] == '_';
    return words_list_has(words, part.text, is_numbered ? stem - 1 : part.length);
}

static bool starts_with_one(NamePart part, const char *words) {
    size_t length;
    for (const char *word; (word = words_next(&words, &length));)
        if (length <= part.length && memcmp(part.text, word, length) == 0)
            return true;
    return false;
}

/* PyTorch's level is a class with its package, and then "_" and the attribute, if it is no root. */
static bool read_class(NamePart part, ScopeLevel *level) {
    const char *end = part.text + part.length;
    const char *dot = text_find_last(part.text, '.', part.length);
    const char *type = dot ? dot + 1 : end;
    while (type < end && *type == '_')
        type++;
    if (type == end || *type < 'A' || *type > 'Z')
        return false;
    const char *bar = memchr(type, '_', end - type);
    bool has_label = bar && bar + 1 < end;
    level->type = (NamePart){dot + 1, (has_label ? bar : end) - dot - 1};
    level->label = has_label ? (NamePart){bar + 1, end - bar - 1} : level->type;
    return true;
}

static bool is_no_module(NamePart part) {
    return !part.length || part.text[part.length - 1] == ')' || is_one_of(calls, part);
}

/* Returns the op's own name: the last part, or PyTorch's class. */
static NamePart read_levels(NamePart op, Scope *scope) {
    const char *end = op.text + op.length;
    bool is_inside = false;
    scope->depth = 0;
    for (const char *at = op.text;;) {
        const char *slash = memchr(at, '/', end - at);
        NamePart part = {at, (slash ? slash : end) - at};
        ScopeLevel level = {part, {"", 0}};
        bool is_class = read_class(part, &level);
        is_inside |= scope->depth && is_one_of(inner_scopes, part);
        if ((slash || is_class) && !is_inside && !is_no_module(part) &&
            scope->depth < DEEPEST_SCOPE)
            scope->levels[scope->depth++] = level;
        if (!slash)
            return is_class ? level.type : part;
        at = slash + 1;
    }
}

bool scope_find(const char *name, const char *words, Scope *scope) {
    for (const char *at = name; *at; at += strspn(at, ";")) {
        NamePart op = {at, strcspn(at, ";")};
        at += op.length;
        if (op.length > LIMIT_TFLITE_SCOPE_BYTES)
            continue;
        NamePart own = read_levels(op, scope);
        if (scope->depth && (!words || starts_with_one(own, words)))
            return true;
    }
    scope->depth = 0;
    return false;
}
