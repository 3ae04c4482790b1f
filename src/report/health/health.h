/* The findings of a health check, a row for each, and closed groups of them. A row's target is its
 * tensor and element, or its module. */
#pragma once

#include "analysis/health/health.h"
#include "lines/outline.h"

/* The subject's model is the one that was checked. `health` must outlive the outline. */
Outline *health_outline_new(const Subject *subject, const Health *health);

/* Appends ", with optimizer.pt and 3 more files", if any were checked beside the model. */
void health_add_companions(Text *text, const Health *health);

void health_to_json(JsonWriter *writer, const Health *health);
