/* The messages that say where a dataset's values are, and what was done to them. */
#pragma once

#include "formats/hdf5/chunks.h"

typedef enum { LAYOUT_COMPACT, LAYOUT_CONTIGUOUS, LAYOUT_CHUNKED, LAYOUT_VIRTUAL } LayoutClass;

typedef struct {
    LayoutClass class;
    Fields compact;
    int64_t address; /* of contiguous values; NONE if they were never written */
    int64_t size;    /* of those; HDF5_BEYOND if it is not stated */
    ChunkLayout chunks;
} Hdf5Layout;

bool h5_layout_parse(Hdf5Layout *layout, Fields fields, const Elements *elements,
                     const Hdf5Units *units, Error *error);

/* Fails, with a reason for the values' absence, if a filter is not known. */
bool h5_filters_parse(Pipeline *pipeline, Fields fields, Error *error);

/* The value of what was never written, from a message of either kind. Empty for zeros. */
Fields h5_fill_parse(Fields fields, bool is_old);
