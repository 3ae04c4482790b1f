#include "analysis/health/health.h"

#include "analysis/health/rules.h"
#include "base/number.h"

typedef struct {
    Health *health;
    IntVec tensors;
    Scanned *results; /* by tensor */
} Check;

void health_add(Health *health, Finding finding, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    finding.text = arena_vprintf(&health->arena, format, arguments);
    va_end(arguments);
    vec_push(&health->findings, finding);
    health->counts[finding.severity]++;
}

static void add_messages(Health *health, const Messages *messages, Rule rule) {
    for (int i = 0; i < messages->count; i++)
        health_add(health, tensor_finding(SEVERITY_ERROR, rule, NONE, NONE), "%s",
                   messages->items[i]);
}

/* Lists the tensors to read. Those without values get one warning between them, unless damage to
 * the source explains them. */
static void choose_tensors(Check *check) {
    const Model *model = check->health->model;
    int unchecked = 0;
    int first = NONE;
    Error reason, ignored;
    for (int i = 0; i < model_tensor_count(model); i++) {
        const Tensor *tensor = model_tensor(model, model->order[i]);
        if (tensor->piece_of != NONE || tensor->tied_to != NONE)
            continue;
        if (array_check_readable(tensor_array(tensor), unchecked ? &ignored : &reason)) {
            vec_push(&check->tensors, model->order[i]);
            continue;
        }
        bool explained = tensor_form(tensor)->absence && model->problems.count;
        if (explained)
            continue;
        if (!unchecked)
            first = model->order[i];
        unchecked++;
    }
    Finding finding = tensor_finding(SEVERITY_WARNING, RULE_UNCHECKED, first, NONE);
    if (unchecked == 1)
        health_add(check->health, finding, "not checked: %s", reason.text);
    else if (unchecked)
        health_add(check->health, finding, "not checked, like %s: %s",
                   number_counted(unchecked - 1, "other tensor").text, reason.text);
}

static void keep(void *context, int index, const Scanned *scanned) {
    Check *check = context;
    Scanned *kept = &check->results[check->tensors.items[index]];
    *kept = *scanned;
    if (scanned->failure)
        kept->failure = arena_string(&check->health->arena, scanned->failure);
}

static bool scan(Check *check, Progress *progress, Error *error) {
    const Array **arrays = mem_array(const Array *, check->tensors.count);
    for (int i = 0; i < check->tensors.count; i++)
        arrays[i] = tensor_array(model_tensor(check->health->model, check->tensors.items[i]));
    bool ok = scan_arrays(arrays, check->tensors.count, true, keep, check, progress, error);
    free(arrays);
    return ok;
}

static void judge(Check *check) {
    Health *health = check->health;
    const Model *model = health->model;
    for (int i = 0; i < check->tensors.count; i++) {
        int tensor = check->tensors.items[i];
        const Scanned *scanned = &check->results[tensor];
        if (scanned->failure) {
            health_add(health, tensor_finding(SEVERITY_ERROR, RULE_UNREADABLE, tensor, NONE), "%s",
                       scanned->failure);
            continue;
        }
        health->stats[tensor] = &scanned->stats;
        health->checked++;
        health_judge_values(health, tensor, scanned);
    }
    health_find_odd_scales(health);
    if (!model->problems.count) /* a missing shard leaves gaps, and has been reported */
        health_find_gaps(health);
}

static int by_urgency(int a, int b, void *context) {
    const Finding *left = (const Finding *)context + a;
    const Finding *right = (const Finding *)context + b;
    return left->severity != right->severity ? COMPARE(left->severity, right->severity)
                                             : COMPARE(left->rule, right->rule);
}

static void sort_findings(Health *health) {
    int count = health->findings.count;
    int *order = mem_array(int, count);
    Finding *unsorted = arena_copy_vec(&health->arena, &health->findings);
    for (int i = 0; i < count; i++)
        order[i] = i;
    sort_indices(order, count, by_urgency, unsorted);
    for (int i = 0; i < count; i++)
        health->findings.items[i] = unsorted[order[i]];
    free(order);
}

Health *health_check(const Model *model, Progress *progress, Error *error) {
    Health *health = mem_new(Health);
    health->model = model;
    health->stats = arena_array(&health->arena, const Stats *, model_tensor_count(model));
    Check check = {health, {0}, arena_array(&health->arena, Scanned, model_tensor_count(model))};
    add_messages(health, &model->problems, RULE_DAMAGE);
    add_messages(health, &model->mismatches, RULE_MISMATCH);
    choose_tensors(&check);
    if (scan(&check, progress, error)) {
        judge(&check);
        sort_findings(health);
    } else {
        health_free(health);
        health = NULL;
    }
    vec_free(&check.tensors);
    return health;
}

void health_free(Health *health) {
    if (!health)
        return;
    vec_free(&health->findings);
    arena_free(&health->arena);
    free(health);
}
