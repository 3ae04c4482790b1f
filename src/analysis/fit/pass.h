/* One walk over a Course, with the sizes and types of a workload. */
#pragma once

#include "analysis/fit/course.h"

/* What a datum is in this pass. */
typedef struct {
    int size;      /* bytes of an element */
    bool is_cut;   /* by tensor parallelism */
    bool is_logit; /* it comes from the head */
    bool needs_gradient;
    bool is_kept, is_recomputed; /* for the whole backward pass, or for a layer of it */
} Held;

typedef struct {
    const Reckoning *reckoning;
    const Course *course;
    int64_t *elements; /* by datum, on one device */
    Held *held;
} Pass;

static inline int64_t pass_bytes(const Pass *pass, int datum) {
    return capped_mul(pass->elements[datum], pass->held[datum].size);
}

/* Adds what autograd keeps to the needs. */
void pass_keep_for_backward(const Pass *pass);

/* Of routed experts: the tokens times the experts of each, and the width inside one. */
int64_t pass_expert_rows(const Pass *pass, const Step *step);
int64_t pass_expert_width(const Pass *pass, const Step *step);
