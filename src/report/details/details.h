/* All there is to say about one module, tensor, op or value. */
#pragma once

#include "analysis/values/histogram.h"
#include "lines/page.h"
#include "live/live.h"
#include "tensor/notation.h"

/* What has been read of a tensor so far. Any of it may be missing. */
typedef struct {
    const Page *preview;
    const Histogram *histogram;
    const char *failure;
    const char *question; /* what the rest would download, while it waits for an answer */
    bool scanning;
    LiveStamp stamp; /* of these and its statistics */
} Insight;

/* Reads nothing. Long lists stop at about `rows`. */
Page *details_new(const Subject *subject, Target target, const Insight *insight, int width,
                  int rows);

/* Reads the corners of an array: as many values as fit in `width`. */
Page *details_preview(const Array *array, const PrintOptions *options, int width, Error *error);

/* The options that it tries first, and so the most that it reads. */
PrintOptions details_preview_options(const Array *array, const PrintOptions *options, int width);

/* For details.c. */
void details_add_role(Page *page, Target target); /* nothing, if it is not known */
void details_add_module(Page *page, int module, int run, int width, int rows);
void details_add_op(Page *page, int op, int width, int rows);
void details_add_value(Page *page, int value, int width, int rows);
