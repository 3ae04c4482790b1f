#include "analysis/shapes/names.h"

#include <ctype.h>

enum { UNREAD = INT32_MAX, LONGEST_EXPRESSION = 400, MOST_LISTED = 20 };

typedef struct {
    SizeNames *names;
    const char *at;
    bool failed, bound;
} Parser;

static Meaning meaning_of_name(const SizeNames *names, const char *name, size_t length) {
    for (int i = names->bindings ? names->bindings->count - 1 : NONE; i >= 0; i--) {
        const Binding *binding = &names->bindings->items[i];
        if (strncmp(binding->name, name, length) == 0 && !binding->name[length])
            return (Meaning){NUMBER(binding->size), true};
    }
    return (Meaning){size_named(names->algebra, name, length), false};
}

static bool accept(Parser *parser, const char *token) {
    parser->at += strspn(parser->at, " ");
    bool found = text_starts(parser->at, token);
    if (found)
        parser->at += strlen(token);
    return found;
}

static Size parse_sum(Parser *parser);

static Size parse_bracketed(Parser *parser, const char *closer) {
    Size size = parse_sum(parser);
    parser->failed |= !accept(parser, closer);
    return size;
}

static size_t word_length(const char *text) {
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return length;
}

static Size parse_word(Parser *parser) {
    const char *word = parser->at;
    size_t length = word_length(word);
    parser->at += length;
    if (length && length < 19 && strspn(word, "0123456789") == length)
        return NUMBER(strtoll(word, NULL, 10));
    parser->failed |= map_find(&parser->names->indices, 0, word, length) == NONE;
    if (parser->failed)
        return UNKNOWN;
    Meaning meaning = meaning_of_name(parser->names, word, length);
    parser->bound |= meaning.bound;
    return meaning.size;
}

static Size parse_factor(Parser *parser) {
    Algebra *algebra = parser->names->algebra;
    if (accept(parser, "-"))
        return size_multiply(algebra, NUMBER(-1), parse_factor(parser));
    if (accept(parser, "("))
        return parse_bracketed(parser, ")");
    bool is_min = accept(parser, "min(") || accept(parser, "Min(");
    if (!is_min && !accept(parser, "max(") && !accept(parser, "Max("))
        return parse_word(parser);
    Size first = parse_bracketed(parser, ",");
    Size second = parse_bracketed(parser, ")");
    return is_min ? size_min(algebra, first, second) : size_max(algebra, first, second);
}

static Size parse_product(Parser *parser) {
    Algebra *algebra = parser->names->algebra;
    Size size = parse_factor(parser);
    while (true) {
        if (accept(parser, "*"))
            size = size_multiply(algebra, size, parse_factor(parser));
        else if (accept(parser, "//"))
            size = size_divide(algebra, size, parse_factor(parser));
        else
            return size;
    }
}

static Size parse_sum(Parser *parser) {
    Algebra *algebra = parser->names->algebra;
    Size size = parse_product(parser);
    while (true) {
        if (accept(parser, "+"))
            size = size_add(algebra, size, parse_product(parser));
        else if (accept(parser, "-"))
            size = size_subtract(algebra, size, parse_product(parser));
        else
            return size;
    }
}

static bool parse_expression(SizeNames *names, const char *text, Meaning *meaning) {
    if (!text[word_length(text)] || strlen(text) > LONGEST_EXPRESSION)
        return false;
    Parser parser = {.names = names, .at = text};
    meaning->size = parse_sum(&parser);
    meaning->bound = parser.bound;
    return !parser.failed && !*parser.at;
}

Meaning size_names_meaning(SizeNames *names, const char *text) {
    int index = map_get(&names->indices, text);
    if (index != NONE && index != UNREAD)
        return names->meanings.items[index];
    Meaning meaning;
    if (!parse_expression(names, text, &meaning))
        meaning = meaning_of_name(names, text, strlen(text));
    *map_at(&names->indices, text) = names->meanings.count;
    vec_push(&names->meanings, meaning);
    return meaning;
}

static const char *dim_name(const ValueType *type, int axis) {
    return type->dims[axis].size < 0 ? type->dims[axis].name : NULL;
}

void size_names_init(SizeNames *names, const Graph *graph, Algebra *algebra,
                     const Bindings *bindings) {
    *names = (SizeNames){.algebra = algebra, .bindings = bindings};
    for (int i = 0; i < graph->values.count; i++) {
        const ValueType *type = &graph->values.items[i].type;
        for (int axis = 0; axis < type->rank; axis++)
            if (dim_name(type, axis))
                *map_at(&names->indices, dim_name(type, axis)) = UNREAD;
    }
}

void size_names_free(SizeNames *names) {
    map_free(&names->indices);
    vec_free(&names->meanings);
}

/* Those of the inputs, or else those of the other values, which mostly follow from them. */
static void list_names(const Graph *graph, bool of_inputs, Messages *list) {
    Arena arena = {0};
    Algebra algebra = {.arena = &arena};
    SizeNames names;
    size_names_init(&names, graph, &algebra, NULL);
    for (int i = 0; i < graph->values.count; i++) {
        const Value *value = &graph->values.items[i];
        bool is_input = value->role == VALUE_INPUT && value->block == MAIN_BLOCK;
        if (is_input != of_inputs)
            continue;
        for (int axis = 0; axis < value->type.rank; axis++) {
            const char *name = dim_name(&value->type, axis);
            if (!name || map_get(&names.indices, name) != UNREAD)
                continue;
            *map_at(&names.indices, name) = 0;
            if (!parse_expression(&names, name, &(Meaning){0}))
                vec_push(list, name);
        }
    }
    size_names_free(&names);
    algebra_free(&algebra);
    arena_free(&arena);
}

void shapes_size_names(const Model *model, Messages *names) {
    int before = names->count;
    if (model->graph)
        list_names(model->graph, true, names);
    if (model->graph && names->count == before)
        list_names(model->graph, false, names);
}

static const char *find_name(const Model *model, const char *text, size_t length) {
    Messages names = {0};
    if (model->graph) {
        list_names(model->graph, true, &names);
        list_names(model->graph, false, &names);
    }
    const char *found = NULL;
    for (int i = 0; i < names.count; i++)
        if (strncmp(names.items[i], text, length) == 0 && !names.items[i][length])
            found = names.items[i];
    vec_free(&names);
    return found;
}

static bool fail_unknown_name(const Model *model, const char *text, int length, Error *error) {
    Messages names = {0};
    Text list = {0};
    shapes_size_names(model, &names);
    for (int i = 0; i < MIN(names.count, MOST_LISTED); i++)
        text_addf(&list, "%s%s", i ? ", " : "", names.items[i]);
    if (names.count > MOST_LISTED)
        text_addf(&list, " and %d more", names.count - MOST_LISTED);
    error_set(error, "%s: no size is named '%.*s'; it has %s", model->source, length, text,
              names.count ? text_string(&list) : "no named sizes");
    vec_free(&names);
    text_free(&list);
    return false;
}

bool shapes_parse_binding(const Model *model, const char *text, Bindings *bindings, Error *error) {
    const char *equals = strrchr(text, '=');
    int64_t size;
    if (!equals || !text_to_int(equals + 1, &size) || size < 0 || size > LIMIT_ELEMENTS)
        return fail(error, "'%s' is not a name and a size from 0 to 2^40, as in batch=8", text);
    const char *name = find_name(model, text, equals - text);
    if (!name)
        return fail_unknown_name(model, text, (int)(equals - text), error);
    for (int i = 0; i < bindings->count; i++)
        if (text_equal(bindings->items[i].name, name)) {
            bindings->items[i].size = size;
            return true;
        }
    vec_push(bindings, {name, size});
    return true;
}
