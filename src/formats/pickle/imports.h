/* What Python would import, and could then call, to load a pickle. */
#pragma once

#include "formats/pickle/pickle.h"
#include "model/model.h"

/* Adds a Pickle's `globals` to the model's imports, but for the exact names that only rebuild data:
 * tensors, arrays, containers and settings. `file` is in Model.files.
 * The classes of a `scripted` archive come from its own code, and are no imports. */
void pickle_record_imports(Model *model, int file, const Pickled *globals, bool scripted);

/* The same for the pickles that follow `pickle` in its source, as repeated dumps leave them. */
void pickle_record_following(Model *model, int file, const Pickle *pickle,
                             const PickleDialect *dialect, Progress *progress);

/* Python runs a pickle as it reads it, so damage does not stop what comes before it. This adds to
 * the error of a pickle that could not be read what it would have imported by then. */
void pickle_warn_of_imports(const Pickle *pickle, Error *error);
