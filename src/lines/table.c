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

uint64_t table_likeness(const Table *table, int item) {
    return table->likeness ? table->likeness(table, item) : 0;
}

int likeness_place(uint64_t likeness) {
    return (int)(hash_int(0, likeness) % KEPT_ENDINGS);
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

int table_drop_columns(const Table *table, int width, int first_width, int *widths) {
    memcpy(widths, table->widths, sizeof table->widths);
    int room = width;
    for (int c = 1; c < table->column_count; c++)
        if (widths[c])
            room -= widths[c] + GAP;
    while (room < first_width) {
        int going = most_dispensable(table, widths);
        if (going == NONE)
            break;
        room += widths[going] + GAP;
        widths[going] = 0;
    }
    return room;
}

/* The widths for this screen, with 0 for the columns that have to go. */
static void fit_columns(const Table *table, int *widths) {
    if (!table->outline.width) {
        memcpy(widths, table->widths, sizeof table->widths);
        return;
    }
    int least = MIN(table->widths[0], NARROWEST_FIRST);
    int room = table_drop_columns(table, table->outline.width, least, widths);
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

static void add_cell(Table *table, int item, int c, int start, int width, Line *line) {
    const Column *column = &table->columns[c];
    Cell *cell = &table->cell;
    const char *text = item == NONE ? column->title : table_cell_text(table, c, item, cell);
    Style style = item == NONE ? STYLE_DIM : cell->style;
    if (item == NONE && c == table->sorted_by && table->outline.width) {
        bool descending = column->number ? !table->reversed : table->reversed;
        text_clear(&cell->scratch);
        text_addf(&cell->scratch, "%s%s", text, descending ? "↓" : "↑");
        text = cell->scratch.data;
        style = STYLE_ACCENT;
    }
    if (column->number)
        line_add_right(line, style, text, start + width);
    else if (table->outline.width)
        line_add_tail(line, style, text, width);
    else
        line_add(line, style, text);
}

/* The columns from `first` on, which starts at the end of the line. Titles for NONE. */
static void add_cells(Table *table, int item, int first, Line *line) {
    int widths[MOST_COLUMNS];
    fit_columns(table, widths);
    int margin = line->width;
    int start = margin;
    for (int c = first; c < table->column_count; c++) {
        if (!widths[c])
            continue;
        if (start > margin)
            line_space(line, MAX(start - line->width, 1));
        add_cell(table, item, c, start, widths[c], line);
        start += widths[c] + GAP;
    }
}

void table_add_later_cells(Table *table, int item, Line *line) {
    add_cells(table, item, 1, line);
}

/* False, with the line left empty, if the first cell is so long that it pushes the others on. */
static bool add_like_row(Table *table, int item, uint64_t likeness, Line *line) {
    add_cell(table, item, 0, 0, table->widths[0], line);
    if (line->width > table->widths[0]) {
        line_clear(line);
        return false;
    }
    Ending *ending = &table->endings[likeness_place(likeness)];
    if (ending->likeness != likeness) {
        ending->likeness = likeness;
        line_clear(&ending->line);
        add_cells(table, item, 1, &ending->line);
    }
    line_pad(line, table->widths[0] + GAP);
    line_add_line(line, &ending->line);
    return true;
}

void table_line(Outline *outline, int node, Line *line) {
    Table *table = (Table *)outline;
    int item = outline->nodes.items[node].ref;
    bool printed_alone = !outline->width && !line->width;
    uint64_t likeness = printed_alone ? table_likeness(table, item) : 0;
    if (!likeness || !add_like_row(table, item, likeness, line))
        add_cells(table, item, 0, line);
}

void table_head(Outline *outline, Line *line) {
    add_cells((Table *)outline, NONE, 0, line);
}

void table_done(Outline *outline) {
    Table *table = (Table *)outline;
    text_free(&table->cell.scratch);
    for (int i = 0; i < KEPT_ENDINGS; i++)
        line_free(&table->endings[i].line);
}
