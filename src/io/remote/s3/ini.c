#include "io/remote/s3/ini.h"

#include "base/text.h"

#include <ctype.h>

#define SPACES " \t\r"

typedef struct {
    Arena *arena;
    VEC(IniSetting) settings;
    const char *section;
    const char *outer_key; /* the last that was not under another, or NULL */
    size_t outer_indent;
} Parsing;

static bool read_section(Parsing *parsing, char *line) {
    char *end = strrchr(line, ']');
    if (!end)
        return false;
    *end = '\0';
    char *kind = text_trim(line + 1);
    char *name = kind + strcspn(kind, SPACES);
    parsing->section = kind;
    if (*name) {
        *name = '\0';
        name = text_trim(name + 1);
        size_t length = strlen(name);
        if (length > 1 && strchr("\"'", *name) && name[length - 1] == *name) {
            name[length - 1] = '\0';
            name++;
        }
        parsing->section = arena_printf(parsing->arena, "%s %s", kind, name);
    }
    parsing->outer_key = NULL;
    vec_push(&parsing->settings, {parsing->section, "", ""}); /* an empty profile exists too */
    return true;
}

static bool read_setting(Parsing *parsing, char *line, size_t indent) {
    bool is_inner = parsing->outer_key && indent > parsing->outer_indent;
    char *mark = strpbrk(line, "=:");
    if (!mark || !parsing->section)
        return is_inner; /* the rest of a long value, which none of ours is */
    *mark = '\0';
    char *key = text_trim(line);
    for (char *at = key; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    if (is_inner) {
        key = arena_printf(parsing->arena, "%.64s.%s", parsing->outer_key, key);
    } else {
        parsing->outer_key = key;
        parsing->outer_indent = indent;
    }
    vec_push(&parsing->settings, {parsing->section, key, text_trim(mark + 1)});
    return true;
}

static bool read_line(Parsing *parsing, char *line) {
    size_t indent = strspn(line, SPACES);
    line = text_trim(line);
    if (!*line || *line == '#' || *line == ';')
        return true;
    return *line == '[' ? read_section(parsing, line) : read_setting(parsing, line, indent);
}

bool ini_parse(Arena *arena, const char *text, Ini *ini, Error *error) {
    Parsing parsing = {.arena = arena};
    char *rest = arena_string(arena, text_skip_mark(text));
    bool ok = true;
    for (int number = 1; ok && rest; number++)
        ok = read_line(&parsing, strsep(&rest, "\n")) ||
             fail_damaged(error,
                          "line %d is neither a [section] nor a KEY = VALUE inside one; correct it",
                          number);
    *ini = (Ini){arena_copy_vec(arena, &parsing.settings), parsing.settings.count};
    vec_free(&parsing.settings);
    return ok;
}

static const IniSetting *find(Ini ini, const char *section, const char *key) {
    for (int i = ini.count - 1; i >= 0; i--)
        if (text_equal(ini.items[i].key, key) && text_equal(ini.items[i].section, section))
            return &ini.items[i];
    return NULL;
}

const char *ini_get(Ini ini, const char *section, const char *key) {
    const IniSetting *setting = find(ini, section, key);
    return setting && *setting->value ? setting->value : NULL;
}

bool ini_has_section(Ini ini, const char *section) {
    return find(ini, section, "");
}
