#include "cli/fitted.h"

#include "cli/output.h"

#define WAY_TO_ALL "; a pipe or --json gives everything"

enum { STACKED_INDENT = 2, MEASURED_ROWS = 1000 };

static bool is_wider(Outline *outline, int columns) {
    Line line = {0};
    for (int row = 0; row < MIN(outline->rows.count, MEASURED_ROWS) && line.width <= columns;
         row++) {
        line_clear(&line);
        outline->ops->line(outline, outline->rows.items[row], &line);
        line_trim(&line);
    }
    bool is_wide = line.width > columns;
    line_free(&line);
    return is_wide;
}

void fitted_outline(Outline *outline) {
    int columns = output_columns(0);
    if (!columns || !is_wider(outline, columns)) {
        output_outline(outline);
        return;
    }
    outline->width = columns;
    output_rows(outline);
    outline->width = 0;
    output_foot(outline);
    output_text(STYLE_DIM, "shortened to fit" WAY_TO_ALL);
}

/* Each path has a line of its own, and its figures the next. */
static void print_stacked(Table *table) {
    const Outline *outline = &table->outline;
    Line line = {0};
    line_space(&line, STACKED_INDENT);
    table_add_later_cells(table, NONE, &line);
    bool ok = output_line(&line);
    for (int row = 0; ok && row < outline->rows.count; row++) {
        int item = outline->nodes.items[outline->rows.items[row]].ref;
        line_add(&line, STYLE_BOLD, table_cell_text(table, 0, item, &table->cell));
        output_line(&line);
        line_space(&line, STACKED_INDENT);
        table_add_later_cells(table, item, &line);
        ok = output_line(&line);
    }
    line_free(&line);
}

static int count_shown(const Table *table, const int *widths) {
    int shown = 0;
    for (int c = 0; c < table->column_count; c++)
        if (widths[c])
            shown++;
    return shown;
}

void fitted_table(Table *table) {
    int columns = output_columns(0);
    if (!columns) {
        output_outline(&table->outline);
        return;
    }
    int widths[MOST_COLUMNS];
    int room = table_drop_columns(table, columns, table->widths[0], widths);
    bool is_stacked =
        room < table->widths[0] || 2 * count_shown(table, widths) < table->column_count;
    if (is_stacked)
        table_drop_columns(table, columns, 0, widths);
    Text dropped = {0};
    for (int c = 1; c < table->column_count; c++) {
        if (table->widths[c] && !widths[c])
            text_addf(&dropped, "%s%s", dropped.length ? ", " : "no room for ",
                      table->columns[c].title);
        table->widths[c] = widths[c];
    }
    if (is_stacked)
        print_stacked(table);
    else
        output_rows(&table->outline);
    output_foot(&table->outline);
    if (dropped.length) {
        text_add(&dropped, WAY_TO_ALL);
        output_text(STYLE_DIM, dropped.data);
    }
    text_free(&dropped);
}
