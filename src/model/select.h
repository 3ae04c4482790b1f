/* What the user means by a TENSOR argument, which is a path or an alias and an optional slice, or
 * by a GLOB. */
#pragma once

#include "model/model.h"

typedef struct {
    const Tensor *tensor;
    const Array *array; /* the tensor's, or the slice of it */
    const char *slice;  /* as written, with its brackets; "" for none */
} Selection;

/* An exact name is tried first, and a wrong one gets the nearest in its error. The selection
 * lives in `arena`, and must not outlive the model. */
bool select_tensor(const Model *model, const char *text, Arena *arena, Selection *selection,
                   Error *error);

/* Puts the tensor's file and path before an error from reading it. Returns false. */
bool select_blame(const Model *model, const Tensor *tensor, Error *error);

/* For a glob that the user typed: as text_glob_path, and a label may end with a range of numbers,
 * as the tree writes it: "layers.3-60". */
bool select_matches(const char *glob, const char *path);

/* True when the glob matches the tensor's path, or its place in the tree. So a module's path
 * selects all that is shown inside it, aliased or not. */
bool select_matches_tensor(const char *glob, const Tensor *tensor, Text *scratch);
