/* Finds an order that keeps modules whole, level by level. A level that the file has in such an
 * order already is left as it is. */
#include "analysis/graph/folding.h"
#include "analysis/graph/gather.h"
#include "analysis/graph/homes.h"

/* Of the ops whose sizes go into one value, the order heeds the latest few. */
enum { MOST_ORIGINS = 8 };

typedef struct {
    int first, count;
} Origins;

typedef struct Ordering {
    int level;        /* counts them, to tell which of the entries below are of the one in hand */
    int *unit_levels; /* by unit */
    int *unit_groups;
    int *op_levels; /* by op */
    int *op_places;
    Origins *origins; /* by hidden op: the shown ones that it comes from. NULL until needed. */
    IntVec pool;
} Ordering;

/* What an op is part of, among the contents of `parent`: a child module, a pattern (counted on from
 * the modules), or NONE. */
static int unit_of(const Folding *folding, int parent, int op) {
    int child = home_below(folding->model, parent, folding->homes[op]);
    int pattern = folding->patterns.of_op[op];
    return child == NONE && pattern != NONE ? model_module_count(folding->model) + pattern : child;
}

static bool is_recomputed_in(const Folding *folding, int parent, int op) {
    return folding->graph->ops.items[op].recomputed &&
           model_contains(folding->model, folding->checkpoints[op], parent);
}

bool folding_same_pass(const Folding *folding, int parent, int op, int other) {
    const Op *ops = folding->graph->ops.items;
    return ops[op].backward == ops[other].backward &&
           ops[op].micro_batch == ops[other].micro_batch &&
           is_recomputed_in(folding, parent, op) == is_recomputed_in(folding, parent, other);
}

Stretch folding_leading(const Folding *folding, Stretch stretch, int parent) {
    int unit = unit_of(folding, parent, stretch.ops[0]);
    int count = 1;
    while (unit != NONE && count < stretch.count &&
           unit_of(folding, parent, stretch.ops[count]) == unit &&
           folding_same_pass(folding, parent, stretch.ops[0], stretch.ops[count]))
        count++;
    return (Stretch){stretch.ops, count};
}

static void add_origin(const Graph *graph, int *list, int *count, int op) {
    int earliest = 0;
    for (int i = 0; i < *count; i++) {
        if (list[i] == op)
            return;
        if (graph->ops.items[list[i]].step < graph->ops.items[list[earliest]].step)
            earliest = i;
    }
    if (*count < MOST_ORIGINS)
        list[(*count)++] = op;
    else if (graph->ops.items[list[earliest]].step < graph->ops.items[op].step)
        list[earliest] = op;
}

static void note_origins(Folding *folding, int index) {
    Ordering *ordering = folding->ordering;
    const Op *op = &folding->graph->ops.items[index];
    int list[MOST_ORIGINS];
    int count = 0;
    for (int i = 0; i < op_need_count(op); i++) {
        int producer = op_supplier(folding->graph, op, i);
        if (producer == NONE)
            continue;
        Origins more = ordering->origins[producer];
        if (!folding->folded->hidden[producer])
            add_origin(folding->graph, list, &count, producer);
        for (int k = 0; k < more.count; k++)
            add_origin(folding->graph, list, &count, ordering->pool.items[more.first + k]);
    }
    ordering->origins[index] = (Origins){ordering->pool.count, count};
    for (int i = 0; i < count; i++)
        vec_push(&ordering->pool, list[i]);
}

static void find_origins(Folding *folding) {
    const Graph *graph = folding->graph;
    folding->ordering->origins = mem_array(Origins, graph->ops.count);
    for (int block = 0; block < graph->blocks.count; block++) {
        const Indices *ops = &graph->blocks.items[block].ops;
        for (int i = 0; i < ops->count; i++)
            if (folding->folded->hidden[ops->items[i]])
                note_origins(folding, ops->items[i]);
    }
}

static void add_need(const Ordering *ordering, Grouped *level, int op) {
    if (op != NONE && ordering->op_levels[op] == ordering->level)
        vec_push(&level->needs, ordering->op_places[op]);
}

/* Only ops that have their place already count, so a cycle in the file does no harm. */
static void add_needs(const Folding *folding, Grouped *level, const Op *op) {
    const Ordering *ordering = folding->ordering;
    for (int i = 0; i < op_need_count(op); i++) {
        int producer = op_supplier(folding->graph, op, i);
        if (producer == NONE)
            continue;
        int source = folding->folded->sources[op_need(op, i)];
        add_need(ordering, level, folding->graph->values.items[source].producer);
        Origins origins = ordering->origins[producer];
        for (int k = 0; k < origins.count; k++)
            add_need(ordering, level, ordering->pool.items[origins.first + k]);
    }
}

static int group_for(Ordering *ordering, int unit, int fresh) {
    if (unit == NONE)
        return fresh;
    if (ordering->unit_levels[unit] != ordering->level)
        ordering->unit_groups[unit] = fresh;
    ordering->unit_levels[unit] = ordering->level;
    return ordering->unit_groups[unit];
}

static bool prepares_weights(const Folding *folding, const Op *op) {
    int result = op->outputs.count ? op->outputs.items[0] : NONE;
    return result != NONE && !folding->plumbing.from_data[result];
}

static void rearrange(Folding *folding, Stretch stretch, int parent) {
    Ordering *ordering = folding->ordering;
    if (!ordering->origins)
        find_origins(folding);
    Grouped level = grouped_new(stretch.count);
    bool *idle = mem_array(bool, stretch.count);
    int *order = mem_array(int, stretch.count);
    ordering->level++;
    for (int i = 0; i < stretch.count; i++) {
        int op = stretch.ops[i];
        int unit = unit_of(folding, parent, op);
        grouped_add(&level, group_for(ordering, unit, level.group_count));
        add_needs(folding, &level, &folding->graph->ops.items[op]);
        idle[i] = prepares_weights(folding, &folding->graph->ops.items[op]);
        ordering->op_levels[op] = ordering->level;
        ordering->op_places[op] = i;
    }
    grouped_end(&level);
    gather(&level, idle, order);
    for (int i = 0; i < stretch.count; i++)
        order[i] = stretch.ops[order[i]];
    memcpy(stretch.ops, order, stretch.count * sizeof *order);
    free(order);
    free(idle);
    grouped_free(&level);
}

static bool is_tidy(Folding *folding, Stretch stretch, int parent) {
    Ordering *ordering = folding->ordering;
    ordering->level++;
    for (int i = 0, before = NONE; i < stretch.count; i++) {
        int unit = unit_of(folding, parent, stretch.ops[i]);
        if (unit != NONE && unit != before) {
            if (ordering->unit_levels[unit] == ordering->level)
                return false;
            ordering->unit_levels[unit] = ordering->level;
        }
        before = unit;
    }
    return true;
}

static void order_passes(Folding *folding, Stretch stretch, int parent);

/* It recurses once for each level of modules. */
static void order_level(Folding *folding, Stretch stretch, int parent) {
    if (!is_tidy(folding, stretch, parent))
        rearrange(folding, stretch, parent);
    for (Stretch rest = stretch; rest.count;) {
        Stretch part = folding_leading(folding, rest, parent);
        int child = home_below(folding->model, parent, folding->homes[part.ops[0]]);
        if (child != NONE && part.count > 2)
            order_passes(folding, part, child);
        rest = stretch_after(stretch, part);
    }
}

/* No op leaves its pass, or the micro-batches of a step would be shuffled together. */
static void order_passes(Folding *folding, Stretch stretch, int parent) {
    for (Stretch rest = stretch; rest.count;) {
        Stretch pass = {rest.ops, 1};
        while (pass.count < rest.count &&
               folding_same_pass(folding, parent, rest.ops[0], rest.ops[pass.count]))
            pass.count++;
        order_level(folding, pass, parent);
        rest = stretch_after(stretch, pass);
    }
}

static void find_checkpoints(Folding *folding, Stretch stretch) {
    const Op *ops = folding->graph->ops.items;
    for (int start = 0, end = 0; start < stretch.count; start = end + 1) {
        int home = NONE;
        for (end = start; end < stretch.count && ops[stretch.ops[end]].recomputed; end++)
            home = home_of_both(folding->model, home, folding->homes[stretch.ops[end]]);
        if (end > start && !folding->checkpoints)
            folding->checkpoints = mem_array(int, folding->graph->ops.count);
        for (int i = start; i < end; i++)
            folding->checkpoints[stretch.ops[i]] = home;
    }
}

void folding_order(Folding *folding, Stretch stretch, int base) {
    if (!folding->ordering) {
        int units = model_module_count(folding->model) + folding->patterns.found.count;
        folding->ordering = mem_new(Ordering);
        *folding->ordering = (Ordering){.unit_levels = mem_array(int, units),
                                        .unit_groups = mem_array(int, units),
                                        .op_levels = mem_array(int, folding->graph->ops.count),
                                        .op_places = mem_array(int, folding->graph->ops.count)};
    }
    find_checkpoints(folding, stretch);
    order_passes(folding, stretch, base);
}

void folding_free_order(Folding *folding) {
    Ordering *ordering = folding->ordering;
    if (!ordering)
        return;
    free(folding->checkpoints);
    free(ordering->unit_levels);
    free(ordering->unit_groups);
    free(ordering->op_levels);
    free(ordering->op_places);
    free(ordering->origins);
    vec_free(&ordering->pool);
    free(ordering);
}
