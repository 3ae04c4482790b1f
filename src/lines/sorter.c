#include "lines/sorter.h"

#include <math.h>
#include <string.h>

Sorter sorter_new(const IntVec *items, Comparer *compare, void *context) {
    Sorter sorter = {.items = mem_array(int, items->count),
                     .count = items->count,
                     .compare = compare,
                     .context = context,
                     .merged = mem_array(int, items->count),
                     .run = 1};
    if (items->count)
        memcpy(sorter.items, items->items, items->count * sizeof(int));
    return sorter;
}

static void start_pair(Sorter *sorter) {
    sorter->left = sorter->next;
    sorter->middle = (int)MIN(sorter->left + sorter->run, sorter->count);
    sorter->right = sorter->middle;
    sorter->end = (int)MIN(sorter->middle + sorter->run, sorter->count);
}

static bool left_is_next(const Sorter *sorter) {
    if (sorter->left == sorter->middle)
        return false;
    if (sorter->right == sorter->end)
        return true;
    int left = sorter->items[sorter->left];
    int right = sorter->items[sorter->right];
    return sorter->compare(left, right, sorter->context) <= 0;
}

static void end_pass(Sorter *sorter) {
    int *spare = sorter->items;
    sorter->items = sorter->merged;
    sorter->merged = spare;
    sorter->run *= 2;
    sorter->next = 0;
    sorter->end = 0;
}

bool sorter_step(Sorter *sorter, int steps) {
    for (int i = 0; i < steps && sorter->run < sorter->count; i++) {
        if (sorter->next == sorter->end)
            start_pair(sorter);
        int from = left_is_next(sorter) ? sorter->left++ : sorter->right++;
        sorter->merged[sorter->next++] = sorter->items[from];
        if (sorter->next == sorter->count)
            end_pass(sorter);
    }
    return sorter->run >= sorter->count;
}

double sorter_fraction(const Sorter *sorter) {
    if (sorter->run >= sorter->count)
        return 1;
    double passes_done = log2((double)sorter->run) + (double)sorter->next / sorter->count;
    return passes_done / ceil(log2(sorter->count));
}

void sorter_free(Sorter *sorter) {
    free(sorter->items);
    free(sorter->merged);
}
