/* The execution plan. */
#pragma once

#include "analysis/plan/plan.h"
#include "lines/outline.h"

typedef enum {
    PLAN_FULL,  /* all is open, and the verdict comes last, where a terminal leaves it in view */
    PLAN_BRIEF, /* the verdict, then a line for each segment */
    PLAN_BROWSABLE, /* the same, with all the rest closed behind it */
} PlanForm;

/* Takes over the plan. That of a workload is always brief. */
Outline *plan_outline_new(const Subject *subject, Plan *plan, PlanForm form);

void plan_to_json(JsonWriter *writer, const Subject *given, const Plan *plan);
