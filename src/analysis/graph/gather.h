/* Orders the nodes of an acyclic graph so that those of a group stand together. */
#pragma once

#include "base/memory.h"

/* The nodes are numbered in a valid order: each needs only earlier ones. */
typedef struct {
    int count, group_count;
    int *groups;     /* by node */
    int *first_need; /* by node, and one more: where its part of `needs` starts */
    IntVec needs;
} Grouped;

/* With room for `count` nodes. Add each with grouped_add, and then push its needs. */
Grouped grouped_new(int count);
void grouped_add(Grouped *graph, int group);
void grouped_end(Grouped *graph);
void grouped_free(Grouped *graph);

/* Writes a valid order that stays near the given one. A group is split only where a path leads from
 * one of its pieces to the next through another group's. A node that is `idle` is put off until
 * something needs it. */
void gather(const Grouped *graph, const bool *idle, int *order);

/* The same for groups that all depend on each other, so that some must be split. */
void untangle(const Grouped *graph, int *order);
