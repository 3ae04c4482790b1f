/* A screen is a small table of functions. */
#pragma once

#include "ui/keys.h"
#include "ui/task.h"
#include "ui/term/input.h"
#include "ui/term/terminal.h"

typedef struct App App;

typedef enum {
    CHANGE_MODEL,  /* app->subject has another model; the old one is valid until this returns */
    CHANGE_VALUES, /* a live process has moved on: what was read is stale */
    CHANGE_STATS,  /* more statistics are known */
    CHANGE_SHAPES, /* shapes and costs have arrived or changed, or the graph has, or will not */
} Change;

/* Only `draw` and `close` are required. */
typedef struct {
    void (*draw)(Screen *screen, Rect area);
    bool (*act)(Screen *screen, Action action); /* false leaves the action to the explorer */
    /* For a screen where all is text: it gets every key and click. False makes the key wait. */
    bool (*take)(Screen *screen, const Input *input);
    void (*click)(Screen *screen, int x, int y);
    void (*changed)(Screen *screen, Change change);
    bool (*is_loading)(const Screen *screen); /* then the keys that it cannot take yet wait */
    void (*close)(Screen *screen);            /* cancels its jobs, and frees it */

    /* Replaces the model's heading and the row of tabs. Each area is one row. */
    void (*heading)(Screen *screen, Rect title, Rect tabs);
    void (*footer)(Screen *screen, Line *line, int width); /* replaces the key hints */

    Target (*target)(Screen *screen);            /* what the cursor is on */
    bool (*seek)(Screen *screen, Target target); /* moves the cursor there, if it can */
    void (*name)(Screen *screen, Text *text);    /* for `y` */
    void (*command)(Screen *screen, Text *text); /* for `Y`; start with app_add_command */
} ScreenOps;

/* Screens embed this as their first member. */
struct Screen {
    const ScreenOps *ops;
    App *app;
    unsigned scopes; /* of keys; it may change */
    int caret;       /* the column of a text cursor in its heading's second row, or 0 */
    Task task;
};

void *screen_new(App *app, size_t size, const ScreenOps *ops, unsigned scopes);

/* A row of names with one marked, as the tabs are. */
typedef struct {
    const char *const *names; /* a NULL one is left out */
    int count, current;
    bool numbered;
    bool is_tight; /* one space between them, in place of two */
} Tabs;

/* Returns the columns used. */
int tabs_draw(const Tabs *tabs, Rect row);
int tabs_at(const Tabs *tabs, Rect row, int x); /* or NONE */

/* Each draws from the top of the area, and frees what it has drawn. */
void screen_draw_page(Rect area, Page *page);
void screen_draw_line(Rect area, Line *line);

/* The same, and the line's columns are taken off the left of the row. */
void screen_draw_left(Rect *row, Line *line);

/* Text in the middle of an otherwise empty area. The first line is the headline. */
void screen_draw_notice(Rect area, Style style, const char *text);

/* Text over the last rows of the area, as many as it needs, up to four. */
void screen_draw_message(Rect area, Style style, const char *text);

/* The screens on the tabs. */
Screen *tree_screen_open(App *app);
Screen *summary_screen_open(App *app);
Screen *graph_screen_open(App *app);
Screen *plan_screen_open(App *app);
Screen *health_screen_open(App *app);
Screen *info_screen_open(App *app);
Screen *diff_screen_open(App *app); /* against app->other */
Screen *live_screen_open(App *app);
Screen *map_screen_open(App *app);

/* True while the Map is the tab, and shows what only a process's samples tell. */
bool map_screen_wants_samples(const App *app);

/* What can be opened. It closes when a model has. */
Screen *start_screen_open(App *app);

/* The screens that open on top of them. */
Screen *help_screen_open(App *app, unsigned scopes);
Screen *details_screen_open(App *app, Target target);
Screen *trace_screen_open(App *app, int value);
