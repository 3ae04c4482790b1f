/* What the files of the tree report share. */
#pragma once

#include "report/measured.h"
#include "report/tree/tree.h"

/* For a module or run, `ref` is the (first) module and `aux` the ancestor that its label is
 * relative to. For a tensor `ref` is the tensor, and `aux` asks for its whole path. For a heading
 * `ref` is an index in `headings`. */
enum { NODE_MODULE, NODE_RUN, NODE_TENSOR, NODE_HEADING };

typedef struct {
    const char *title;
    int64_t elements;
    int module; /* that it stands for, or NONE */
} Heading;

typedef struct {
    Outline outline;
    TreeOptions options;
    VEC(Heading) headings;
    uint8_t *label_widths; /* by node, on a screen */
    int name_column;
} Tree;

/* Adds the module's node, and all inside it. */
void tree_add_module(Tree *tree, int module, int ancestor);
void tree_add_contents(Tree *tree, int module);
void tree_add_modalities(Tree *tree);

int tree_run(const Tree *tree, int node);
Totals tree_totals(const Tree *tree, int node);
/* Of all the modules that the node stands for, which `count` gets unless it is NULL. */
ModuleProfile tree_profile(Tree *tree, int node, int *count);
void tree_add_label(const Tree *tree, int node, Text *text);
void tree_line(Outline *outline, int node, Line *line);
void tree_head(Outline *outline, Line *line);
void tree_foot(Outline *outline, Line *line);
void tree_measure(Outline *outline);
