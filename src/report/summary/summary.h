/* A row for each tensor, and totals. */
#pragma once

#include "lines/table.h"

/* The tensors that match one of the globs, or all if there are none, in the tree's order and
 * without the pieces of packed weights. A glob that matches nothing is an error. */
bool tensors_matching(const Model *model, char *const *globs, int count, IntVec *tensors,
                      Error *error);

/* Into the order of a tree whose siblings are sorted by name. */
void tensors_sort_by_name(const Model *model, IntVec *tensors);

/* An empty table, for summary_set_tensors. Extra columns take the place of the kinds and sizes. */
Table *summary_new(const Subject *subject, const Column *extra, int extra_count);
void summary_set_tensors(Table *table, const IntVec *tensors, int column, bool reversed);

/* For filling it in steps: an empty table with the same columns, and the totals' part of
 * summary_set_tensors for one tensor. */
Table *summary_new_like(const Table *other);
void summary_count(Table *table, int tensor);

void summary_to_json(JsonWriter *writer, const Table *table);

/* For any table whose items are tensors. */
extern const Column tensor_path_column;
const char *tensor_dtype_text(const Table *table, int item, Cell *cell);
const char *tensor_count_text(const Table *table, int item, Cell *cell);
double tensor_count_number(const Table *table, int item);
void tensor_row_name(Outline *outline, int node, Text *text);
Target tensor_row_target(Outline *outline, int node);
