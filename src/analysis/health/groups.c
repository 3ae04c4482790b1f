/* One fault that shows in many tensors gets one finding that stands for theirs. */
#include "analysis/health/rules.h"
#include "base/number.h"

enum { MOST_EMPTY_LISTED = 8 };

/* Counts of the tensors before a place in Model.order. */
typedef struct {
    int spoiled, sound;
} Tally;

typedef struct {
    const Check *check;
    int *finding_of; /* by tensor: that it is all NaN, or 0; counted from 1 */
    Tally *before;
} Grouping;

static Finding *new_group(const Check *check, const Finding *member, int members) {
    Finding *group = arena_copy(&check->health->arena, member, 1, sizeof *member);
    group->element = NONE;
    group->members = members;
    return group;
}

/* Training does not touch buffers, counters and ties, so they say nothing of their module. */
static bool speaks_for_module(const Check *check, int index) {
    const Tensor *tensor = model_tensor(check->model, index);
    const Array *form = tensor_form(tensor);
    if (check->stats[index] && check->stats[index]->nan)
        return true;
    if (tensor->tied_to != NONE || tensor->piece_of != NONE)
        return false;
    bool floating = form->dtype && repr_is_floating(form->dtype->repr);
    return tensor->kind == KIND_PARAMETER ||
           (tensor->kind == KIND_ARRAY && floating && form->count > 1);
}

static int count_spoiled(const Grouping *grouping, const Module *module) {
    return grouping->before[module->end].spoiled - grouping->before[module->first].spoiled;
}

static void group_module(const Grouping *grouping, int index) {
    const Check *check = grouping->check;
    const Module *module = model_module(check->model, index);
    int count = count_spoiled(grouping, module);
    Finding *group = NULL;
    for (int at = module->first; at < module->end; at++) {
        int found = grouping->finding_of[check->model->order[at]];
        if (!found)
            continue;
        Finding *member = &check->health->findings.items[found - 1];
        if (!group)
            group = new_group(check, member, count);
        member->group = group;
    }
    if (!group)
        return;
    Arena *arena = &check->health->arena;
    int all = module->end - module->first;
    group->tensor = NONE;
    group->module = index;
    if (count == all)
        group->text =
            arena_printf(arena, "all values are NaN, in all %s tensors", number_grouped(all).text);
    else
        group->text = arena_printf(arena, "all values are NaN, in %s of %s tensors",
                                   number_grouped(count).text, number_grouped(all).text);
}

/* Finds the largest modules that are all NaN. Of those that hold the same, the innermost. */
static void group_inside(const Grouping *grouping, int index) {
    const Model *model = grouping->check->model;
    const Module *module = model_module(model, index);
    int spoiled = count_spoiled(grouping, module);
    if (spoiled < 2)
        return;
    bool is_whole = grouping->before[module->end].sound == grouping->before[module->first].sound;
    for (int i = 0; i < module->child_count; i++)
        if (count_spoiled(grouping, model_module(model, module->children[i])) == spoiled)
            is_whole = false;
    if (is_whole)
        group_module(grouping, index);
    for (int i = 0; i < module->child_count && !is_whole; i++)
        group_inside(grouping, module->children[i]);
}

void health_group_nan(const Check *check, int first) {
    const Health *health = check->health;
    if (!health->counts[SEVERITY_ERROR])
        return;
    int tensors = model_tensor_count(check->model);
    Grouping grouping = {check, mem_array(int, tensors), mem_array(Tally, tensors + 1)};
    for (int i = first; i < health->findings.count; i++) {
        const Finding *finding = &health->findings.items[i];
        bool is_nan = finding->rule == RULE_NAN && finding->severity == SEVERITY_ERROR;
        if (is_nan && check->stats[finding->tensor]->nan == check->stats[finding->tensor]->count)
            grouping.finding_of[finding->tensor] = i + 1;
    }
    for (int at = 0; at < tensors; at++) {
        Tally tally = grouping.before[at];
        if (grouping.finding_of[check->model->order[at]])
            tally.spoiled++;
        else if (speaks_for_module(check, check->model->order[at]))
            tally.sound++;
        grouping.before[at + 1] = tally;
    }
    group_inside(&grouping, ROOT_MODULE);
    free(grouping.finding_of);
    free(grouping.before);
}

static bool is_emptied(const Finding *finding) {
    return finding->rule == RULE_EMPTY && finding->severity == SEVERITY_ERROR;
}

void health_group_empty(const Check *check, int first) {
    Health *health = check->health;
    int count = 0;
    for (int i = first; i < health->findings.count; i++)
        if (is_emptied(&health->findings.items[i]))
            count++;
    Finding *group = NULL;
    for (int i = first; i < health->findings.count && count > MOST_EMPTY_LISTED; i++) {
        Finding *member = &health->findings.items[i];
        if (!is_emptied(member))
            continue;
        if (!group) {
            group = new_group(check, member, count);
            group->text =
                arena_printf(&health->arena, "like %s: %s",
                             number_counted(count - 1, "other tensor").text, member->text);
        }
        member->group = group;
    }
}
