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
