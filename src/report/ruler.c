#include "report/ruler.h"

#include <math.h>

double round_from(double least) {
    double unit = pow(10, floor(log10(least)));
    if (unit >= least)
        return unit;
    if (2 * unit >= least)
        return 2 * unit;
    return 5 * unit >= least ? 5 * unit : 10 * unit;
}

Ruler ruler_new(int left, int columns, int width) {
    return (Ruler){left, columns, width, .ticked = mem_array(bool, columns)};
}

void ruler_add_tick(Ruler *ruler, int column, const char *label) {
    int length = (int)strlen(label);
    int start = MIN(ruler->left + column - length / 2, ruler->width - length);
    if (start <= ruler->labels.width)
        return;
    ruler->ticked[column] = true;
    line_pad(&ruler->labels, start);
    line_add(&ruler->labels, STYLE_DIM, label);
}

void ruler_finish(Ruler *ruler, int cursor, Page *page) {
    Line *axis = page_add(page);
    line_add_right(axis, STYLE_DIM, "└", ruler->left);
    for (int column = 0; column < ruler->columns; column++)
        if (column == cursor)
            line_add(axis, STYLE_WARNING, "↑");
        else
            line_add(axis, STYLE_DIM, ruler->ticked[column] ? "┬" : "─");
    *page_add(page) = ruler->labels;
    free(ruler->ticked);
}
