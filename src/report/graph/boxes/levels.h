/* Which nodes of a folded graph are levels of the diagram, and what they are called. */
#pragma once

#include "analysis/graph/folded.h"
#include "lines/line.h"

static inline bool level_exists(const Folded *folded, int node) {
    return folded_node(folded, node)->end > node + 1;
}

/* Repeats share a box with the module that they repeat. This is its node, or NONE. */
int level_repeated(const Folded *folded, int node);

/* The level that shows a node other than the root. */
int level_around(const Folded *folded, int node);

/* The level that "PATH" or "PATH#N" names, or NONE. N counts the levels inside that of PATH. */
int level_find(const Folded *folded, const char *name, Error *error);

/* The length of PATH in such a name. */
size_t level_path_length(const Model *model, const char *name);

/* Appends a name that level_find takes; nothing for the first level. */
void level_add_name(Text *text, const Folded *folded, int level);

/* The module that a node's path is told from. A part is not named again in each of its boxes. */
int level_path_start(const Folded *folded, int node);

/* Appends what a node is called in its level: its path from there, or else what it is. */
void level_add_short_name(Text *text, const Folded *folded, int node);

/* "model › layers.0 › attn", on an empty line. Its start gives way to fit in `width`. */
void level_add_breadcrumb(Line *line, const Folded *folded, int level, int width);
