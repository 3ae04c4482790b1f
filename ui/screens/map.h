/* What the files of the Map screen share. */
#pragma once

#include "report/map/sheet.h"
#include "ui/app.h"

/* A map, with all that its jobs touch. Count references on the loop only. */
typedef struct {
    int references;
    Model *first, *second;
    ModelMap *map;
    MapReadings *readings[MAP_PASSES]; /* NULL until a metric asks for it */
} Mapped;

typedef struct {
    Screen screen;
    Mapped *mapped; /* or NULL */
    Job *opening, *passes[MAP_PASSES];
    Error failures[MAP_PASSES]; /* why a pass, or else the opening, has ended early; or "" */
    bool wanted, outdated;

    Metric metric;
    bool by_column, by_experts, is_zoomed;
    MapScores *scores; /* NULL while there is no map */
    Sheet *sheet;      /* as last laid out, or NULL */
    Rect grid, list;   /* where it was drawn, and the entries of the worst */
    int top, left;     /* how far it is scrolled */
    int cursor;        /* a cell, or NONE */
    bool has_moved;    /* until then, the cursor follows the worst cell */
} MapScreen;

/* map_draw.c. Both need `scores`. */
void map_screen_lay_out(MapScreen *screen, Rect area);
void map_screen_draw(MapScreen *screen, Rect area);

/* map_cursor.c. These need `sheet`, and the first two are false if they have no use for it. */
bool map_screen_move(MapScreen *screen, Action action);
bool map_screen_point(MapScreen *screen, int x, int y);
void map_screen_settle_cursor(MapScreen *screen);
