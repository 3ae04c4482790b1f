/* Gives a table its rows: sorts them, and measures the columns. */
#include "lines/sorter.h"
#include "lines/table.h"

#include <math.h>

enum { WIDEST_PRINTED = 120 };

struct TableFill {
    Table *table;
    Sorter sorter;
    Cell left, right;                /* that are being compared */
    double largest[MOST_COLUMNS];    /* of the numbers so far */
    uint64_t measured[KEPT_ENDINGS]; /* likenesses */
};

static int by_column(int a, int b, void *context) {
    TableFill *fill = context;
    const Table *table = fill->table;
    const Column *column = &table->columns[table->sorted_by];
    int direction = table->reversed ? -1 : 1;
    if (!column->number) {
        const char *left = table_cell_text(table, table->sorted_by, a, &fill->left);
        const char *right = table_cell_text(table, table->sorted_by, b, &fill->right);
        return direction * text_compare_naturally(left, right);
    }
    double left = column->number(table, a);
    double right = column->number(table, b);
    if (isnan(left))
        return isnan(right) ? 0 : 1;
    if (isnan(right))
        return -1;
    return direction * COMPARE(right, left);
}

TableFill *table_fill_new(Table *table, const IntVec *items, int column, bool reversed) {
    TableFill *fill = mem_new(TableFill);
    fill->table = table;
    fill->sorter = sorter_new(items, by_column, fill);
    table->sorted_by = column;
    table->reversed = reversed;
    table->outline.nodes.count = 0;
    vec_reserve(&table->outline.nodes, items->count);
    for (int c = 0; c < table->column_count; c++) {
        int title = text_columns(table->columns[c].title);
        if (c == column)
            title++; /* for the arrow */
        table->widths[c] = MAX(title, table->columns[c].width);
        fill->largest[c] = -INFINITY;
    }
    for (int i = 0; i < KEPT_ENDINGS; i++)
        table->endings[i].likeness = 0; /* they have the old widths */
    return fill;
}

/* A number can only be longer than those before it if it is larger, so few are written out. */
static void measure_row(TableFill *fill, int item) {
    Table *table = fill->table;
    uint64_t likeness = table_likeness(table, item);
    uint64_t *measured = &fill->measured[likeness_place(likeness)];
    bool seen = likeness && *measured == likeness;
    *measured = likeness;
    int columns = seen ? 1 : table->column_count;
    for (int c = 0; c < columns; c++) {
        const Column *column = &table->columns[c];
        if (column->width)
            continue;
        double number = column->number ? column->number(table, item) : NAN;
        if (number <= fill->largest[c])
            continue;
        if (!isnan(number))
            fill->largest[c] = number;
        int width = text_columns(table_cell_text(table, c, item, &table->cell));
        table->widths[c] = CLAMP(width, table->widths[c], WIDEST_PRINTED);
    }
}

bool table_fill_step(TableFill *fill, int rows) {
    Table *table = fill->table;
    Outline *outline = &table->outline;
    bool sorted = table->sorted_by != NONE;
    if (sorted && !sorter_step(&fill->sorter, rows))
        return false;
    int count = fill->sorter.count;
    bool backwards = table->reversed && !sorted;
    for (int i = 0; i < rows && outline->nodes.count < count; i++) {
        int row = outline->nodes.count;
        int item = fill->sorter.items[backwards ? count - 1 - row : row];
        outline_add(outline, 0, item, 0);
        measure_row(fill, item);
    }
    if (outline->nodes.count < count)
        return false;
    outline_refresh(outline);
    return true;
}

double table_fill_fraction(const TableFill *fill) {
    const double sorting_share = 0.8;
    double added = (double)fill->table->outline.nodes.count / MAX(fill->sorter.count, 1);
    if (fill->table->sorted_by == NONE)
        return added;
    return sorting_share * sorter_fraction(&fill->sorter) + (1 - sorting_share) * added;
}

void table_fill_free(TableFill *fill) {
    if (!fill)
        return;
    sorter_free(&fill->sorter);
    text_free(&fill->left.scratch);
    text_free(&fill->right.scratch);
    free(fill);
}

void table_set_items(Table *table, const IntVec *items, int column, bool reversed) {
    TableFill *fill = table_fill_new(table, items, column, reversed);
    while (!table_fill_step(fill, INT32_MAX))
        continue;
    table_fill_free(fill);
}
