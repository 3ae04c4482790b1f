#include "ui/term/description.h"

#include "base/text.h"
#include "io/embedded.h"
#include "io/local.h"

#include <curses.h>
#include <term.h>
#include <unistd.h>

#define SYSTEM_FOLDERS \
    "/etc/terminfo:/lib/terminfo:/usr/share/terminfo:/usr/lib/terminfo:/usr/local/share/terminfo"

enum { LARGEST_DESCRIPTION = 32768 };

/* SSH brings the name of a new terminal to hosts that have never heard of it. */
static const struct {
    const char *stand_in; /* the Makefile embeds each */
    const char *prefixes[16];
} families[] = {
    {"screen-256color", {"screen", "tmux"}},
    {"xterm-256color",
     {"xterm", "alacritty", "contour", "foot", "ghostty", "gnome", "iTerm", "kitty", "konsole",
      "mintty", "rio", "st-", "vte", "wezterm"}},
};

static bool is_known(const char *name) {
    if (setupterm(name, STDOUT_FILENO, &(int){0}) != OK)
        return false;
    del_curterm(cur_term);
    return true;
}

/* ncurses takes a whole description in place of a folder. */
static bool learn(const char *name, const char *bytes, size_t size) {
    Text encoded = {0};
    text_add(&encoded, "hex:");
    for (size_t i = 0; i < size; i++)
        text_addf(&encoded, "%02x", (unsigned char)bytes[i]);
    setenv("TERMINFO", encoded.data, true);
    text_free(&encoded);
    return is_known(name);
}

static bool learn_from_file(Store *store, const char *path, const char *name) {
    Error ignored;
    Bytes *file = store_open(store, path, &ignored);
    if (!file || file->size > LARGEST_DESCRIPTION)
        return false;
    char *bytes = bytes_load(file, 0, file->size, &ignored);
    bool is_learnt = bytes && learn(name, bytes, file->size);
    free(bytes);
    return is_learnt;
}

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value ? value : "";
}

/* An ncurses that was built elsewhere, as a wheel's is, looks in other folders, and may expect
 * 78/xterm where the system has x/xterm. */
static bool learn_from_folders(const char *name) {
    Arena arena = {0};
    Store *store = local_store_new(&arena);
    char *folders = arena_printf(&arena, "%s:%s/.terminfo:%s:" SYSTEM_FOLDERS, variable("TERMINFO"),
                                 variable("HOME"), variable("TERMINFO_DIRS"));
    bool is_learnt = false;
    char *rest = NULL;
    char *folder = strtok_r(folders, ":", &rest);
    for (; folder && !is_learnt; folder = strtok_r(NULL, ":", &rest)) {
        const char *path = arena_printf(&arena, "%s/%c/%s", folder, *name, name);
        is_learnt = *folder == '/' && learn_from_file(store, path, name);
    }
    arena_free(&arena);
    return is_learnt;
}

static bool learn_from_program(const char *name) {
    for (const Embedded *file = embedded_terminals; file->name; file++)
        if (text_equal(file->name, name))
            return setenv("TERMINFO", file->bytes, true) == 0 && is_known(name);
    return false;
}

static const char *stand_in_for(const char *name) {
    for (int i = 0; i < COUNT_OF(families); i++)
        for (const char *const *prefix = families[i].prefixes; *prefix; prefix++)
            if (text_starts(name, *prefix))
                return families[i].stand_in;
    return NULL;
}

const char *description_find(void) {
    const char *name = getenv("TERM");
    if (!name || !*name)
        return NULL;
    if (is_known(name) || learn_from_folders(name))
        return name;
    const char *stand_in = stand_in_for(name);
    bool stands_in = stand_in && (is_known(stand_in) || learn_from_program(stand_in));
    return stands_in ? stand_in : NULL;
}
