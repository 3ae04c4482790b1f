/* Finds tensors by what the user typed: a path, an alias or a GLOB. Slices are for
 * architecture/axes/selection.h. */
#pragma once

#include "model/model.h"
#include "tensor/meaning.h"

typedef struct {
    const Tensor *tensor;
    const Array *array;       /* the tensor's, or the slice of it */
    const char *slice;        /* as written, with its brackets; "" for none */
    const Meanings *meanings; /* of the array's axes, or NULL */
} Selection;

/* A wrong name gets the nearest in its error. A capture is made in `arena`. */
const Tensor *select_find(const Model *model, const char *path, Arena *arena, Error *error);

/* Puts the tensor's file and path before an error from reading it. Returns false. */
bool select_blame(const Model *model, const Tensor *tensor, Error *error);

/* For a glob that the user typed: as text_glob_path, and a label may end with a range of numbers,
 * as the tree writes it: "layers.3-60". */
bool select_matches(const char *glob, const char *path);

/* True when the glob matches the tensor's path, or its place in the tree. So a module's path
 * selects all that is shown inside it, aliased or not. */
bool select_matches_tensor(const char *glob, const Tensor *tensor, Text *scratch);

/* True when that holds for some tensor. */
bool select_matches_any(const Model *model, const char *glob);
