/* The start screen: what can be opened, before there is a model. This is what its files share. */
#pragma once

#include "report/catalogue/catalogue.h"
#include "ui/list/list.h"

enum { READERS = 3 }; /* with the searches, they leave a worker for opening */

typedef struct {
    List list;
    Catalogue catalogue;
    Prompt prompt;  /* its own, and always open */
    char *marked;   /* the source to compare with another, or NULL */
    char *opened;   /* the one that `app->opening` is for, as it may be shown */
    bool has_moved; /* the user has chosen a row, which then stays under the cursor */
    Job *searches[SHELF_COUNT];
    Job *readers[READERS];
} Start;

/* The node under the cursor, or NULL if there is nothing to choose. */
const Node *start_node(const Start *start);

/* Makes the rows again, after the catalogue or the text has changed. */
void start_refresh(Start *start);

/* jobs.c. The first empties the catalogue and fills it anew. */
void start_search(Start *start);
void start_read_rows_in_view(Start *start);
void start_stop_jobs(Start *start);

/* draw.c */
void start_draw(Screen *screen, Rect area);
void start_draw_heading(Screen *screen, Rect title, Rect row);
void start_add_footer(Screen *screen, Line *line, int width);

/* True while Tab completes what was typed, instead of marking it. */
bool start_completes(const Start *start);
