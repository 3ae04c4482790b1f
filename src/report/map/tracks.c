#include "report/map/tracks.h"

#include "base/number.h"

static const MapColumn *column_of(const Sheet *sheet, const MapSection *section, int track) {
    const ModelMap *map = sheet->scores->readings->map;
    return &map->columns.items[section->first_column + track * sheet->column_fold];
}

static Tile measure_track(const Sheet *sheet, const MapSection *section, int track) {
    const SheetSpacing *spacing = &sheet->spacing;
    Tile shaded = {.width = sheet->shade_width, .cell = NONE};
    Tile figured = {.width = 1 + spacing->digits, .cell = NONE, .has_figure = true};
    if (!spacing->digits)
        return shaded;
    if (sheet->options.by_experts)
        return figured;
    const MapColumn *column = column_of(sheet, section, track);
    bool is_first = track == 0;
    if (column->is_vector && spacing->shades_vectors && !is_first)
        return shaded;
    if (section->title)
        figured.width = MAX(figured.width, 1 + MIN(text_columns(column->label), spacing->label));
    return figured;
}

int tracks_lay(const Sheet *sheet, const MapSection *section, Tiles *tracks) {
    int across = sheet->options.by_experts ? section->expert_count : section->column_count;
    int x = sheet->label_width + (sheet->spacing.digits ? 0 : 1);
    tracks->count = 0;
    for (int i = 0; i < ceil_div(across, sheet->column_fold); i++) {
        Tile track = measure_track(sheet, section, i);
        track.x = x;
        x += track.width;
        vec_push(tracks, track);
    }
    return x;
}

void sheet_tiles(const Sheet *sheet, int index, int cursor, Tiles *tiles) {
    const ModelMap *map = sheet->scores->readings->map;
    const MapScore *scores = sheet->scores->cells;
    const SheetBand *band = &sheet->bands.items[index];
    const MapSection *section = &map->sections.items[band->section];
    tiles->count = 0;
    if (band->kind != BAND_ROWS)
        return;
    tracks_lay(sheet, section, tiles);
    const MapRow *last = &map->rows.items[band->first_row + band->row_count - 1];
    int end = last->first_cell + last->cell_count;
    for (int i = map->rows.items[band->first_row].first_cell; i < end; i++) {
        const MapCell *cell = &map->cells.items[i];
        int across =
            sheet->options.by_experts ? cell->expert : cell->column - section->first_column;
        if (across == NONE)
            continue;
        Tile *tile = &tiles->items[across / sheet->column_fold];
        if (tile->cell == NONE || map_score_is_worse(&scores[i], &scores[tile->cell]))
            tile->cell = i;
        tile->has_cursor |= i == cursor;
    }
    int kept = 0;
    for (int i = 0; i < tiles->count; i++)
        if (tiles->items[i].cell != NONE)
            tiles->items[kept++] = tiles->items[i];
    tiles->count = kept;
}

/* A short label that does not fit loses its end, without a mark, and a path its start. */
static void add_over_figure(Line *line, const Tile *track, const char *label) {
    Line whole = {0};
    line_add(&whole, STYLE_DIM, label);
    bool is_word = (size_t)whole.width == whole.text.length && !strchr(label, '.');
    line_pad(line, track->x + MAX(track->width - whole.width, 1));
    if (is_word)
        line_append(line, STYLE_DIM, text_string(&whole.text), MIN(whole.width, track->width - 1));
    else
        line_add_tail(line, STYLE_DIM, label, track->width - 1);
    line_free(&whole);
}

/* They are the last columns, and have one label for all. */
static void add_over_vectors(Line *line, int end) {
    if (end - line->width >= (int)strlen(" vectors"))
        line_add(line, STYLE_DIM, " vectors");
    while (line->width < end)
        line_add(line, STYLE_DIM, "·");
}

/* Above shades, a label starts at its track, and only those that have room are given. */
static void add_header(const Sheet *sheet, const MapSection *section, Line *line) {
    Tiles tracks = {0};
    int end = tracks_lay(sheet, section, &tracks);
    for (int i = 0; i < tracks.count; i++) {
        const Tile *track = &tracks.items[i];
        Digits number = number_grouped((int64_t)i * sheet->column_fold);
        const char *label =
            sheet->options.by_experts ? number.text : column_of(sheet, section, i)->label;
        bool is_skipped = sheet->options.by_experts && i % 4;
        if (track->has_figure) {
            add_over_figure(line, track, label);
        } else if (sheet->spacing.digits) {
            add_over_vectors(line, end);
        } else if (!is_skipped && line->width < track->x && track->x + text_columns(label) <= end) {
            line_pad(line, track->x);
            line_add(line, STYLE_DIM, label);
        }
    }
    vec_free(&tracks);
}

static void add_row_label(const Sheet *sheet, const SheetBand *band, Line *line) {
    const MapRow *rows = &sheet->scores->readings->map->rows.items[band->first_row];
    Text label = {0};
    text_add(&label, rows->label);
    if (band->row_count > 1)
        text_addf(&label, "-%s", rows[band->row_count - 1].label);
    line_pad(line, MAX(sheet->label_width - text_columns(text_string(&label)), 1));
    line_add_tail(line, STYLE_DIM, text_string(&label), sheet->label_width - 1);
    text_free(&label);
}

static int room_for_names(const Sheet *sheet) {
    return sheet->options.lists_worst ? sheet->pane_width : sheet->options.width;
}

static void add_own_name(const Sheet *sheet, const MapSection *section, Line *line) {
    const ModelMap *map = sheet->scores->readings->map;
    Tiles tracks = {0};
    line_pad(line, tracks_lay(sheet, section, &tracks) + 1);
    int width = room_for_names(sheet);
    line_add_tail(line, STYLE_PLAIN, map->rows.items[section->first_row].label,
                  MAX(width - line->width, 1));
    Line columns = {0};
    for (int i = 0; section->column_count > 1 && i < section->column_count; i++)
        line_addf(&columns, STYLE_DIM, "%s %s", i ? "," : ":",
                  map->columns.items[section->first_column + i].label);
    if (line->width + columns.width <= width)
        line_add_line(line, &columns);
    line_free(&columns);
    vec_free(&tracks);
}

void sheet_add_labels(const Sheet *sheet, const SheetBand *band, Line *line) {
    const MapSection *section = &sheet->scores->readings->map->sections.items[band->section];
    if (band->kind == BAND_TITLE) {
        line_space(line, 1);
        line_add_tail(line, STYLE_BOLD, section->title, MAX(room_for_names(sheet) - 1, 1));
    } else if (band->kind == BAND_HEADER) {
        add_header(sheet, section, line);
    } else if (section->title) {
        add_row_label(sheet, band, line);
    } else {
        add_own_name(sheet, section, line);
    }
}
