/* PEFT's rank_pattern and alpha_pattern: regular expressions for the end of a module's name. */
#include "source/adapter/patches.h"

#include <regex.h>

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."

enum { MOST_REPEATS = 8 }; /* each can double what regcomp builds */

typedef struct Pattern {
    const char *name;
    regex_t *expression; /* or NULL for a plain name */
    double value;
} Pattern;

static const char *posix_escape(char letter) {
    if (letter == 'd')
        return "[0-9]";
    if (letter == 'w')
        return "[0-9A-Za-z_]";
    return letter == '.' ? "[.]" : NULL;
}

/* False for what Python and POSIX do not read alike. */
static bool translate(const char *pattern, Text *text) {
    int repeats = 0;
    bool in_class = false;
    for (const char *at = pattern; *at; at++) {
        if (*at == '\\') {
            const char *escape = posix_escape(*++at);
            if (!escape || in_class)
                return false;
            text_add(text, escape);
            continue;
        }
        bool is_repeat = strchr("*+?", *at);
        if (*at == '{' || (is_repeat && ++repeats > MOST_REPEATS))
            return false;
        if (*at == '[' || *at == ']')
            in_class = *at == '[';
        text_append(text, at, 1);
        if (text_starts(at, "(?:"))
            at += 2;
        else if (text_starts(at, "(?") || (is_repeat && at[1] == '+'))
            return false;
        else if (is_repeat && at[1] == '?') /* laziness does not change what matches */
            at++;
    }
    return true;
}

static void free_expression(void *expression) {
    regfree(expression);
}

static regex_t *compile(Arena *arena, const char *pattern) {
    regex_t *expression = arena_new(arena, regex_t);
    Text text = {0};
    text_add(&text, "(^|[.])(");
    bool ok = strlen(pattern) <= LIMIT_ADAPTER_PATTERN && translate(pattern, &text);
    text_add(&text, ")$");
    ok = ok && regcomp(expression, text.data, REG_EXTENDED | REG_NOSUB) == 0;
    text_free(&text);
    if (!ok)
        return NULL;
    arena_defer(arena, free_expression, expression);
    return expression;
}

static void index_patterns(Patterns *patterns, Arena *arena) {
    Map outlines = {0};
    for (int i = 0; i < patterns->list.count; i++) {
        const Pattern *pattern = &patterns->list.items[i];
        char *outline = arena_string(arena, pattern->name);
        if (!pattern->expression) {
            int *first = map_at(&patterns->by_name, pattern->name);
            if (*first == NONE)
                *first = i;
            for (char *at = outline; *at; at++)
                *at = *at == '.' ? '.' : 'x';
        }
        int *alike = map_at(&outlines, outline);
        if (*alike == NONE) {
            *alike = i;
            vec_push(&patterns->tried, i);
        }
    }
    map_free(&outlines);
}

bool patterns_read(Patterns *patterns, const Meta *group, Arena *arena, Error *error) {
    for (const Meta *item = group ? group->first : NULL; item; item = item->next) {
        if (!item->key || item->kind != META_NUMBER)
            return fail(error, "its %s is not a table of numbers", group->key);
        Pattern pattern = {.name = item->key, .value = strtod(item->text, NULL)};
        if (item->key[strspn(item->key, PLAIN)]) {
            pattern.expression = compile(arena, item->key);
            if (!pattern.expression)
                return fail(error, "the expression '%s' in its %s is not understood", item->key,
                            group->key);
            patterns->expressions++;
        }
        if (patterns->expressions > LIMIT_ADAPTER_EXPRESSIONS ||
            patterns->list.count == LIMIT_ADAPTER_PATTERNS)
            return fail(error, "its %s is over the limit of %d names or %d expressions", group->key,
                        LIMIT_ADAPTER_PATTERNS, LIMIT_ADAPTER_EXPRESSIONS);
        vec_push(&patterns->list, pattern);
    }
    index_patterns(patterns, arena);
    return true;
}

/* The name that `module` ends with, of those with the outline of `like`, or NONE. A dot in a name
 * stands for any character, as in an expression. */
static int find_name(const Patterns *patterns, const char *module, const char *like, Text *key) {
    size_t length = strlen(module);
    size_t own = strlen(like);
    if (own > length || (own < length && module[length - own - 1] != '.'))
        return NONE;
    text_clear(key);
    text_add(key, module + length - own);
    for (size_t i = 0; i < own; i++)
        if (like[i] == '.')
            key->data[i] = '.';
    return map_get(&patterns->by_name, text_string(key));
}

double patterns_value(const Patterns *patterns, const char *module, double otherwise) {
    int first = patterns->list.count;
    Text key = {0};
    for (int i = 0; i < patterns->tried.count && patterns->tried.items[i] < first; i++) {
        int found = patterns->tried.items[i];
        const Pattern *pattern = &patterns->list.items[found];
        if (!pattern->expression)
            found = find_name(patterns, module, pattern->name, &key);
        else if (regexec(pattern->expression, module, 0, NULL, 0) != 0)
            found = NONE;
        if (found != NONE)
            first = MIN(first, found);
    }
    text_free(&key);
    return first < patterns->list.count ? patterns->list.items[first].value : otherwise;
}

void patterns_release(Patterns *patterns) {
    vec_free(&patterns->list);
    vec_free(&patterns->tried);
    map_free(&patterns->by_name);
}
