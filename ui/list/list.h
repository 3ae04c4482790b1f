/* The base of every screen that shows an outline: cursor, scrolling, expanding, search, mouse and
 * the side pane. Such screens embed a List first, and use these in their ScreenOps. */
#pragma once

#include "lines/search.h"
#include "ui/app.h"

typedef struct {
    Search search; /* the latest, finished or not */
    int start;     /* the node under the cursor when it was asked for */
    bool typing;   /* its prompt is open */
    IntVec opened; /* the nodes that were opened to show a match, while it was typed */
} ListSearch;

typedef struct {
    Screen screen;
    Outline *outline; /* owned; NULL shows `notice` instead */
    Model *model;     /* that the outline was made from, kept alive for it */
    char *notice;
    Style notice_style;
    bool paneless, hides_cursor;
    int cursor, top; /* rows; each is one of the outline's after every event */
    int shift;       /* columns scrolled sideways */
    Rect rows;       /* where they were last drawn */
    IntVec trail;    /* nodes that jumps came from */
    ListSearch finding;
} List;

#define LIST_OPS \
    .click = list_click, .is_loading = list_is_loading, .target = list_target, .name = list_name

/* Takes over the outline. What was open stays open, and the cursor stays, by name. The first one
 * keeps the rows that it has. */
void list_set_outline(List *list, Outline *outline);

/* Drops the outline, and shows this text; its first line is a headline. Without a text, the list
 * counts as loading. */
void list_set_notice(List *list, Style style, const char *text);

int list_node(const List *list); /* under the cursor, or NONE */

/* Reveals the node and moves there. After a jump, Esc comes back. */
void list_move_to(List *list, int node);
void list_jump_to(List *list, int node);

/* How many rows a list has room for, before it is first drawn. */
int list_room(const App *app);

/* For a screen that draws the rows its own way. The first takes the side pane and the margins off
 * the area, and returns the margin where the second shows a thumb, if there is more than fits. */
Rect list_draw_pane(List *list, Rect *area);
void list_draw_thumb(Rect margin, Rect rows, int top, int count);

void list_draw(Screen *screen, Rect area);
bool list_act(Screen *screen, Action action);
void list_click(Screen *screen, int x, int y);
bool list_is_loading(const Screen *screen);
Target list_target(Screen *screen);
bool list_seek(Screen *screen, Target target);
void list_name(Screen *screen, Text *text);
void list_close(Screen *screen);

/* For list.c. */
bool list_search_act(List *list, Action action);

/* Stops any search, and closes its prompt. For an outline that is about to go. */
void list_search_end(List *list);
