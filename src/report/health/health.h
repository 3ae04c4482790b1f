/* The findings of a health check, a row for each. A row's target is its tensor and element, or
 * its module. */
#pragma once

#include "analysis/health/health.h"
#include "lines/outline.h"

/* The subject's model is the one that was checked. `health` must outlive the outline. */
Outline *health_outline_new(const Subject *subject, const Health *health);

void health_to_json(JsonWriter *writer, const Health *health);
