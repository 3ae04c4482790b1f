/* Statistics as columns, as a table and as JSON. */
#pragma once

#include "base/number.h"
#include "lines/table.h"
#include "tensor/stats.h"

/* min, max, mean, std, l2, nan, inf, zeros, absmax and kurtosis, for any table whose items are
 * tensors. They read Subject.stats, are blank where that is not known yet, and have fixed widths.
 */
enum { STATS_COLUMNS = 10 };
extern const Column stats_columns[STATS_COLUMNS];

/* A figure in at most STATS_FIGURE_WIDTH columns; "-" for NaN, which here means that there is none.
 */
enum { STATS_FIGURE_WIDTH = 10 };
Digits stats_figure(double number);

/* An empty table of tensors with their statistics, for table_set_items. */
Table *stats_table_new(const Subject *subject);

/* Adds the statistics to an object, with positions as indices. Without `stats` all are null. */
void stats_to_json(cJSON *json, const Array *array, const Stats *stats);
