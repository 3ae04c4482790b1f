/* What single vertices are sorted into classes by. All but the names and the last include the
 * vertex's label or kind. */
#pragma once

#include "analysis/graph_diff/pairing.h"

typedef enum {
    BY_WHOLE,
    BY_ALL_ABOVE,
    BY_ALL_BELOW,
    BY_SURROUNDINGS,
    BY_NEIGHBOURS,
    BY_WEIGHT, /* its first few values */
    BY_NAME,
    BY_NAME_IN_PLACE,
    BY_SOURCES_AND_ALL_BELOW, /* its sources are the pairs that feed it */
    BY_SOURCES_AND_LABEL,
    BY_SOURCES_AND_KIND,
    BY_SOURCES,
} Key;

/* 0 if the vertex has none. */
uint64_t key_of(Key key, const Pairing *pairing, int side, int vertex);
