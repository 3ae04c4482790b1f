#include "tensor/printer.h"

#include "tensor/ahead.h"
#include "tensor/edges.h"

enum { CACHE_ELEMENTS = 1 << 14, NOT_SURVEYED = -2 };

struct Printer {
    const Array *array;
    const Array *shown; /* the array, or its edges */
    int64_t edge;       /* NONE when all is shown */
    Arena arena;
    Survey survey;
    Notation notation;
    int64_t per_line;
    int64_t lines[LIMIT_RANK]; /* of one sub-tensor, by its first axis */
    int64_t cache_first, cache_count;
    double cache[2 * CACHE_ELEMENTS];
};

Printer *printer_new(const Array *array) {
    Printer *printer = mem_new(Printer);
    printer->array = array;
    printer->edge = NOT_SURVEYED;
    return printer;
}

void printer_free(Printer *printer) {
    if (printer)
        arena_free(&printer->arena);
    free(printer);
}

/* Brings the shown value at `position` into the cache. */
static bool load(Printer *printer, int64_t position, Error *error) {
    if (position >= printer->cache_first && position < printer->cache_first + printer->cache_count)
        return true;
    printer->cache_first = position - position % CACHE_ELEMENTS;
    printer->cache_count = 0;
    int64_t count = MIN(CACHE_ELEMENTS, printer->shown->count - printer->cache_first);
    if (!array_fetch_run(printer->shown, printer->cache_first, count, printer->cache, error))
        return false;
    printer->cache_count = count;
    return true;
}

static bool survey_shown(Printer *printer, int64_t edge, Progress *progress, Error *error) {
    arena_free(&printer->arena);
    printer->edge = NOT_SURVEYED;
    printer->shown =
        edge == NONE ? printer->array : edges_view(&printer->arena, printer->array, edge);
    printer->survey = (Survey){0};
    printer->cache_count = 0;
    progress_start(progress, printer->shown->count);
    Ahead *ahead = ahead_of_runs(printer->shown, CACHE_ELEMENTS);
    bool ok = true;
    for (int64_t first = 0; ok && first < printer->shown->count; first += CACHE_ELEMENTS) {
        ahead_reach(ahead, first / CACHE_ELEMENTS);
        ok = load(printer, first, error) && progress_step(progress, printer->cache_count, error);
        if (ok)
            survey_add(&printer->survey, printer->array->dtype->repr, printer->cache,
                       printer->cache_count);
    }
    ahead_free(ahead);
    if (ok)
        printer->edge = edge;
    return ok;
}

static bool is_cut(const Printer *printer, int axis) {
    return printer->shown->shape[axis] < printer->array->shape[axis];
}

/* Empty lines between the sub-tensors along `axis`. */
static int64_t gap_lines(const Printer *printer, int axis) {
    return printer->array->rank - axis - 2;
}

static void count_lines(Printer *printer, int64_t line_width) {
    int last = printer->array->rank - 1;
    const int64_t *shape = printer->shown->shape;
    printer->per_line = MAX((line_width - last) / (notation_width(&printer->notation) + 2), 1);
    printer->lines[last] = ceil_div(shape[last] + is_cut(printer, last), printer->per_line);
    for (int axis = last - 1; axis >= 0; axis--) {
        int64_t gap = gap_lines(printer, axis);
        printer->lines[axis] = shape[axis] * (printer->lines[axis + 1] + gap) - gap +
                               (is_cut(printer, axis) ? 1 + gap : 0);
    }
}

bool printer_prepare(Printer *printer, const PrintOptions *options, Progress *progress,
                     Error *error) {
    const Array *array = printer->array;
    int64_t edge = array->count > options->threshold ? options->edge_items : NONE;
    if (!array_check_readable(array, error) ||
        (edge != printer->edge && !survey_shown(printer, edge, progress, error)))
        return false;
    printer->notation = notation_choose(&printer->survey, array->dtype->repr, options);
    printer->lines[0] = 1;
    if (array->rank && printer->shown->count)
        count_lines(printer, options->line_width);
    return true;
}

int64_t printer_line_count(const Printer *printer) {
    return printer->lines[0];
}

static bool add_value(Printer *printer, int64_t position, Text *text, Error *error) {
    if (!load(printer, position, error))
        return false;
    notation_add(text, &printer->notation, printer->cache, position - printer->cache_first);
    return true;
}

/* One line of the innermost vector that starts at `first`. Its "..." counts as an item. */
static bool add_items(Printer *printer, int64_t first, int64_t line, Text *text, Error *error) {
    int last = printer->array->rank - 1;
    bool cut = is_cut(printer, last);
    int64_t start = line * printer->per_line;
    int64_t end = MIN(start + printer->per_line, printer->shown->shape[last] + cut);
    for (int64_t item = start; item < end; item++) {
        text_add(text, item > start ? ", " : "");
        if (cut && item == printer->edge)
            text_add(text, " ...");
        else if (!add_value(printer, first + item - (cut && item > printer->edge), text, error))
            return false;
    }
    return true;
}

typedef enum { LINE_VALUES, LINE_ELLIPSIS, LINE_EMPTY } LineKind;

/* Finds the sub-tensor along `axis` that holds `*line`, which becomes a line of that. */
static LineKind descend(const Printer *printer, int axis, int64_t *line, int64_t *index) {
    int64_t gap = gap_lines(printer, axis);
    int64_t pitch = printer->lines[axis + 1] + gap;
    if (is_cut(printer, axis) && *line >= printer->edge * pitch) {
        int64_t past = *line - printer->edge * pitch;
        if (past <= gap)
            return past ? LINE_EMPTY : LINE_ELLIPSIS;
        *line -= 1 + gap;
    }
    *index = *line / pitch;
    *line %= pitch;
    return *line < printer->lines[axis + 1] ? LINE_VALUES : LINE_EMPTY;
}

bool printer_line(Printer *printer, int64_t number, Text *text, Error *error) {
    int rank = printer->array->rank;
    if (!rank)
        return add_value(printer, 0, text, error);
    if (!printer->shown->count) {
        text_add(text, printer->array->count ? "[...]" : "[]");
        return true;
    }
    int opened = 0;
    int closed = 0; /* brackets: the sub-tensors that start and end on this line */
    int64_t position = 0;
    for (int axis = 0;; axis++) {
        opened += number == 0;
        closed += number == printer->lines[axis] - 1;
        position *= printer->shown->shape[axis];
        if (axis == rank - 1)
            break;
        int64_t index = 0;
        LineKind kind = descend(printer, axis, &number, &index);
        if (kind == LINE_ELLIPSIS)
            text_addf(text, "%*s...,", axis + 1, "");
        if (kind != LINE_VALUES)
            return true;
        position += index;
    }
    text_repeat(text, ' ', rank - opened);
    text_repeat(text, '[', opened);
    if (!add_items(printer, position, number, text, error))
        return false;
    text_repeat(text, ']', closed);
    text_add(text, closed < rank ? "," : "");
    return true;
}
