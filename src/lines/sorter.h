/* A stable sort that can be done in steps, so that a screen stays alive during a long one. */
#pragma once

#include "base/memory.h"

typedef int Comparer(int a, int b, void *context);

typedef struct {
    int *items; /* in order, once it is done */
    int count;
    Comparer *compare;
    void *context;
    /* A merge sort: each pass merges pairs of sorted runs of `items` into `merged`. */
    int *merged;
    int64_t run; /* their length */
    int left, middle, right, end;
    int next; /* in `merged` */
} Sorter;

/* It sorts a copy of the items. */
Sorter sorter_new(const IntVec *items, Comparer *compare, void *context);

/* Makes up to that many comparisons. True once the items are in order. */
bool sorter_step(Sorter *sorter, int steps);
double sorter_fraction(const Sorter *sorter);
void sorter_free(Sorter *sorter);
