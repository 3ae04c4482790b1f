/* The small languages within an exported program's strings. */
#include "formats/torch/export.h"

#include "formats/strings.h"

enum { DEEPEST_EXPRESSION = 32 };

/* The length of the field at `text`. A key such as layers[slice(None, 2)] has commas of its own. */
static size_t field_length(const char *text) {
    size_t length = 0;
    for (int depth = 0; text[length] && text[length] != ';' && (depth > 0 || text[length] != ',');
         length++)
        depth += (strchr("([", text[length]) != NULL) - (strchr(")]", text[length]) != NULL);
    return length;
}

/* Leaves out what tracing adds to a path: slices of a list, and "@1" for a second call. */
static void add_clean_path(Text *path, const char *at, const char *end) {
    while (at < end) {
        const char *dot = memchr(at, '.', end - at);
        const char *stop = dot ? dot : end;
        const char *call = memchr(at, '@', stop - at);
        if (!text_starts(at, "slice(") && !text_starts(at, "_modules.")) {
            text_append(path, at, (call ? call : stop) - at);
            text_add(path, ".");
        }
        at = stop + 1;
    }
}

int export_read_stack(Model *model, const char *prefix, const char *stack) {
    int module = NONE;
    Text path = {0};
    for (const char *end; stack && *stack; stack = end + (*end == ';')) {
        end = text_find_or_end(stack, ';');
        const char *start = stack + field_length(stack);
        const char *comma = start < end ? start + 1 + field_length(start + 1) : end;
        if (comma == end || text_starts(stack, "_empty_nn_module_stack"))
            continue;
        text_clear(&path);
        text_add(&path, prefix);
        add_clean_path(&path, start + 1, comma);
        text_truncate(&path, path.length - (path.length > 0));
        module = model_add_module(model, text_string(&path));
        const char *dot = text_find_last(comma, '.', end - comma);
        const char *class = (dot ? dot : comma) + 1;
        if (!model_module(model, module)->type && class < end)
            model_edit_module(model, module)->type =
                arena_substring(&model->arena, class, end - class);
    }
    text_free(&path);
    return module;
}

const char *export_read_place(Arena *arena, const char *trace) {
    Text text = {0};
    const char *place =
        trace && strings_add_place(&text, trace) ? arena_string(arena, text.data) : NULL;
    text_free(&text);
    return place;
}

const char *export_read_device(Arena *arena, const cJSON *device) {
    const char *type = json_string(device, "type");
    int64_t index = json_int(device, "index", NONE);
    if (!type)
        return NULL;
    return index == NONE
               ? arena_printf(arena, "%.*s", LIMIT_WORD_BYTES, type)
               : arena_printf(arena, "%.*s:%lld", LIMIT_WORD_BYTES, type, (long long)index);
}

typedef enum { BINDS_NOT, BINDS_SUM, BINDS_PRODUCT, BINDS_POWER, BINDS_WHOLE } Binding;

typedef struct {
    const char *function, *sign;
    Binding binding;
    Binding operands; /* those that bind less are put in brackets */
} Operator;

static const Operator operators[] = {
    {"Add(", " + ", BINDS_SUM, BINDS_SUM},
    {"Mul(", "*", BINDS_PRODUCT, BINDS_POWER},
    {"FloorDiv(", "//", BINDS_PRODUCT, BINDS_POWER},
    {"CleanDiv(", "//", BINDS_PRODUCT, BINDS_POWER},
    {"Mod(", "%", BINDS_PRODUCT, BINDS_POWER},
    {"PythonMod(", "%", BINDS_PRODUCT, BINDS_POWER},
    {"Pow(", "**", BINDS_POWER, BINDS_WHOLE},
    {"PowByNatural(", "**", BINDS_POWER, BINDS_WHOLE},
    {"", ", ", BINDS_WHOLE, BINDS_NOT}, /* any other stays a call */
};

static bool add_atom(Text *out, const char **at, const char *start, const char *ends) {
    const char *close = strchr(start, ')');
    text_append(out, start, strcspn(start, ends));
    *at = close ? close + 1 : start;
    return close;
}

static bool add_term(Text *out, const char **at, Binding needed, int depth) {
    if (text_starts(*at, "Symbol('"))
        return add_atom(out, at, *at + strlen("Symbol('"), "')");
    if (text_starts(*at, "Integer("))
        return add_atom(out, at, *at + strlen("Integer("), ")");
    size_t length = strcspn(*at, "(), ");
    if (!length || (*at)[length] != '(' || depth == DEEPEST_EXPRESSION)
        return false;
    const Operator *operation = operators;
    while (!text_starts(*at, operation->function))
        operation++;
    bool bracketed = operation->binding < needed || !*operation->function;
    text_append(out, *at, *operation->function ? 0 : length);
    text_add(out, bracketed ? "(" : "");
    *at += length + 1;
    while (add_term(out, at, operation->operands, depth + 1)) {
        if (!text_starts(*at, ", ")) {
            text_add(out, bracketed ? ")" : "");
            return **at && *(*at)++ == ')';
        }
        *at += 2;
        text_add(out, operation->sign);
    }
    return false;
}

/* "a + -1*b + -2" reads better as "a - b - 2". */
static void tidy_signs(char *text) {
    char *out = text;
    for (const char *at = text; *at;) {
        bool minus = text_starts(at, " + -");
        if (minus) {
            at += text_starts(at, " + -1*") ? 6 : 4;
            memcpy(out, " - ", 3);
            out += 3;
        } else {
            *out++ = *at++;
        }
    }
    *out = '\0';
}

const char *export_read_expression(Arena *arena, const char *text) {
    Text out = {0};
    const char *at = text;
    bool parsed = add_term(&out, &at, BINDS_NOT, 0) && !*at && out.length;
    if (parsed)
        tidy_signs(out.data);
    const char *kept = arena_string(arena, parsed ? out.data : text);
    text_free(&out);
    return kept;
}
