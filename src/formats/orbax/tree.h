/* One saved pytree: a folder with _METADATA, which lists its leaves, and a zarr array for each. */
#pragma once

#include "formats/orbax/shelf.h"

typedef enum {
    LEAF_ARRAY,
    LEAF_SCALAR, /* a Python number, saved as an array without axes */
    LEAF_STRING,
    LEAF_EMPTY,      /* None, or a container of nothing */
    LEAF_AGGREGATED, /* an old Orbax put it in a msgpack file */
    LEAF_CUSTOM,     /* saved by a handler of the program's own, perhaps as an array */
} LeafKind;

typedef struct {
    const char *key;  /* on the shelf: the tree's keys, joined with dots */
    const char *path; /* of its tensor, within the tree */
    LeafKind kind;
} Leaf;

typedef struct {
    const char *folder;
    FolderListing listing; /* empty where folders cannot be listed */
    bool is_unfinished;

    /* Set by tree_read. */
    Shelf *shelf;
    VEC(Leaf) leaves;
    int file;            /* in Model.files: the one that lists them */
    int zarr_version;    /* the likelier one */
    bool is_listed;      /* by _METADATA */
    bool has_all_chunks; /* even those of nothing but zeros were stored */
    bool has_aggregate;  /* a file that may have more arrays */
    const cJSON *custom; /* the program's own metadata, or NULL */
} Tree;

/* Lists the leaves, with their texts in `arena`. Without _METADATA they are the arrays that are
 * found. The caller frees `leaves`, on failure too. */
bool tree_read(Tree *tree, const Load *load, Shelving *shelving, Arena *arena, Error *error);

/* Adds its arrays to the model, with `prefix` before their paths, and the rest to `metadata`. */
bool tree_add(const Tree *tree, Load *load, const char *prefix, Meta *metadata, Error *error);
