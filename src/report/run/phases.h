/* Where a step's time goes, as a bar. */
#pragma once

#include "base/number.h"
#include "lines/page.h"
#include "run/split.h"

enum { PHASES_LINES = 2 };

/* Adds the bar and its legend, on PHASES_LINES `rows` or on one; nothing for a split of no steps.
 * `caption` follows the step's time: "in step 41". NULL says how many steps it is the mean of. */
void phases_add_lines(Page *page, const PhaseSplit *split, const char *caption, int width,
                      int rows);

/* Just the bar, on which `full_seconds` would take all of `width`. It is padded to that. */
void phases_add_bar(Line *line, const PhaseSplit *split, double full_seconds, int width);

/* True if a good part of the step goes to data. */
bool phases_wait_for_data(const PhaseSplit *split);

Style phase_style(Phase phase);

Digits phases_duration(double seconds); /* 0.3 ms, 44 ms, 1.2 s */
