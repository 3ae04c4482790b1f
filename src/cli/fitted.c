#include "cli/fitted.h"

#include "cli/output.h"

#define WAY_TO_ALL "; a pipe or --json gives everything"

enum { STACKED_INDENT = 2, GAP = 2, SHORT_PATH = 28, ENOUGH_FIGURES = 4, MEASURED_ROWS = 1000 };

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

static int item_at(const Table *table, int row) {
    return table->outline.nodes.items[table->outline.rows.items[row]].ref;
}

/* Each path has a line of its own, and its figures the next. */
static void print_stacked(Table *table) {
    const Outline *outline = &table->outline;
    Line line = {0};
    line_space(&line, STACKED_INDENT);
    table_add_later_cells(table, NONE, &line);
    bool ok = output_line(&line);
    for (int row = 0; ok && row < outline->rows.count; row++) {
        int item = item_at(table, row);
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

/* Gives the table these widths, and prints it with `print`. */
static void print_within(Table *table, const int *widths, void (*print)(Table *)) {
    Text dropped = {0};
    for (int c = 1; c < table->column_count; c++) {
        if (table->widths[c] && !widths[c])
            text_addf(&dropped, "%s%s", dropped.length ? ", " : "no room for ",
                      table->columns[c].title);
        table->widths[c] = widths[c];
    }
    print(table);
    output_foot(&table->outline);
    if (dropped.length) {
        text_add(&dropped, WAY_TO_ALL);
        output_text(STYLE_DIM, dropped.data);
    }
    text_free(&dropped);
}

static void print_plain(Table *table) {
    output_rows(&table->outline);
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
    print_within(table, widths, is_stacked ? print_stacked : print_plain);
}

/* The start of a path that goes above its row, with the dot: up to its layer's number, or else all
 * but the last two labels of a long one. */
static size_t heading_length(const char *path) {
    size_t numbered = 0;
    size_t longest = 0;
    for (const char *label = path, *dot; (dot = strchr(label, '.')); label = dot + 1) {
        if (!strchr(dot + 1, '.'))
            break;
        longest = dot + 1 - path;
        if (text_is_digit(*label))
            numbered = longest;
    }
    return numbered || text_columns(path) <= SHORT_PATH ? numbered : longest;
}

/* Moves `heading` on to that of the path. True if it is a new one, which is to be printed. */
static bool follow_heading(Text *heading, const char *path) {
    size_t length = heading_length(path);
    if (length == heading->length && text_starts(path, text_string(heading)))
        return false;
    text_clear(heading);
    text_append(heading, path, length);
    return length > 0;
}

/* Of the first column under headings. NONE if those would hardly save a line. */
static int width_under_headings(Table *table) {
    Text heading = {0};
    int headings = 0;
    int width = 0;
    for (int row = 0; row < table->outline.rows.count; row++) {
        const char *path = table_cell_text(table, 0, item_at(table, row), &table->cell);
        if (follow_heading(&heading, path))
            headings++;
        int indent = heading.length ? STACKED_INDENT : 0;
        width = MAX(width, indent + text_columns(path + heading.length));
    }
    text_free(&heading);
    return 2 * headings <= table->outline.rows.count ? width : NONE;
}

static void print_under_headings(Table *table) {
    int start = width_under_headings(table) + GAP;
    Text heading = {0};
    Line line = {0};
    line_pad(&line, start);
    table_add_later_cells(table, NONE, &line);
    bool ok = output_line(&line);
    for (int row = 0; ok && row < table->outline.rows.count; row++) {
        const char *path = table_cell_text(table, 0, item_at(table, row), &table->cell);
        if (follow_heading(&heading, path))
            output_text(STYLE_BOLD, heading.data);
        line_space(&line, heading.length ? STACKED_INDENT : 0);
        line_add(&line, STYLE_PLAIN, path + heading.length);
        line_pad(&line, start);
        table_add_later_cells(table, item_at(table, row), &line);
        ok = output_line(&line);
    }
    line_free(&line);
    text_free(&heading);
}

/* Columns of fixed width get that of their widest cell. */
static void tighten(Table *table) {
    for (int c = 1; c < table->column_count; c++) {
        if (!table->columns[c].width)
            continue;
        int width = text_columns(table->columns[c].title);
        for (int row = 0; row < table->outline.rows.count; row++) {
            const char *text = table_cell_text(table, c, item_at(table, row), &table->cell);
            width = MAX(width, text_columns(text));
        }
        table->widths[c] = width;
    }
}

static bool has_room(const Table *table, int first_width, int figures, int *widths) {
    int room = table_drop_columns(table, output_columns(0), first_width, widths);
    return first_width != NONE && room >= first_width && count_shown(table, widths) > figures;
}

void fitted_figures(Table *table) {
    int widths[MOST_COLUMNS];
    if (!output_columns(0) || has_room(table, table->widths[0], table->column_count - 1, widths)) {
        output_outline(&table->outline);
        return;
    }
    tighten(table);
    bool fits_whole = has_room(table, table->widths[0], ENOUGH_FIGURES, widths);
    if (!fits_whole && has_room(table, width_under_headings(table), ENOUGH_FIGURES, widths))
        print_within(table, widths, print_under_headings);
    else if (has_room(table, table->widths[0], ENOUGH_FIGURES - 1, widths))
        print_within(table, widths, print_plain);
    else
        fitted_table(table);
}
