#include "ui/term/terminal.h"

#include "base/platform.h"
#include "base/unicode.h"
#include "ui/term/description.h"
#include "ui/term/input.h"
#include "ui/term/painter.h"
#include "ui/ui.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <term.h>
#include <unistd.h>

enum { CURSOR_TEXT = 231, CURSOR_ACCENT = 117, CURSOR_BACKGROUND = 25 };

/* ncurses has one terminal for the process, and so has this file. */
static struct {
    SCREEN *screen;
    FILE *input;
    int colours;
    bool is_direct; /* its colour numbers are RGB, and not places in a palette */
    bool has_true_colour;
    Character *frame; /* if the one being drawn has a picture; the rest of it is still in stdscr */
    Painter painter;  /* while the terminal shows such a frame, which ncurses takes for blank */
} terminal;

bool ui_possible(Error *error) {
    int found;
    const char *name = getenv("TERM");
    if (!isatty(STDOUT_FILENO))
        return fail(error, "the explorer needs a terminal");
    const char *described = description_find();
    if (!described || setupterm(described, STDOUT_FILENO, &found) != OK)
        return fail(error, "the terminal type '%s' is unknown here; try TERM=xterm-256color",
                    name ? name : "");
    bool addressable = tigetstr("cup");
    del_curterm(cur_term);
    return addressable || fail(error, "a '%s' terminal cannot hold the explorer", name);
}

static void restore_and_die(int signal_number) {
    /* NOLINTNEXTLINE(bugprone-signal-handler): the process is lost already, and the shell is not */
    endwin();
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

static void guard_against_crashes(void) {
    static const int crashes[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};
    struct sigaction present;
    for (int i = 0; i < COUNT_OF(crashes); i++)
        if (sigaction(crashes[i], NULL, &present) == 0 && present.sa_handler == SIG_DFL)
            signal(crashes[i], restore_and_die);
}

/* Returns how many there are to use. */
static int start_colours(void) {
    const char *no_color = getenv("NO_COLOR");
    bool refused = no_color && *no_color;
    if (refused || !has_colors() || start_color() != OK || use_default_colors() != OK)
        return 0;
    terminal.is_direct = COLORS >= TRUE_COLOUR;
    return COLORS >= 256 ? 256 : 8;
}

/* SSH forwards TERM but not COLORTERM, so names count too. tmux takes true colour and converts it
 * where it must, but GNU screen garbles it, and passes on the COLORTERM of the terminal outside. */
static bool finds_true_colour(void) {
    static const char *const names[] = {"alacritty", "foot", "ghostty", "kitty", "wezterm"};
    const char *name = getenv("TERM");
    const char *claim = getenv("COLORTERM");
    if (terminal.is_direct || tigetflag("RGB") > 0 || tigetflag("Tc") > 0)
        return true;
    for (int i = 0; name && i < COUNT_OF(names); i++)
        if (strstr(name, names[i]))
            return true;
    bool is_in_screen = getenv("STY");
    return claim && !is_in_screen && (text_equal(claim, "truecolor") || text_equal(claim, "24bit"));
}

int terminal_open(Error *error) {
    /* Its own descriptor: polling makes it non-blocking, which standard output must not become. */
    const char *own = ttyname(STDOUT_FILENO);
    const char *keyboard = platform_keyboard();
    terminal.input = keyboard ? fopen(keyboard, "re") : NULL;
    if (!terminal.input && own)
        terminal.input = fopen(own, "re");
    terminal.screen = terminal.input ? newterm(description_find(), stdout, terminal.input) : NULL;
    if (!terminal.screen) {
        error_set(error, "cannot take over the terminal");
        return -1;
    }
    guard_against_crashes();
    mem_before_giving_up(terminal_leave);
    input_start();
    terminal.colours = start_colours();
    terminal.has_true_colour = terminal.colours == 256 && finds_true_colour();
    return fileno(terminal.input);
}

void terminal_close(void) {
    if (terminal.screen) {
        endwin();
        delscreen(terminal.screen);
    }
    if (terminal.input)
        fclose(terminal.input);
    painter_free(&terminal.painter);
    terminal.screen = NULL;
    terminal.input = NULL;
}

void terminal_leave(void) {
    endwin();
}

void terminal_resize(void) {
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col)
        resizeterm(size.ws_row, size.ws_col);
    terminal_repaint();
}

void terminal_repaint(void) {
    clearok(curscr, TRUE);
    painter_free(&terminal.painter);
}

Rect terminal_begin(void) {
    erase();
    return (Rect){0, 0, COLS, LINES};
}

/* What ncurses would show there. A_PROTECT marks the picture's places that no text has covered. */
static void read_cell(int x, int y, Character *cell) {
    cchar_t held;
    wchar_t characters[CCHARW_MAX + 1] = {0};
    attr_t attributes;
    short narrow_pair;
    int pair = 0;
    mvin_wch(y, x, &held);
    getcchar(&held, characters, &attributes, &narrow_pair, &pair);
    if (attributes & A_PROTECT)
        return;
    Pen pen = {NONE, NONE, attributes & A_BOLD, attributes & A_UNDERLINE};
    *cell = (Character){.width = MAX(wcwidth(characters[0]), 1), .pen = pen};
    wcstombs(cell->glyph, characters, sizeof cell->glyph - 1);
    if (pair)
        extended_pair_content(pair, &cell->pen.ink, &cell->pen.paper);
    if (terminal.is_direct) { /* NONE has that bit already */
        cell->pen.ink |= TRUE_COLOUR;
        cell->pen.paper |= TRUE_COLOUR;
    }
}

/* ncurses is given a blank frame, so it only clears the terminal and moves the cursor. */
static void show_picture(int x, int y) {
    int width = COLS;
    int height = LINES;
    for (int i = 0; i < width * height; i++)
        if (i % width && terminal.frame[i - 1].width == 2)
            terminal.frame[i] = (Character){0};
        else
            read_cell(i % width, i / width, &terminal.frame[i]);
    if (terminal.painter.width != width || terminal.painter.height != height) {
        clearok(curscr, TRUE);
        painter_reset(&terminal.painter, width, height);
    }
    erase();
    move(y, x);
    refresh();
    painter_show(&terminal.painter, terminal.frame, getcurx(stdscr), getcury(stdscr));
    free(terminal.frame);
    terminal.frame = NULL;
}

void terminal_show(int x, int y) {
    if (terminal.frame) {
        show_picture(MAX(x, 0), y);
    } else {
        if (terminal.painter.shown)
            terminal_repaint();
        if (x != NONE)
            move(y, x);
        refresh();
    }
    curs_set(x != NONE);
}

int terminal_colours(void) {
    return terminal.colours;
}

bool terminal_has_true_colour(void) {
    return terminal.has_true_colour;
}

/* The terminal's number for one of xterm's 256: from 16 a cube of colours, and from 232 greys. */
static int colour_number(int colour) {
    static const int levels[] = {0, 95, 135, 175, 215, 255};
    if (!terminal.is_direct || colour < 16)
        return colour;
    if (colour >= 232)
        return (8 + 10 * (colour - 232)) * 0x010101;
    int cube = colour - 16;
    return levels[cube / 36] << 16 | levels[cube / 6 % 6] << 8 | levels[cube % 6];
}

static void set_colours(attr_t attributes, int foreground, int background) {
    int pair = 0;
    if (terminal.colours && (foreground != NONE || background != NONE))
        pair = alloc_pair(colour_number(foreground), colour_number(background));
    pair = MAX(pair, 0);
    wattr_set(stdscr, attributes, 0, &pair);
}

static void set_style(Style style, Emphasis emphasis) {
    Look look = style_looks[style];
    attr_t weight = look.bold ? A_BOLD : A_NORMAL;
    if (emphasis == LOOK_RULED)
        weight |= A_UNDERLINE;
    bool accented = style == STYLE_ACCENT || style == STYLE_FROZEN;
    if (emphasis == LOOK_CURSOR && terminal.colours == 256)
        set_colours(weight, accented ? CURSOR_ACCENT : CURSOR_TEXT, CURSOR_BACKGROUND);
    else if (emphasis == LOOK_CURSOR)
        set_colours(weight | A_REVERSE, NONE, NONE);
    else
        set_colours(weight, terminal.colours == 256 ? look.of_256 : look.of_8, NONE);
}

void terminal_put_from(Rect area, int row, const Line *line, int skip, Emphasis emphasis) {
    if (row < 0 || row >= area.height || area.width <= 0)
        return;
    move(area.y + row, area.x);
    bool cut = line->width - skip > area.width;
    int room = cut ? area.width - 1 : area.width;
    for (int i = 0; i < line->spans.count && room > 0; i++) {
        size_t start = i ? line->spans.items[i - 1].end : 0;
        const char *text = line->text.data + start;
        size_t length = line->spans.items[i].end - start;
        int skipped = skip;
        int shown = room;
        size_t hidden = skip ? unicode_fit(text, length, &skipped) : 0;
        skip = hidden < length ? 0 : skip - skipped;
        size_t visible = unicode_fit(text + hidden, length - hidden, &shown);
        set_style(line->spans.items[i].style, emphasis);
        if (visible)
            addnstr(text + hidden, (int)visible);
        room -= shown;
        if (hidden + visible < length)
            break;
    }
    set_style(STYLE_DIM, emphasis);
    bool padded = cut || emphasis != LOOK_NORMAL;
    for (int i = 0; padded && i < room; i++)
        addch(' ');
    if (cut)
        addstr(unicode_available() ? "…" : ">");
}

void terminal_put(Rect area, int row, const Line *line, Emphasis emphasis) {
    terminal_put_from(area, row, line, 0, emphasis);
}

void terminal_put_cell(int x, int y, const char *glyph, int foreground, int background) {
    set_colours(A_NORMAL, foreground, background);
    mvaddstr(y, x, glyph);
}

void terminal_put_pixels(int x, int y, const char *glyph, int ink, int paper) {
    if (!rect_holds((Rect){0, 0, COLS, LINES}, x, y))
        return;
    if (!terminal.frame)
        terminal.frame = mem_zeroed((size_t)COLS * LINES, sizeof(Character));
    Character *cell = &terminal.frame[y * COLS + x];
    *cell = (Character){.width = 1, .pen = {.paper = paper, .ink = ink}};
    snprintf(cell->glyph, sizeof cell->glyph, "%s", glyph);
    set_colours(A_PROTECT, NONE, NONE);
    mvaddch(y, x, ' ');
}

static void put_base64(const char *text) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    size_t length = strlen(text);
    for (size_t at = 0; at < length; at += 3) {
        unsigned char bytes[3] = {0};
        int count = (int)MIN(length - at, 3);
        memcpy(bytes, text + at, count);
        unsigned group = bytes[0] << 16 | bytes[1] << 8 | bytes[2];
        for (int i = 0; i < 4; i++) {
            unsigned digit = (group >> (18 - 6 * i)) & 63;
            putchar(i <= count ? digits[digit] : '=');
        }
    }
}

void terminal_copy(const char *text) {
    fputs("\033]52;c;", stdout);
    put_base64(text);
    fputs("\a", stdout);
    fflush(stdout);
}
