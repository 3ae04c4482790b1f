/* What the files of the plan report share. */
#pragma once

#include "lines/page.h"
#include "report/plan/plan.h"

enum { LISTED = 8 }; /* of a long list, before it is cut or closed */

/* `ref` is a segment, a segment's layer (`aux`), an op, a value that the op `aux` uses or makes,
 * a module, a link (see ModuleLinks) or a tensor. */
enum {
    NODE_PAGE,
    NODE_SEGMENT,
    NODE_SEGMENT_LINKS,
    NODE_LAYER,
    NODE_OP,
    NODE_IN,
    NODE_OUT,
    NODE_MODULE,
    NODE_LINK,
    NODE_TENSOR
};

typedef struct {
    Page page;
    Plan *plan;
    Subject subject; /* with the plan's own shapes and costs, if it has any */
} PlanReport;

/* Each module's connections, as linked lists. A link is twice the connection, plus 1 if it leaves.
 */
typedef struct {
    int *first; /* by module */
    int *next;  /* by link */
} ModuleLinks;

ModuleLinks module_links(Arena *arena, const Plan *plan);

/* True for a device that holds or runs anything. */
bool plan_uses_device(const Plan *plan, int device);

/* `subject`, as the plan has bound its sizes. */
Subject plan_subject(const Subject *subject, const Plan *plan);

void plan_add_memory(Page *page, const Plan *plan);
void plan_add_answer(Page *page, const Plan *plan); /* the same with stacked bars */
void plan_add_verdict(Page *page, const Plan *plan);
void plan_describe_fitting(Line *line, const Plan *plan); /* the verdict, if plan_fits */
void plan_add_totals(Page *page, const Plan *plan);
void plan_add_transfers(Page *page, const Plan *plan, bool open);

/* "KV cache", where JSON has "cache". */
static inline const char *use_title(Use use) {
    return use == USE_CACHE ? "KV cache" : use_names[use];
}

/* "≥ 1.50 MiB" */
void describe_bounded_bytes(Line *line, Style style, int64_t bytes, bool lower_bound);

void plan_line(Outline *outline, int node, Line *line);
