#include "ui/term/description.h"

#include "base/text.h"
#include "io/embedded.h"

#include <curses.h>
#include <term.h>
#include <unistd.h>

/* An ncurses that was built elsewhere, as a wheel's is, knows none of these. */
#define SYSTEM_FOLDERS \
    "/etc/terminfo:/lib/terminfo:/usr/share/terminfo:/usr/lib/terminfo:/usr/local/share/terminfo"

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

/* Those that the program carries come last. */
static void search_everywhere(void) {
    const char *present = getenv("TERMINFO_DIRS");
    if (present && strstr(present, SYSTEM_FOLDERS))
        return;
    Text places = {0};
    if (present && *present)
        text_addf(&places, "%s:", present);
    text_addf(&places, SYSTEM_FOLDERS ":%s", embedded_terminals->bytes);
    setenv("TERMINFO_DIRS", places.data, true);
    text_free(&places);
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
    if (!name || is_known(name))
        return name;
    search_everywhere();
    if (is_known(name))
        return name;
    const char *stand_in = stand_in_for(name);
    return stand_in && is_known(stand_in) ? stand_in : NULL;
}
