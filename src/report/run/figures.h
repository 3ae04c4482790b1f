/* Small charts, side by side: a name, a figure and a sparkline each. */
#pragma once

#include "base/number.h"
#include "live/history.h"
#include "report/run/chart.h"

/* With up to that many digits, fewer if need be, and a short exponent: "1.25e-5". */
Digits figure_within(double number, int digits, int columns);

typedef struct {
    const char *name;
    Series series;
    float lows[SERIES_LENGTH];
    const RunSeries *scalar; /* that fills those two once the width is known, or NULL */
    int blank_columns;       /* before its first step */
    Digits figure;
    Style style;
    double least_factor; /* as for sparkline_of */
} Small;

/* Free with vec_free. */
typedef VEC(Small) Smalls;

/* The run's scalars but the chart's own and `skipped`, which may be NULL. A figure is that at the
 * cursor, or else the last before it, dimmed. */
void smalls_add_scalars(Smalls *smalls, const Chart *chart, const char *skipped);
void smalls_add(Smalls *smalls, const char *name, const Series *series, Digits figure,
                double least_factor);

int smalls_rows(const Smalls *smalls, int width); /* that all would take */

/* In too few rows the sparklines go, and then "+3" says how many figures do not fit. */
void smalls_draw(const Smalls *smalls, const Chart *chart, Page *page, int rows);
