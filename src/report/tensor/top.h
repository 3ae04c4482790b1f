/* A tensor's largest values, or its likeliest tokens, with their indices in the whole tensor and
 * their labels. Tokens have labels once labels_read has been called. */
#pragma once

#include "base/progress.h"
#include "lines/line.h"
#include "model/select.h"

/* Takes each line and clears it. False to stop. */
typedef struct {
    bool (*put)(void *context, Line *line);
    void *context;
} LineSink;

/* `whole` is the selection without its slice. */
bool top_to_lines(LineSink sink, const Selection *selection, const Selection *whole, int count,
                  Progress *progress, Error *error);

/* Writes "ranked_by" and "top" into the object that is open. */
bool top_to_json(JsonWriter *writer, const Selection *selection, const Selection *whole, int count,
                 Progress *progress, Error *error);
