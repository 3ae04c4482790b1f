/* HDF5's two kinds of B-tree. */
#pragma once

#include "formats/hdf5/input.h"

enum { BTREE_LEVELS = 16 }; /* real trees have up to five */

/* Version 1: a key before each child, and one after the last. */

typedef enum { OLD_TREE_GROUP, OLD_TREE_CHUNKS } OldTreeType;

typedef struct {
    int64_t address;
    OldTreeType type;
    int key_size;
} OldTree;

/* Gets the address of each child of the leaves, in order. */
typedef bool OldVisitor(void *context, int64_t child, Error *error);
bool old_tree_walk(Hdf5Input *input, const OldTree *tree, OldVisitor *visit, void *context,
                   Error *error);

/* Negative, zero or positive as a key or record is before, at or after what is sought. */
typedef int KeyOrder(const void *sought, Fields key);

/* The key and then the child of the entry that is sought. Empty if there is none. */
bool old_tree_find(Hdf5Input *input, const OldTree *tree, KeyOrder *order, const void *sought,
                   Fields *entry, Error *error);

/* Version 2: records of one size, in every node. */

typedef struct {
    int64_t address, root, node_size;
    int type, record_size, depth, root_records;
    int count_size;                /* of a child's number of records */
    int total_sizes[BTREE_LEVELS]; /* of the number in and below a child of each depth */
} Tree;

bool h5_tree_open(Hdf5Input *input, int64_t address, Tree *tree, Error *error);

/* Gets each record, in no order. */
typedef bool Visitor(void *context, Fields record, Error *error);
bool h5_tree_walk(Hdf5Input *input, const Tree *tree, Visitor *visit, void *context, Error *error);

/* The record is empty if there is none. */
bool h5_tree_find(Hdf5Input *input, const Tree *tree, KeyOrder *order, const void *sought,
                  Fields *record, Error *error);
