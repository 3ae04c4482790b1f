/* What reports are about. */
#pragma once

#include "model/model.h"

/* A model, with what has been worked out about it so far. Reports keep a pointer to this, and
 * show more as more is filled in. */
typedef struct {
    const Model *model;
    const struct Stats *const *stats; /* by tensor, NULL where not known; or NULL */
    const struct Shapes *shapes;      /* or NULL */
    const struct Costs *costs;        /* or NULL */
} Subject;

typedef enum { TARGET_NONE, TARGET_MODULE, TARGET_TENSOR, TARGET_OP, TARGET_VALUE } TargetKind;

/* The part of the model that a line stands for. */
typedef struct {
    TargetKind kind;
    int index;
    int run;         /* of a module: how many like siblings, if it stands for more than one */
    int64_t element; /* of a tensor: 1 + the row-major position meant, or 0 for all of it */
} Target;

#define TARGET(what, at) ((Target){.kind = TARGET_##what, .index = (at)})
