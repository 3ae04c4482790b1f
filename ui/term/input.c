#include "ui/term/input.h"

#include "base/unicode.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>

typedef struct {
    int code;
    const char *name;
} KeyName;

static const KeyName special_keys[] = {
    {KEY_UP, "Up"},
    {KEY_DOWN, "Down"},
    {KEY_LEFT, "Left"},
    {KEY_RIGHT, "Right"},
    {KEY_PPAGE, "PgUp"},
    {KEY_NPAGE, "PgDn"},
    {KEY_HOME, "Home"},
    {KEY_END, "End"},
    {KEY_FIND, "Home"},
    {KEY_SELECT, "End"},
    {KEY_ENTER, "Enter"},
    {KEY_BTAB, "Shift-Tab"},
    {KEY_BACKSPACE, "Backspace"},
    {KEY_DC, "Delete"},
    {KEY_F(1), "F1"},
    {0, NULL},
};

static const KeyName plain_keys[] = {
    {'\r', "Enter"}, {'\n', "Enter"},     {'\t', "Tab"},       {' ', "Space"},
    {033, "Esc"},    {'\b', "Backspace"}, {0x7f, "Backspace"}, {0, NULL},
};

/* Terminals send either form of these, whatever their description says; so do keys typed ahead. */
static void define_cursor_keys(void) {
    static const struct {
        char letter;
        int code;
    } keys[] = {{'A', KEY_UP},   {'B', KEY_DOWN}, {'C', KEY_RIGHT},
                {'D', KEY_LEFT}, {'H', KEY_HOME}, {'F', KEY_END}};
    for (int i = 0; i < COUNT_OF(keys); i++) {
        define_key((char[]){033, '[', keys[i].letter, 0}, keys[i].code);
        define_key((char[]){033, 'O', keys[i].letter, 0}, keys[i].code);
    }
}

void input_start(void) {
    cbreak();
    noecho();
    nonl();
    typeahead(-1);
    keypad(stdscr, TRUE);
    define_cursor_keys();
    nodelay(stdscr, TRUE);
    set_escdelay(25);
    mousemask(BUTTON1_PRESSED | BUTTON1_RELEASED | BUTTON4_PRESSED | BUTTON5_PRESSED, NULL);
    mouseinterval(0);
}

static bool name_key(const KeyName *names, int code, Input *input) {
    while (names->name && names->code != code)
        names++;
    if (names->name)
        snprintf(input->key, sizeof input->key, "%s", names->name);
    return names->name;
}

/* Events that arrive together, such as a press and its release, come with one KEY_MOUSE. */
static bool read_mouse(Input *input) {
    MEVENT event = {0};
    while (!(event.bstate & (BUTTON1_PRESSED | BUTTON4_PRESSED | BUTTON5_PRESSED)))
        if (getmouse(&event) != OK)
            return false;
    *input = (Input){.x = event.x, .y = event.y};
    if (event.bstate & (BUTTON4_PRESSED | BUTTON5_PRESSED))
        snprintf(input->key, sizeof input->key, "Wheel%s",
                 event.bstate & BUTTON4_PRESSED ? "Up" : "Down");
    return true;
}

static bool read_special(int code, Input *input) {
    return code == KEY_MOUSE ? read_mouse(input) : name_key(special_keys, code, input);
}

static void read_character(wint_t code, Input *input) {
    input->character = unicode_is_control(code) ? 0 : code;
    if (name_key(plain_keys, (int)code, input))
        return;
    if (code < ' ')
        snprintf(input->key, sizeof input->key, "Ctrl-%c", (int)code + '@');
    else if (code < 0x7f)
        snprintf(input->key, sizeof input->key, "%c", (int)code);
    else
        snprintf(input->key, sizeof input->key, "Other");
}

bool input_read(Input *input) {
    if (read_mouse(input))
        return true;
    while (true) {
        wint_t code;
        int kind = get_wch(&code);
        if (kind == ERR)
            return false;
        *input = (Input){0};
        if (kind != KEY_CODE_YES) {
            read_character(code, input);
            return true;
        }
        if (read_special((int)code, input))
            return true;
    }
}
