/* Reports with columns, on a terminal that is too narrow for them. A pipe gets them whole. */
#pragma once

#include "lines/table.h"

/* As output_outline. If that is too wide, the rows are laid out as on a screen. */
void fitted_outline(Outline *outline);

/* Paths stay whole, and the columns that matter least are left out and named. */
void fitted_table(Table *table);

/* The same, but with fewer columns if that gives each row one line. Paths that are too long for
 * this go under a heading with the start that they share. */
void fitted_figures(Table *table);
