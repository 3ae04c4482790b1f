/* Format, files, bytes by type, and metadata. */
#pragma once

#include "lines/outline.h"

typedef struct {
    char *const *globs; /* if any, only the metadata whose keys match, in full */
    int glob_count;
    int width; /* of the screen that it is for, which gets every item; 0 in print */
} InfoOptions;

/* It reads the metadata that the model left on disk, so it may take a while, and may fail. */
Outline *info_new(const Subject *subject, const InfoOptions *options, Error *error);
bool info_to_json(JsonWriter *writer, const Model *model, const InfoOptions *options, Error *error);
