/* An outline whose rows have aligned columns, and can be sorted by them. */
#pragma once

#include "lines/outline.h"

enum { MOST_COLUMNS = 16, KEPT_ENDINGS = 64 };

typedef struct Table Table;

/* A cell may build its text in `scratch`, and may change `style`. */
typedef struct {
    Text scratch;
    Style style;
} Cell;

typedef struct {
    const char *title;
    const char *(*text)(const Table *table, int item, Cell *cell);
    /* Makes it a column of numbers: right-aligned, and sorted largest first with NaN last. */
    double (*number)(const Table *table, int item);
    Style style;
    int width;       /* fixed, for cells that change; or 0 to measure them */
    int dispensable; /* on a narrow screen the highest go first; 0 stays */
} Column;

/* A printed row after its first column. */
typedef struct {
    uint64_t likeness;
    Line line;
} Ending;

/* Reports embed this as their first member. Each node's `ref` is an item of theirs.
 * On a narrow screen the first column shrinks. */
struct Table {
    Outline outline;
    Column columns[MOST_COLUMNS];
    int widths[MOST_COLUMNS], column_count;
    int sorted_by; /* or NONE */
    bool reversed;
    Cell cell;

    /* Optional. Items of the same likeness differ in their first column only; 0 is like no other.
     * A large model has few kinds of row, and each is then measured and written out once. */
    uint64_t (*likeness)(const Table *table, int item);
    Ending endings[KEPT_ENDINGS];
};

void table_add_columns(Table *table, const Column *columns, int count);

/* The column with this title. If there is none, the error lists them. */
bool table_find_column(const Table *table, const char *title, int *column, Error *error);

/* Replaces the rows with `items`, sorted by `column` or, for NONE, as they are. */
void table_set_items(Table *table, const IntVec *items, int column, bool reversed);

/* The same in steps, of about `rows` rows each. The table is not to be shown until a step has
 * returned true. */
typedef struct TableFill TableFill;
TableFill *table_fill_new(Table *table, const IntVec *items, int column, bool reversed);
bool table_fill_step(TableFill *fill, int rows);
double table_fill_fraction(const TableFill *fill);
void table_fill_free(TableFill *fill); /* takes NULL */

/* It is valid until `cell` is next used. */
const char *table_cell_text(const Table *table, int column, int item, Cell *cell);

/* The item's likeness, and its place among the KEPT_ENDINGS that are remembered. */
uint64_t table_likeness(const Table *table, int item);
int likeness_place(uint64_t likeness);

/* The column that was last drawn at `x`, or NONE. */
int table_column_at(const Table *table, int x);

/* Fills in `widths`, with 0 for the columns that must go if the first is to have `first_width` of
 * `width`. Returns the room that the first has then, which may still be less. */
int table_drop_columns(const Table *table, int width, int first_width, int *widths);

/* All but the first; their titles for NONE. */
void table_add_later_cells(Table *table, int item, Line *line);

/* For OutlineOps. */
void table_line(Outline *outline, int node, Line *line);
void table_head(Outline *outline, Line *line);
void table_done(Outline *outline);

/* The cell's scratch text, set to `text`. */
const char *cell_set(Cell *cell, const char *text);
