/* What is wrong with a model, from one scan of its values and a look at its structure. */
#pragma once

#include "base/progress.h"
#include "model/model.h"
#include "tensor/stats.h"

typedef enum { SEVERITY_ERROR, SEVERITY_WARNING, SEVERITY_COUNT } Severity;

/* Within a severity, findings are listed in this order. */
typedef enum {
    RULE_DAMAGE,
    RULE_MISMATCH,
    RULE_UNREADABLE,
    RULE_NAN,
    RULE_INF,
    RULE_GAP,
    RULE_ALL_ZERO,
    RULE_CONSTANT,
    RULE_SCALE,
    RULE_F16_OVERFLOW,
    RULE_DEAD_ROWS,
    RULE_UNCHECKED,
} Rule;

typedef struct {
    Severity severity;
    Rule rule;
    int tensor, module; /* what it is about: one of them, or neither for the source itself */
    int64_t element;    /* a row-major position in the tensor, or NONE */
    const char *text;   /* without the path and the element */
} Finding;

typedef struct {
    const Model *model;
    VEC(Finding) findings; /* errors first */
    int counts[SEVERITY_COUNT];
    int checked;         /* tensors whose values were read */
    const Stats **stats; /* by tensor, NULL where not read; fit for Subject.stats */
    Arena arena;
} Health;

/* Fails only when cancelled. The model must outlive the result. */
Health *health_check(const Model *model, Progress *progress, Error *error);
void health_free(Health *health); /* takes NULL */
