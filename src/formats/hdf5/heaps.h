/* The heaps in which HDF5 keeps things of varying size. */
#pragma once

#include "formats/hdf5/input.h"

/* Holds the links or attributes of an object that has many. */
typedef struct {
    int64_t address, huge_tree, root;
    int64_t width, first_size; /* of a row of blocks, and of a block in the first two rows */
    int root_rows;             /* 0 when the root holds objects itself */
    int direct_rows;           /* blocks of later rows only point at others */
    int id_size, offset_size, length_size;
    int checksum_at; /* in a block that holds objects, or 0 */
} FractalHeap;

bool fractal_heap_open(Hdf5Input *input, int64_t address, FractalHeap *heap, Error *error);
bool fractal_heap_get(Hdf5Input *input, const FractalHeap *heap, Fields id, Fields *object,
                      Error *error);

/* The collections of strings that were looked into. All zeros is none. */
typedef struct {
    VEC(struct GlobalObject {
        int64_t collection;
        int index;
        Fields data;
    })
    objects;
    HashIndex by_id;
} GlobalHeap;

/* Takes the length and the ID of a string of variable length, and gives its bytes. */
bool global_heap_take(Hdf5Input *input, GlobalHeap *heap, Fields *element, Fields *string,
                      Error *error);
void global_heap_free(GlobalHeap *heap);
