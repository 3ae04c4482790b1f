/* Makes the table of the Summary screen in steps: picks the tensors, then sorts and measures. */
#pragma once

#include "lines/table.h"

/* What the user has asked to see. */
typedef struct {
    Target module;    /* whose tensors these are; the root by default */
    char *filter;     /* or NULL */
    const char *sort; /* a column's title, or NULL */
    bool reversed;
} SummaryChoice;

/* All zeros is an empty one. Whoever takes `table` or `tensors` leaves zeros in their place. */
typedef struct {
    const SummaryChoice *choice; /* start again if it changes */
    Table *table;
    IntVec tensors;       /* picked so far, in the tree's order */
    int first, next, end; /* places in that order */
    TableFill *fill;      /* NULL until all are picked */
} SummaryRows;

/* Takes over the table, an empty one from summary_new. */
void summary_rows_start(SummaryRows *rows, Table *table, const SummaryChoice *choice);

/* Handles about that many more tensors. True once the table is complete. */
bool summary_rows_step(SummaryRows *rows, int count);
double summary_rows_fraction(const SummaryRows *rows);
void summary_rows_free(SummaryRows *rows);
