/* The graph as one instruction a line, forward and backward. */
#pragma once

#include "lines/outline.h"

typedef struct {
    bool fuse; /* join chains of elementwise ops */
    bool no_backward;
} ListingOptions;

/* The model must have a graph. */
Outline *listing_new(const Subject *subject, const ListingOptions *options);
