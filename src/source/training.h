/* The files that a trainer saves beside the weights, to resume from.
 * Any thread may call these. */
#pragma once

#include "model/model.h"

/* The paths of the model's spares of that kind.
 * None unless the model came from a folder. The caller frees the list. */
Messages training_list_files(const Model *model);

/* Call it before each of the `paths` is opened. A job has small files for each of its ranks, and a
 * remote store is then asked for many together. */
void training_expect_from(const Model *model, const Messages *paths, int index);

/* True for a log, which training_read_log reads. source_open_spare opens the others. */
bool training_is_log(const char *path);

/* A file of the model's source as it is now, which may be in an archive. It lives in `arena`. */
Bytes *training_open(const Model *model, const char *path, Arena *arena, Error *error);

const Meta *training_read_log(const Model *model, const char *path, Arena *arena, Error *error);
