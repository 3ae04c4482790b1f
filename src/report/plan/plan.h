/* The execution plan. */
#pragma once

#include "analysis/plan/plan.h"
#include "lines/outline.h"

typedef enum {
    PLAN_FULL,  /* all is open, and the verdict comes last, where a terminal leaves it in view */
    PLAN_BRIEF, /* the verdict, then a line for each segment */
    PLAN_BROWSABLE, /* the same, with all the rest closed behind it */
} PlanForm;

/* The thousands of ops that were built from a config say nothing, until they are placed. */
PlanForm plan_usual_form(const Model *model, bool is_placed);

/* Takes over the plan. That of a workload is always brief, and if it is printed and long, it ends
 * with its verdict again. */
Outline *plan_outline_new(const Subject *subject, Plan *plan, PlanForm form);

/* A table of several plans. A row's figures and verdict follow its name, if there is room for it.
 */
void plan_describe_columns(Line *line, const Workload *work);
bool plan_row_has_room_for(const char *name);
void plan_describe_sizes(Line *line, const Plan *plan);
void plan_describe_verdict(Line *line, const Plan *plan, bool is_variant);

/* `key` is NULL at the top. */
void plan_to_json(JsonWriter *writer, const char *key, const Subject *given, const Plan *plan);
