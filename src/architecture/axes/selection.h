/* What the user means by a TENSOR argument: a path or an alias, and an optional slice. */
#pragma once

#include "architecture/axes/axes.h"
#include "model/select.h"

/* An exact name is tried first, and a wrong one gets the nearest in its error. The selection
 * lives in `arena`, and must not outlive the model. A token in the slice may read the tokenizer. */
bool select_tensor(const Model *model, const char *text, Arena *arena, Selection *selection,
                   Error *error);

/* The same for a tensor that is found already. `slice` may be "". */
bool select_slice(AxisGuide *guide, const Tensor *tensor, const char *slice, Arena *arena,
                  Selection *selection, Error *error);

/* Says which slice of which tensor an error is of. Returns false. */
bool select_blame_slice(const Model *model, const Tensor *tensor, const char *slice, Error *error);

/* While a glob passes over tensors that lack an axis: keeps in `error` the reason that says most,
 * which is that of the first tensor with `meanings`. False if `failure` must end the search. */
bool select_pass_over(const Meanings *meanings, const Error *failure, bool *is_told, Error *error);

/* The length of GLOB in "GLOB[SLICE]", or of all the text if it has no slice. Brackets that can be
 * a pattern's own, as in "layers.*[12]", are that if it matches any tensor so. */
size_t select_glob_length(const Model *model, const char *text);

typedef struct {
    Selection *items;
    int count;
    bool are_of_glob; /* and not the one tensor that was named */
} Selections;

/* A TENSOR, or a GLOB with an optional slice. Of what that matches, tensors that lack an axis which
 * the slice names are left out, unless all do. There is at least one, and they live in `arena`.
 * A module's path with no pattern and no slice counts as a glob only if `takes_modules`. */
bool select_many(const Model *model, const char *text, bool takes_modules, Arena *arena,
                 Selections *selections, Error *error);
