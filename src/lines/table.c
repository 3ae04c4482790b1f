#include "lines/table.h"

enum { GAP = 2, NARROWEST_FIRST = 32 };

void table_add_columns(Table *table, const Column *columns, int count) {
    for (int i = 0; i < count && table->column_count < MOST_COLUMNS; i++)
        table->columns[table->column_count++] = columns[i];
}

bool table_find_column(const Table *table, const char *title, int *column, Error *error) {
    Text titles = {0};
    *column = NONE;
    for (int i = 0; i < table->column_count; i++) {
        const char *own = table->columns[i].title;
        int length = (int)strcspn(own, " ");
        if (strncmp(title, own, length) == 0 && !title[length])
            *column = i;
        text_addf(&titles, "%s%.*s", i ? ", " : "", length, own);
    }
    if (*column == NONE)
        error_set(error, "no column '%s'; there are %s", title, text_string(&titles));
    text_free(&titles);
    return *column != NONE;
}

const char *cell_set(Cell *cell, const char *text) {
    text_add(&cell->scratch, text);
    return text_string(&cell->scratch);
}

const char *table_cell_text(const Table *table, int column, int item, Cell *cell) {
    text_clear(&cell->scratch);
    cell->style = table->columns[column].style;
    return table->columns[column].text(table, item, cell);
}

/* Of the columns that are left, the one to go next; or NONE. */
static int most_dispensable(const Table *table, const int *widths) {
    int worst = 0;
    for (int c = 1; c < table->column_count; c++) {
        bool can_go = widths[c] && c != table->sorted_by;
        if (can_go && table->columns[c].dispensable > table->columns[worst].dispensable)
            worst = c;
    }
    return worst ? worst : NONE;
}

/* The widths for this screen, with 0 for the columns that have to go. */
static void fit_columns(const Table *table, int *widths) {
    memcpy(widths, table->widths, sizeof table->widths);
    if (!table->outline.width)
        return;
    int room = table->outline.width; /* for the first column */
    for (int c = 1; c < table->column_count; c++)
        if (widths[c])
            room -= widths[c] + GAP;
    while (room < MIN(widths[0], NARROWEST_FIRST)) {
        int going = most_dispensable(table, widths);
        if (going == NONE)
            break;
        room += widths[going] + GAP;
        widths[going] = 0;
    }
    widths[0] = CLAMP(room, 4, widths[0]);
}

int table_column_at(const Table *table, int x) {
    int widths[MOST_COLUMNS];
    fit_columns(table, widths);
    int end = 0;
    for (int c = 0; c < table->column_count && x >= 0; c++) {
        if (widths[c])
            end += widths[c] + GAP;
        if (x < end)
            return c;
    }
    return NONE;
}

/* Titles for NONE. */
static void add_row(Table *table, int item, Line *line) {
    int widths[MOST_COLUMNS];
    fit_columns(table, widths);
    for (int c = 0, start = line->width; c < table->column_count; c++) {
        if (!widths[c])
            continue;
        Cell *cell = &table->cell;
        const char *text =
            item == NONE ? table->columns[c].title : table_cell_text(table, c, item, cell);
        Style style = item == NONE ? STYLE_DIM : cell->style;
        if (item == NONE && c == table->sorted_by && table->outline.width) {
            text_clear(&cell->scratch);
            text_addf(&cell->scratch, "%s%s", text,
                      table->reversed == !table->columns[c].number ? "↓" : "↑");
            text = cell->scratch.data;
            style = STYLE_ACCENT;
        }
        line_space(line, c ? MAX(start - line->width, 1) : 0);
        if (table->columns[c].number)
            line_add_right(line, style, text, start + widths[c]);
        else if (table->outline.width)
            line_add_tail(line, style, text, widths[c]);
        else
            line_add(line, style, text);
        start += widths[c] + GAP;
    }
}

void table_line(Outline *outline, int node, Line *line) {
    add_row((Table *)outline, outline->nodes.items[node].ref, line);
}

void table_head(Outline *outline, Line *line) {
    add_row((Table *)outline, NONE, line);
}

void table_done(Outline *outline) {
    text_free(&((Table *)outline)->cell.scratch);
}
