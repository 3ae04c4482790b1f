#include "lines/table.h"

#include <math.h>

enum { GAP = 2, WIDEST_PRINTED = 120, NARROWEST_FIRST = 32 };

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

static const char *cell_text(const Table *table, int column, int item, Cell *cell) {
    text_clear(&cell->scratch);
    cell->style = table->columns[column].style;
    return table->columns[column].text(table, item, cell);
}

typedef struct {
    const Table *table;
    const int *items;
    Cell left, right;
} Sorting;

static int by_column(int a, int b, void *context) {
    Sorting *sorting = context;
    const Table *table = sorting->table;
    const Column *column = &table->columns[table->sorted_by];
    int direction = table->reversed ? -1 : 1;
    if (!column->number)
        return direction *
               text_compare_naturally(
                   cell_text(table, table->sorted_by, sorting->items[a], &sorting->left),
                   cell_text(table, table->sorted_by, sorting->items[b], &sorting->right));
    double left = column->number(table, sorting->items[a]);
    double right = column->number(table, sorting->items[b]);
    return isnan(left) || isnan(right) ? !!isnan(left) - !!isnan(right)
                                       : direction * COMPARE(right, left);
}

static void widen(Table *table, int column, int item) {
    int own = text_columns(cell_text(table, column, item, &table->cell));
    table->widths[column] = CLAMP(own, table->widths[column], WIDEST_PRINTED);
}

/* A number can only be longer than those before it if it is larger, so few are written out. */
static void measure(Table *table, const IntVec *items) {
    double largest[MOST_COLUMNS] = {0};
    for (int c = 0; c < table->column_count; c++) {
        table->widths[c] = MAX(text_columns(table->columns[c].title) + (c == table->sorted_by),
                               table->columns[c].width);
        largest[c] = -INFINITY;
    }
    for (int i = 0; i < items->count; i++)
        for (int c = 0; c < table->column_count; c++) {
            const Column *column = &table->columns[c];
            double number =
                column->number && !column->width ? column->number(table, items->items[i]) : NAN;
            if (!column->width && !(number <= largest[c]))
                widen(table, c, items->items[i]);
            largest[c] = number > largest[c] ? number : largest[c];
        }
}

void table_set_items(Table *table, const IntVec *items, int column, bool reversed) {
    table->sorted_by = column;
    table->reversed = reversed;
    int *order = mem_array(int, items->count);
    for (int i = 0; i < items->count; i++)
        order[i] = column == NONE && reversed ? items->count - 1 - i : i;
    Sorting sorting = {.table = table, .items = items->items};
    if (column != NONE)
        sort_indices(order, items->count, by_column, &sorting);
    table->outline.nodes.count = 0;
    for (int i = 0; i < items->count; i++)
        outline_add(&table->outline, 0, items->items[order[i]], 0);
    text_free(&sorting.left.scratch);
    text_free(&sorting.right.scratch);
    free(order);
    measure(table, items);
    outline_refresh(&table->outline);
}

/* The widths for this screen, with 0 for the columns that have to go. */
static void fit_columns(const Table *table, int *widths) {
    memcpy(widths, table->widths, sizeof table->widths);
    for (int room = table->outline.width; room;) {
        int others = 0, worst = 0;
        for (int c = 1; c < table->column_count; c++) {
            others += widths[c] ? widths[c] + GAP : 0;
            if (widths[c] && c != table->sorted_by &&
                table->columns[c].dispensable > table->columns[worst].dispensable)
                worst = c;
        }
        if (!worst || room - others >= MIN(widths[0], NARROWEST_FIRST)) {
            widths[0] = CLAMP(room - others, 4, widths[0]);
            return;
        }
        widths[worst] = 0;
    }
}

int table_column_at(const Table *table, int x) {
    int widths[MOST_COLUMNS];
    fit_columns(table, widths);
    for (int c = 0; c < table->column_count && x >= 0; c++)
        if (widths[c] && (x -= widths[c] + GAP) < 0)
            return c;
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
        const char *text = item == NONE ? table->columns[c].title : cell_text(table, c, item, cell);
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
