/* The scan behind a histogram. */
#pragma once

#include "analysis/values/histogram.h"

/* In order, and none empty. A cell takes both its ends, which are equal if it has one value. */
typedef VEC(Bin) CellVec;

typedef struct {
    CellVec even;       /* of one width, or of one value each */
    CellVec relative;   /* 256 to each power of two; none if `even` has single values */
    CellVec magnitudes; /* of the values that are not zero */
} Cells;

bool cells_count(Cells *cells, const Array *array, const Stats *stats, Progress *progress,
                 Error *error);
void cells_free(Cells *cells);
