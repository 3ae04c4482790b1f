#include "analysis/shapes/names.h"

#include <ctype.h>

enum { UNREAD = INT32_MAX, LONGEST_EXPRESSION = 400 };

typedef struct {
    SizeNames *names;
    const char *at;
    bool failed, bound;
} Parser;

static const Binding *binding_for(const SizeNames *names, const char *name, size_t length) {
    for (int i = names->bindings ? names->bindings->count - 1 : NONE; i >= 0; i--) {
        const char *bound = binding_name(&names->bindings->items[i]);
        if (strncmp(bound, name, length) == 0 && !bound[length])
            return &names->bindings->items[i];
    }
    return NULL;
}

bool size_name_is_bound(const SizeNames *names, const char *name) {
    return binding_for(names, name, strlen(name));
}

static Meaning meaning_of_name(const SizeNames *names, const char *name, size_t length) {
    const Binding *binding = binding_for(names, name, length);
    if (binding)
        return (Meaning){NUMBER(binding->size), true};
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

void size_names_reset(SizeNames *names) {
    for (int i = 0; i < names->indices.keys.count; i++)
        names->indices.keys.items[i].index = UNREAD;
    names->meanings.count = 0;
}

void size_names_free(SizeNames *names) {
    map_free(&names->indices);
    vec_free(&names->meanings);
}

void size_names_list(const Graph *graph, bool of_inputs, Messages *list) {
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
