#include "io/path.h"

#include "base/text.h"

char *path_join(Arena *arena, const char *folder, const char *name) {
    if (text_equal(folder, "."))
        return arena_string(arena, name);
    return arena_printf(arena, "%s%s%s", folder, text_ends(folder, "/") ? "" : "/", name);
}

char *path_folder(Arena *arena, const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? arena_substring(arena, path, MAX(slash - path, 1)) : arena_string(arena, ".");
}

const char *path_simplify(Arena *arena, const char *relative) {
    if (!strchr(relative, '/'))
        return relative;
    char *simple = arena_string(arena, relative);
    char *end = simple;
    for (const char *at = relative; *at;) {
        bool starts_name = end == simple || end[-1] == '/';
        if (starts_name && (*at == '/' || text_starts(at, "./")))
            at++;
        else
            *end++ = *at++;
    }
    *end = '\0';
    return simple;
}

const char *path_below(const char *path, const char *outer) {
    const char *rest = text_starts(path, outer) ? path + strlen(outer) : NULL;
    return rest && (!*rest || *rest == '/') ? rest : NULL;
}

bool path_has_extension(const char *path) {
    const char *dot = strrchr(text_after_last(path, '/'), '.');
    return dot && dot[1] && !text_is_digit(dot[1]) && !strpbrk(dot, "-_");
}

size_t path_origin_length(const char *path) {
    const char *mark = strstr(path, "://");
    if (!mark)
        return 0;
    const char *name = mark + strlen("://");
    return name - path + strcspn(name, "/");
}

bool path_stays_inside(const char *relative) {
    return *relative && *relative != '/' && !text_equal(relative, "..") &&
           !text_starts(relative, "../") && !text_ends(relative, "/..") &&
           !strstr(relative, "/../");
}
