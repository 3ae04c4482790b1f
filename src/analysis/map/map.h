/* The whole model as a grid: layers run down and roles across, with a cell for each tensor, or for
 * each expert of a stacked one. It is made from names and shapes alone, on any thread. */
#pragma once

#include "analysis/diff/diff.h"
#include "architecture/names/roles.h"

typedef struct {
    int tensor;
    int row, column;
    int expert;  /* or NONE */
    int partner; /* the tensor of the second model that it is compared with, or NONE */
    Slot slot;
    bool is_stacked; /* it is entry `expert` of its tensor's first axis */
} MapCell;

typedef struct {
    const char *label; /* "3"; "1.0" for layer1.0; or a path, outside the layers */
    int section;
    int layer; /* its number, or NONE */
    int first_cell, cell_count;
} MapRow;

/* The tensors that have one place in their layers. All experts share a column. */
typedef struct {
    const char *label; /* "q", "down", or else the path within the layer */
    int section;
    Slot slot;
    bool is_vector; /* a norm, a bias or the like; these come last */
    bool is_buffer;
} MapColumn;

/* Layers whose paths differ only in their numbers, or one row that is in no layer. */
typedef struct {
    const char *title; /* "model.layers.*"; NULL for a row of its own */
    const char *tag;   /* "enc", "dec", "img" or "aud"; or NULL */
    int first_row, row_count;
    int first_column, column_count;
    int expert_count; /* one more than the highest number of an expert */
} MapSection;

typedef struct {
    const Model *model;
    VEC(MapSection) sections;
    VEC(MapRow) rows;
    VEC(MapColumn) columns;
    VEC(MapCell) cells; /* row by row; those of one tensor stand together */
    int *first_cell;    /* by tensor; NONE for a piece of a packed weight, or an optimizer's */
    int stack_count;    /* of the sections that have a title */
    bool has_experts;

    Diff *diff;       /* against a second model, or NULL */
    int *entry_cells; /* by entry of the diff: its cell, or NONE */
    int added;        /* tensors that only the second has, and which so have no cell */
    Arena arena;
} ModelMap;

/* The model must outlive it. */
ModelMap *model_map_new(const Model *model);
void model_map_free(ModelMap *map); /* takes NULL */

/* Pairs the cells with a second model, which must outlive the map. Call it at most once, and
 * before the map is shared. */
bool model_map_pair(ModelMap *map, const Model *second, const DiffOptions *options, Error *error);

static inline const Tensor *model_map_tensor(const ModelMap *map, int cell) {
    return model_tensor(map->model, map->cells.items[cell].tensor);
}

/* How many cells the cell's tensor has. */
static inline int model_map_shares(const ModelMap *map, int cell) {
    bool is_stacked = map->cells.items[cell].is_stacked;
    return is_stacked ? (int)tensor_form(model_map_tensor(map, cell))->shape[0] : 1;
}

/* One of `shares` equal runs of an array's values. */
const Array *model_map_share_of(Arena *arena, const Array *array, int share, int shares);
