/* The catalogue as an outline. Columns have fixed widths, so nothing moves as figures arrive. */
#include "base/number.h"
#include "lines/search.h"
#include "report/catalogue/catalogue.h"

enum {
    INDENT = 2,
    GAP = 2,
    MARK = 2, /* for the "!" of a caveat */
    NARROWEST_NAME = 24,
    LONG_NAME = 56,
    FOLDED_ITEMS = 8, /* of a long shelf, so that the others are in view too */
};

static const char *const shelf_titles[SHELF_COUNT] = {
    "This folder", "Hugging Face cache", "Ollama", "Running processes", "Sample",
};

static const struct {
    const char *title;
    int width;
    bool is_number;
    int needs; /* columns of the screen */
} columns[FIGURE_COUNT] = {
    [FIGURE_CLASS] = {"class", 26, false, 100}, [FIGURE_FORMAT] = {"format", 11, false, 76},
    [FIGURE_TYPE] = {"dtype", 7, false, 60},    [FIGURE_PARAMS] = {"params", 8, true, 36},
    [FIGURE_SIZE] = {"size", 9, true, 48},
};

typedef struct {
    Outline outline;
    const Catalogue *catalogue;
    char *typed;
    char *const *marked;
    int longest_name; /* of all items, so that typing moves no column */
} Rows;

/* The class also gives way to long names. */
static bool has_column(const Rows *rows, Figure figure) {
    int longer = CLAMP(rows->longest_name, NARROWEST_NAME, LONG_NAME) - NARROWEST_NAME;
    return rows->outline.width >= columns[figure].needs + (figure == FIGURE_CLASS ? longer : 0);
}

/* Where the names end. */
static int names_end(const Rows *rows) {
    int room = rows->outline.width - MARK;
    for (Figure figure = 0; figure < FIGURE_COUNT; figure++)
        if (has_column(rows, figure))
            room -= GAP + columns[figure].width;
    return MIN(room, INDENT + MAX(rows->longest_name, NARROWEST_NAME));
}

static void add_figures(const Rows *rows, const Line *figures, Line *line) {
    int end = names_end(rows);
    Line cell = {0};
    for (Figure figure = 0; figure < FIGURE_COUNT; figure++) {
        if (!has_column(rows, figure))
            continue;
        line_clear(&cell);
        line_add_line(&cell, &figures[figure]);
        int width = columns[figure].width;
        end += GAP + width;
        if (!columns[figure].is_number) /* a number is never cut */
            line_truncate(&cell, width);
        line_pad(line, end - (columns[figure].is_number ? cell.width : width));
        line_add_line(line, &cell);
    }
    line_pad(line, end);
    line_free(&cell);
}

static void add_titles(Outline *outline, Line *line) {
    Line titles[FIGURE_COUNT] = {0};
    const Rows *rows = (const Rows *)outline;
    bool has_items = outline->nodes.count && outline->nodes.items[0].kind == ROW_HEADING;
    for (Figure figure = 0; figure < FIGURE_COUNT && has_items; figure++)
        line_add(&titles[figure], STYLE_DIM, columns[figure].title);
    add_figures(rows, titles, line);
    for (Figure figure = 0; figure < FIGURE_COUNT; figure++)
        line_free(&titles[figure]);
}

/* Paths differ at their ends, and commands at their starts. */
static void add_name(const Rows *rows, const Listed *item, Line *line) {
    bool is_marked = text_equal(item->source, *rows->marked);
    Style style = is_marked ? STYLE_BOLD : STYLE_PLAIN;
    line_add(line, STYLE_ACCENT, is_marked ? "● " : "  ");
    if (item->shelf == SHELF_PROCESSES)
        line_add(line, style, item->name);
    else
        line_add_tail(line, style, item->name, MAX(names_end(rows) - INDENT, 1));
    line_fit(line, MAX(names_end(rows), INDENT));
}

static void add_item(const Rows *rows, const Listed *item, Line *line) {
    const Glance *glance = item->glance;
    add_name(rows, item, line);
    if (!glance)
        return;
    if (glance->instead.width) {
        line_space(line, GAP);
        line_add_line(line, &glance->instead);
        return;
    }
    add_figures(rows, glance->figures, line);
    if (glance->caveat.width)
        line_add(line, glance->caveat.spans.items[0].style, " !");
}

static void add_line(Outline *outline, int index, Line *line) {
    const Rows *rows = (const Rows *)outline;
    const Node *node = &outline->nodes.items[index];
    if (node->kind == ROW_HEADING) {
        line_add(line, STYLE_BOLD, shelf_titles[node->ref]);
    } else if (node->kind == ROW_TROUBLE) {
        line_addf(line, STYLE_WARNING, "  %s", rows->catalogue->shelves[node->ref].trouble);
    } else if (node->kind == ROW_ITEM) {
        add_item(rows, &rows->catalogue->items.items[node->ref], line);
    } else if (node->kind == ROW_MORE) {
        line_addf(line, STYLE_DIM, "  … %s more", number_grouped(node->aux).text);
    } else if (node->kind == ROW_TYPED) {
        line_add(line, STYLE_ACCENT, "→ ");
        line_add_tail(line, STYLE_PLAIN, rows->typed, MAX(outline->width - INDENT, 1));
    }
    line_truncate(line, outline->width);
}

static void add_source(Outline *outline, int index, Text *text) {
    const Rows *rows = (const Rows *)outline;
    const Node *node = &outline->nodes.items[index];
    if (node->kind == ROW_ITEM)
        text_add(text, rows->catalogue->items.items[node->ref].source);
    else if (node->kind == ROW_TYPED)
        text_add(text, rows->typed);
    else if (node->kind == ROW_MORE)
        text_add(text, shelf_titles[node->ref]);
}

/* By name alone: figures are read only for the rows in view. */
static IntVec find_matches(const Rows *rows, ShelfKind shelf) {
    const Catalogue *catalogue = rows->catalogue;
    IntVec matches = {0};
    bool is_hidden = shelf == SHELF_SAMPLE && !catalogue_is_empty(catalogue);
    if (is_hidden || catalogue_is_path(rows->typed))
        return matches;
    for (int i = 0; i < catalogue->items.count; i++) {
        const Listed *item = &catalogue->items.items[i];
        if (item->shelf == shelf && query_matches(rows->typed, item->name))
            vec_push(&matches, i);
    }
    return matches;
}

static bool is_folded(const Rows *rows, ShelfKind kind) {
    const Catalogue *catalogue = rows->catalogue;
    const Shelf *shelf = &catalogue->shelves[kind];
    int others = catalogue->items.count - shelf->count - catalogue->shelves[SHELF_SAMPLE].count;
    return !*rows->typed && !shelf->is_unfolded && others > 0 && shelf->count > FOLDED_ITEMS + 1;
}

static void add_gap(Outline *outline) {
    if (outline->nodes.count)
        outline_add(outline, ROW_BLANK, 0, 0);
}

static void add_shelf(Rows *rows, ShelfKind shelf) {
    Outline *outline = &rows->outline;
    IntVec matches = find_matches(rows, shelf);
    bool has_trouble = rows->catalogue->shelves[shelf].trouble;
    int shown = is_folded(rows, shelf) ? MIN(matches.count, FOLDED_ITEMS) : matches.count;
    if (matches.count || (has_trouble && !*rows->typed)) {
        add_gap(outline);
        outline_add(outline, ROW_HEADING, shelf, 0);
        if (has_trouble)
            outline_add(outline, ROW_TROUBLE, shelf, 0);
    }
    for (int i = 0; i < shown; i++)
        outline_add(outline, ROW_ITEM, matches.items[i], 0);
    if (shown < matches.count)
        outline_add(outline, ROW_MORE, shelf, matches.count - shown);
    vec_free(&matches);
}

static bool lists_typed(const Rows *rows) {
    for (int i = 0; i < rows->outline.nodes.count; i++) {
        const Node *node = &rows->outline.nodes.items[i];
        if (node->kind == ROW_ITEM &&
            text_equal(rows->catalogue->items.items[node->ref].source, rows->typed))
            return true;
    }
    return false;
}

static void done(Outline *outline) {
    free(((Rows *)outline)->typed);
}

Outline *catalogue_outline(const Catalogue *catalogue, const char *typed, char *const *marked) {
    static const OutlineOps ops = {
        .line = add_line, .name = add_source, .head = add_titles, .done = done};
    Rows *rows = outline_new(sizeof *rows, &ops, NULL);
    rows->catalogue = catalogue;
    rows->typed = mem_string(typed);
    rows->marked = marked;
    for (int i = 0; i < catalogue->items.count; i++)
        rows->longest_name = MAX(rows->longest_name, text_columns(catalogue->items.items[i].name));
    for (ShelfKind shelf = 0; shelf < SHELF_COUNT; shelf++)
        add_shelf(rows, shelf);
    if (*typed && !lists_typed(rows)) {
        add_gap(&rows->outline);
        outline_add(&rows->outline, ROW_TYPED, 0, 0);
    }
    outline_refresh(&rows->outline);
    return &rows->outline;
}
