/* Finding rows by the words that a user types. */
#pragma once

#include "lines/outline.h"

/* A look through all nodes of an outline, closed ones too, that can be done in steps.
 * All zeros is one that has not started. */
typedef struct {
    Outline *outline;
    char *query;
    int start, direction;
    int tried; /* nodes */
    int found; /* the nearest match, or NONE */
    Text name, parent_name;
} Search;

/* From node `start` on, in `direction` (1 or -1) and round the end. */
void search_start(Search *search, Outline *outline, const char *query, int start, int direction);

/* Tries up to that many more nodes. True once there is a match, or no node is left. */
bool search_step(Search *search, int nodes);
double search_fraction(const Search *search);
void search_free(Search *search);

/* True when `text` has each word of the query, in any case. A word with * is a glob. */
bool query_matches(const char *query, const char *text);

/* Keeps the tensors whose path, dtype, kind and shape together match the query. */
void tensors_filter(const Model *model, const char *query, IntVec *tensors);
