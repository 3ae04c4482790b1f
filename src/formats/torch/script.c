/* Class a.b.C is in code/a/b.py, and starts so:
 *
 *   class C(Module):
 *     __parameters__ = ["weight", "bias", ]
 *     __buffers__ = []
 *     in_features : Final[int] = 2
 */
#include "formats/torch/script.h"

#include "base/number.h"
#include "formats/torch/archive.h"

typedef struct {
    int first, count; /* in Script.constants */
} Class;

struct Script {
    Zip *zip;
    Arena arena;
    int64_t bytes_read;
    const char *gap;
    Map files, class_names;
    Map kinds; /* of attributes, with their class as the scope */
    VEC(Class) classes;
    VEC(ScriptConstant) constants;
};

Script *script_open(Zip *zip) {
    if (!archive_is_scripted(zip))
        return NULL;
    Script *script = mem_new(Script);
    script->zip = zip;
    return script;
}

void script_close(Script *script) {
    if (!script)
        return;
    map_free(&script->files);
    map_free(&script->class_names);
    map_free(&script->kinds);
    vec_free(&script->classes);
    vec_free(&script->constants);
    arena_free(&script->arena);
    free(script);
}

static void read_names(Script *script, char *list, Kind kind) {
    while (strsep(&list, "\"") && list) {
        const char *name = arena_string(&script->arena, strsep(&list, "\""));
        *map_entry(&script->kinds, script->classes.count - 1, name, strlen(name)) = kind;
    }
}

static void read_declaration(Script *script, char *line) {
    char *final = strstr(line, " : Final[");
    char *value = final ? strstr(final, "] = ") : NULL;
    if (text_starts(line, "__parameters__ = ")) {
        read_names(script, line, KIND_PARAMETER);
    } else if (text_starts(line, "__buffers__ = ")) {
        read_names(script, line, KIND_BUFFER);
    } else if (value) {
        vec_push(&script->constants, {arena_substring(&script->arena, line, final - line),
                                      arena_string(&script->arena, value + strlen("] = "))});
        vec_last(&script->classes)->count++;
    }
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const ScriptConstant *)a)->name, ((const ScriptConstant *)b)->name);
}

static void read_code(Script *script, const char *package, char *code) {
    int first_class = script->classes.count;
    bool in_module = false;
    for (char *line; (line = strsep(&code, "\n"));) {
        if (text_starts(line, "class ")) {
            in_module = text_ends(line, "(Module):");
            line += strlen("class ");
            if (!in_module)
                continue;
            *map_at(&script->class_names, arena_printf(&script->arena, "%s.%s", package,
                                                       strsep(&line, "("))) = script->classes.count;
            vec_push(&script->classes, {script->constants.count, 0});
        } else if (in_module && strspn(line, " ") == 2) {
            read_declaration(script, line + 2);
        }
    }
    for (int i = first_class; i < script->classes.count; i++)
        if (script->classes.items[i].count)
            qsort(script->constants.items + script->classes.items[i].first,
                  script->classes.items[i].count, sizeof(ScriptConstant), by_name);
}

static char *load_code(Script *script, int64_t index, Error *error) {
    Bytes *member = zip_member_open_document(script->zip, index, error);
    if (!member)
        return NULL;
    if (member->size > LIMIT_SCRIPT_BYTES - script->bytes_read)
        return fail_null(error, "%s: the code is over the limit of %s bytes", member->name,
                         number_grouped(LIMIT_SCRIPT_BYTES).text);
    script->bytes_read += member->size;
    return bytes_load(member, 0, member->size, error);
}

/* Code that cannot be read leaves its classes unknown, and their tensors still listed. */
static void read_package(Script *script, const char *package) {
    char *path = arena_printf(&script->arena, "code/%s.py", package);
    for (char *dot; (dot = strchr(path, '.')) != strrchr(path, '.');)
        *dot = '/';
    int64_t index = archive_find_in(script->zip, path);
    if (index == NONE)
        return;
    Error error;
    char *code = load_code(script, index, &error);
    if (code)
        read_code(script, package, code);
    else if (!script->gap)
        script->gap = arena_string(&script->arena, error.text);
    free(code);
}

const char *script_gap(const Script *script) {
    return script ? script->gap : NULL;
}

int script_find_class(Script *script, const char *name) {
    enum { LONGEST_NAME = 1000 };
    if (!script || !text_starts(name, "__torch__.") || strlen(name) > LONGEST_NAME)
        return NONE;
    size_t length = strrchr(name, '.') - name;
    if (map_find(&script->files, 0, name, length) == NONE) {
        const char *package = arena_substring(&script->arena, name, length);
        *map_at(&script->files, package) = 0;
        read_package(script, package);
    }
    return map_get(&script->class_names, name);
}

Kind script_attribute_kind(const Script *script, int class, const char *name) {
    int kind = map_find(&script->kinds, class, name, strlen(name));
    return kind == NONE ? KIND_UNRECORDED : (Kind)kind;
}

const ScriptConstant *script_constants(const Script *script, int class, int *count) {
    *count = script->classes.items[class].count;
    return *count ? script->constants.items + script->classes.items[class].first : NULL;
}
