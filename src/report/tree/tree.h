/* The module tree, plain or grouped by modality. */
#pragma once

#include "lines/outline.h"

typedef enum {
    TREE_BY_ORDER,
    TREE_BY_NAME,
    TREE_BY_SIZE,
    TREE_BY_TIME, /* from here on, they need a profile */
    TREE_BY_SAVED,
    TREE_SORT_COUNT
} TreeSort;

extern const char *const tree_sort_names[]; /* ends with NULL */

typedef struct {
    TreeSort sort;
    bool unfolded; /* list like siblings one by one */
    bool modalities;
    bool tensors;  /* give tensors their own lines */
    bool complete; /* for a screen: every module, and the members of each folded run */
} TreeOptions;

Outline *tree_new(const Subject *subject, const TreeOptions *options);

/* Opens the way to one layer's inside, and then as much else as fits in `rows`. */
void tree_open_to_fit(Outline *tree, int rows);

/* The open part of the tree, nested. */
void tree_to_json(JsonWriter *writer, Outline *tree);
