/* A map laid out in characters. One that is too long continues in panes side by side. If that is
 * not enough, neighbouring layers share a line and neighbouring experts a character, and the worst
 * of them is shown. */
#pragma once

#include "analysis/map/scores.h"
#include "lines/line.h"

typedef struct {
    bool by_experts; /* they run across, in place of the roles */
    bool is_zoomed;  /* nothing is shared, and the sheet may be larger than its room */
    bool lists_worst;
    int width, height; /* of its room, with that list */
} SheetOptions;

typedef enum { BAND_TITLE, BAND_HEADER, BAND_ROWS } BandKind;

/* One line of a pane. */
typedef struct {
    BandKind kind;
    int section;
    int first_row, row_count;
} SheetBand;

/* How much room a column gets. */
typedef struct {
    int digits; /* of a figure; 0 where cells are only shaded */
    int label;  /* the most that its label may ask for */
    bool shades_vectors;
} SheetSpacing;

typedef struct {
    const MapScores *scores;
    SheetOptions options;
    SheetSpacing spacing;
    int shade_width;           /* of a cell without a figure */
    int row_fold, column_fold; /* how many share a line, and a character */
    int label_width;
    int panes, pane_width, pane_height;
    VEC(SheetBand) bands;
} Sheet;

typedef struct {
    int x, width; /* within the pane */
    int cell;     /* the worst of those that share it, or NONE */
    bool has_figure, has_cursor;
} Tile;

typedef VEC(Tile) Tiles;

/* The scores must outlive it. */
Sheet *sheet_new(const MapScores *scores, SheetOptions options);
void sheet_free(Sheet *sheet); /* takes NULL */

/* Replaces `tiles` by those of a band that have a cell, from the left. `cursor` may be NONE. */
void sheet_tiles(const Sheet *sheet, int band, int cursor, Tiles *tiles);

/* The text of a band, with spaces where its tiles go. */
void sheet_add_labels(const Sheet *sheet, const SheetBand *band, Line *line);

/* NONE for a cell that is not on the sheet. */
int sheet_find_band(const Sheet *sheet, int cell);

/* Adds a fact if cells share a tile. */
void sheet_describe_sharing(Line *line, const Sheet *sheet);
