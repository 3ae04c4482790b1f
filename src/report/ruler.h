/* The axis under a bar chart, and the round values that the ticks of any chart are at. */
#pragma once

#include "lines/page.h"

/* The least of 1, 2 or 5 times a power of ten that is no less than a positive number. */
double round_from(double least);

typedef struct {
    int left, columns; /* of the bars */
    int width;         /* of the lines */
    bool *ticked;      /* by column */
    Line labels;
} Ruler;

Ruler ruler_new(int left, int columns, int width);

/* From left to right. One whose label has no room is left out. */
void ruler_add_tick(Ruler *ruler, int column, const char *label);

/* Adds the axis, with an arrow in column `cursor`, and a line of the labels. Frees the ruler. */
void ruler_finish(Ruler *ruler, int cursor, Page *page);
