#include "formats/numbering.h"

#include "base/limits.h"
#include "base/text.h"

bool numbering_parse(const char *path, Numbering *numbering) {
    const char *name = text_after_last(path, '/'), *of = NULL;
    for (const char *at = name; (at = strstr(at, "-of-")); at++)
        of = at;
    const char *number = of;
    while (number && number > name && text_is_digit(number[-1]))
        number--;
    if (number == of || !text_is_digit(of[4]))
        return false;
    char *end;
    int64_t total = strtoll(of + 4, &end, 10), part = strtoll(number, NULL, 10);
    if (total > LIMIT_FILES || total < 1 || part > total || *end != '.')
        return false;
    *numbering =
        (Numbering){path, of, (int)(number - path), (int)(of - number), (int)part, (int)total};
    return true;
}

const char *numbering_path(Arena *arena, const Numbering *numbering, int part) {
    return arena_printf(arena, "%.*s%0*d%s", numbering->stem_length, numbering->path,
                        numbering->digits, part, numbering->suffix);
}
