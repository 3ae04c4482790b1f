/* What is known of Keras's own classes. */
#pragma once

#include "formats/keras/reading.h"

enum { MOST_SLOTS = 4, ANY_RANK = NONE };

/* A variable that a class may have. */
typedef struct {
    const char *name;
    int rank;
    const char *argument; /* which leaves it out if false or null; NULL if it is always there */
    bool is_statistic;    /* it is never trained */
} Slot;

typedef struct {
    const char *classes; /* separated by spaces */
    Slot slots[MOST_SLOTS];
    const char *width; /* the argument that gives the last size of the first variable */
} Class;

/* NULL for a custom layer, and for one that is not known. */
const Class *class_of(const Layer *layer);
