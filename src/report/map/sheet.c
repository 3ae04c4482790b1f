/* Finds the most legible arrangement that fits. */
#include "report/map/figures.h"
#include "report/map/tracks.h"

enum { MOST_PANES = 4, WIDEST_LABEL = 14, WIDEST_SHADE = 3 };
enum { LIST_COLUMNS = 14, LIST_COLUMNS_WITH_EXPERTS = 21, TAG_COLUMNS = 4 };
enum { NAME_COLUMNS = 20 }; /* at the least, for a title or the name after a row of its own */

static const ModelMap *map_of(const Sheet *sheet) {
    return sheet->scores->readings->map;
}

static bool is_shown(const Sheet *sheet, const MapSection *section) {
    return !sheet->options.by_experts || section->expert_count;
}

static int measure_labels(const Sheet *sheet) {
    const ModelMap *map = map_of(sheet);
    int widest = 0;
    for (int i = 0; i < map->rows.count; i++)
        if (map->sections.items[map->rows.items[i].section].title)
            widest = MAX(widest, (int)strlen(map->rows.items[i].label));
    return widest;
}

static int64_t count_bands(const Sheet *sheet) {
    const ModelMap *map = map_of(sheet);
    int64_t count = 0;
    for (int i = 0; i < map->sections.count; i++) {
        const MapSection *section = &map->sections.items[i];
        if (!is_shown(sheet, section))
            continue;
        count += ceil_div(section->row_count, sheet->row_fold);
        if (section->title)
            count += map->stack_count > 1 ? 2 : 1;
    }
    return count;
}

/* A stack that goes on in the next pane has its header again. */
static int64_t pane_height(const Sheet *sheet) {
    return ceil_div(count_bands(sheet) + sheet->panes - 1, sheet->panes);
}

static int measure_pane(const Sheet *sheet) {
    const ModelMap *map = map_of(sheet);
    int widest = 0;
    Tiles tracks = {0};
    for (int i = 0; i < map->sections.count; i++) {
        const MapSection *section = &map->sections.items[i];
        if (!is_shown(sheet, section))
            continue;
        int end = tracks_lay(sheet, section, &tracks);
        if (!section->title)
            end += NAME_COLUMNS;
        widest = MAX(widest, map->stack_count > 1 ? MAX(end, NAME_COLUMNS) : end);
    }
    vec_free(&tracks);
    return widest;
}

static bool fits_width(Sheet *sheet, int width) {
    sheet->pane_width = measure_pane(sheet);
    return sheet->pane_width <= width / sheet->panes;
}

static bool fit_figures(Sheet *sheet, int width) {
    MapDigits digits = map_digits(sheet->scores);
    const SheetSpacing spacings[] = {
        {digits.most, 32, false}, {digits.most, 12, false}, {digits.usual, 8, false},
        {digits.usual, 4, false}, {digits.most, 12, true},  {digits.usual, 8, true},
        {digits.usual, 4, true},  {digits.fewest, 4, true}, {digits.fewest, 0, true},
    };
    for (int i = 0; i < COUNT_OF(spacings); i++) {
        sheet->spacing = spacings[i];
        if (fits_width(sheet, width))
            return true;
    }
    return false;
}

static bool fit_shades(Sheet *sheet, int width) {
    sheet->spacing = (SheetSpacing){0};
    for (sheet->shade_width = WIDEST_SHADE; sheet->shade_width > 1; sheet->shade_width--)
        if (fits_width(sheet, width))
            return true;
    if (sheet->panes > 1)
        return false;
    while (!fits_width(sheet, width) && sheet->column_fold < LIMIT_MAP_EXPERTS)
        sheet->column_fold += 1 + sheet->column_fold / 8;
    return true;
}

static void fold_rows(Sheet *sheet, int fold, int widest_label) {
    sheet->row_fold = fold;
    sheet->label_width = 1 + MIN(fold > 1 ? 2 * widest_label + 1 : widest_label, WIDEST_LABEL);
}

/* As few layers to a line as can be, in as few panes. If none will do, it is left to scroll. */
static bool fit(Sheet *sheet, int width, bool (*fit_columns)(Sheet *, int)) {
    int widest_label = measure_labels(sheet);
    for (int fold = 1; fold <= map_of(sheet)->rows.count; fold += 1 + fold / 8) {
        fold_rows(sheet, fold, widest_label);
        for (sheet->panes = 1; sheet->panes <= MOST_PANES; sheet->panes++) {
            if (pane_height(sheet) > sheet->options.height)
                continue;
            if (fit_columns(sheet, width))
                return true;
            if (sheet->panes == 1)
                return false;
            sheet->shade_width = 1;
            break;
        }
    }
    fold_rows(sheet, 1, widest_label);
    sheet->panes = 1;
    return fit_columns(sheet, width);
}

static int list_columns(const Sheet *sheet) {
    const ModelMap *map = map_of(sheet);
    if (!sheet->options.lists_worst || sheet->scores->metric == METRIC_BITS)
        return 0;
    int columns = map->has_experts ? LIST_COLUMNS_WITH_EXPERTS : LIST_COLUMNS;
    columns += map->stack_count > 1 ? TAG_COLUMNS : 0;
    return sheet->options.width >= 3 * columns ? columns : 0;
}

static void arrange(Sheet *sheet) {
    int width = sheet->options.width;
    if (sheet->options.is_zoomed) {
        fold_rows(sheet, 1, measure_labels(sheet));
        fit_figures(sheet, INT32_MAX);
        return;
    }
    int beside_list = width - list_columns(sheet);
    if (!fit(sheet, beside_list, fit_figures) && !fit(sheet, width, fit_figures))
        fit(sheet, beside_list, fit_shades);
}

static void add_bands(Sheet *sheet, int index) {
    const ModelMap *map = map_of(sheet);
    const MapSection *section = &map->sections.items[index];
    if (section->title && map->stack_count > 1)
        vec_push(&sheet->bands, {BAND_TITLE, index, section->first_row, 0});
    for (int row = 0; row < section->row_count; row += sheet->row_fold) {
        int first = section->first_row + row;
        if (section->title && !row)
            vec_push(&sheet->bands, {BAND_HEADER, index, first, 0});
        if (section->title && sheet->bands.count % sheet->pane_height == 0)
            vec_push(&sheet->bands, {BAND_HEADER, index, first, 0});
        vec_push(&sheet->bands,
                 {BAND_ROWS, index, first, MIN(sheet->row_fold, section->row_count - row)});
    }
}

Sheet *sheet_new(const MapScores *scores, SheetOptions options) {
    const ModelMap *map = scores->readings->map;
    Sheet *sheet = mem_new(Sheet);
    *sheet = (Sheet){
        .scores = scores, .options = options, .shade_width = 1, .column_fold = 1, .panes = 1};
    arrange(sheet);
    sheet->pane_height = (int)MAX(pane_height(sheet), 1);
    for (int i = 0; i < map->sections.count; i++)
        if (is_shown(sheet, &map->sections.items[i]))
            add_bands(sheet, i);
    return sheet;
}

void sheet_free(Sheet *sheet) {
    if (sheet)
        vec_free(&sheet->bands);
    free(sheet);
}

int sheet_find_band(const Sheet *sheet, int cell) {
    const MapCell *own = &map_of(sheet)->cells.items[cell];
    if (sheet->options.by_experts && own->expert == NONE)
        return NONE;
    for (int i = 0; i < sheet->bands.count; i++) {
        const SheetBand *band = &sheet->bands.items[i];
        if (own->row >= band->first_row && own->row < band->first_row + band->row_count)
            return i;
    }
    return NONE;
}

void sheet_describe_sharing(Line *line, const Sheet *sheet) {
    bool has_experts = map_of(sheet)->has_experts;
    if (sheet->row_fold > 1 || sheet->column_fold > 1)
        line_add_fact(line, STYLE_DIM, "the worst of each block");
    else if (has_experts && sheet->options.by_experts)
        line_add_fact(line, STYLE_DIM, "the worst tensor of each expert");
    else if (has_experts)
        line_add_fact(line, STYLE_DIM, "the worst of a layer's experts");
}
