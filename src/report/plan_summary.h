/* The parts of the plan report that are short: memory, totals and transfers. */
#pragma once

#include "analysis/plan.h"
#include "report/page.h"

void plan_add_memory(Page *page, const Plan *plan);
void plan_add_totals(Page *page, const Plan *plan);
void plan_add_transfers(Page *page, const Plan *plan, bool open);

/* "≥ 1.50 MiB" */
void describe_bounded_bytes(Line *line, Style style, int64_t bytes, bool lower_bound);
