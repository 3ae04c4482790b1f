#include "formats/numbering.h"

#include "base/limits.h"
#include "base/text.h"

#define OF "-of-"

static const char *find_last_of(const char *name) {
    const char *last = NULL;
    for (const char *at = strstr(name, OF); at; at = strstr(at + 1, OF))
        last = at;
    return last;
}

bool numbering_parse(const char *path, Numbering *numbering) {
    const char *name = text_after_last(path, '/');
    const char *of = find_last_of(name);
    if (!of || !text_is_digit(of[strlen(OF)]))
        return false;
    const char *number = of;
    while (number > name && text_is_digit(number[-1]))
        number--;
    if (number == of)
        return false;
    char *end;
    int64_t total = strtoll(of + strlen(OF), &end, 10);
    int64_t part = strtoll(number, NULL, 10);
    if (total > LIMIT_FILES || total < 1 || part > total || *end != '.')
        return false;
    *numbering = (Numbering){.path = path,
                             .suffix = of,
                             .stem_length = (int)(number - path),
                             .digits = (int)(of - number),
                             .part = (int)part,
                             .total = (int)total};
    return true;
}

const char *numbering_path(Arena *arena, const Numbering *numbering, int part) {
    return arena_printf(arena, "%.*s%0*d%s", numbering->stem_length, numbering->path,
                        numbering->digits, part, numbering->suffix);
}
