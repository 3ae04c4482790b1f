/* What the files of the health check share. */
#pragma once

#include "analysis/health/health.h"
#include "analysis/values/scan.h"

/* Sets the finding's text, and adds it. */
PRINTF_LIKE(3) void health_add(Health *health, Finding finding, const char *format, ...);

static inline Finding tensor_finding(Severity severity, Rule rule, int tensor, int64_t element) {
    return (Finding){severity, rule, tensor, NONE, element, NULL};
}

void health_judge_values(Health *health, int tensor, const Scanned *scanned);

/* These compare siblings. The first needs Health.stats. */
void health_find_odd_scales(Health *health);
void health_find_gaps(Health *health);
