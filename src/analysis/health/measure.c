/* The one scan of a check. A stack of experts is read expert by expert, and summed up after. */
#include "analysis/health/rules.h"
#include "architecture/purpose.h"
#include "tensor/entry.h"

enum {
    SMALLEST_EXPERT = 16,   /* values; the scale of fewer says nothing */
    MOST_EXPERTS = 1 << 19, /* in all of a model's stacks, to bound the memory */
};

typedef struct {
    Check *check;
    VEC(const Array *) arrays;
    VEC(Scanned *) results; /* for each array */
    int experts;
    Arena views;
} Plan;

static bool is_read_by_expert(const Plan *plan, const Tensor *tensor, const Array *array) {
    if (array->rank != 3 || plan->check->file || tensor->undecoded || !array->count)
        return false;
    int64_t experts = array->shape[0];
    bool is_cheaper_whole = array->reader->ops->stats; /* a process works them out itself */
    return experts > 1 && experts <= MOST_EXPERTS - plan->experts &&
           array->count / experts >= SMALLEST_EXPERT && !is_cheaper_whole &&
           purpose_is_expert_stack(plan->check->model, tensor);
}

static void add_tensor(Plan *plan, int index) {
    const Tensor *tensor = model_tensor(plan->check->model, index);
    const Array *array = tensor_array(tensor);
    Measured *measured = &plan->check->measured[index];
    if (!is_read_by_expert(plan, tensor, array)) {
        vec_push(&plan->arrays, array);
        vec_push(&plan->results, &measured->whole);
        return;
    }
    measured->experts = arena_array(&plan->check->health->arena, Scanned, array->shape[0]);
    for (int64_t expert = 0; expert < array->shape[0]; expert++) {
        vec_push(&plan->arrays, entry_view(&plan->views, array, expert));
        vec_push(&plan->results, &measured->experts[expert]);
        plan->experts++;
    }
}

static void keep(void *context, int index, const Scanned *scanned) {
    Plan *plan = context;
    Scanned *kept = plan->results.items[index];
    *kept = *scanned;
    if (scanned->failure)
        kept->failure = arena_string(&plan->check->health->arena, scanned->failure);
}

static void move_positions(Stats *stats, int64_t start) {
    int64_t *positions[] = {&stats->min_at, &stats->max_at, &stats->nan_at, &stats->inf_at};
    for (int i = 0; i < COUNT_OF(positions); i++)
        if (*positions[i] != NONE)
            *positions[i] += start;
}

/* Positions become those in the whole stack. */
static void sum_up_experts(Measured *measured, const Array *form) {
    int count = (int)form->shape[0];
    double *scales = mem_array(double, count);
    int scaled = 0;
    measured->whole.stats = stats_none();
    for (int i = 0; i < count && !measured->whole.failure; i++) {
        Scanned *expert = &measured->experts[i];
        measured->whole.failure = expert->failure;
        if (expert->failure)
            break;
        move_positions(&expert->stats, i * (form->count / count));
        stats_merge(&measured->whole.stats, &expert->stats);
        if (health_scale_of(&expert->stats) > 0)
            scales[scaled++] = health_scale_of(&expert->stats);
    }
    sort_reals(scales, scaled);
    measured->scale = scaled ? scales[(scaled - 1) / 2] : 0;
    free(scales);
}

bool health_measure(Check *check, Progress *progress, Error *error) {
    Plan plan = {.check = check};
    for (int i = 0; i < check->tensors.count; i++)
        add_tensor(&plan, check->tensors.items[i]);
    bool of_weights = !check->file;
    bool ok =
        scan_arrays(plan.arrays.items, plan.arrays.count, of_weights, keep, &plan, progress, error);
    for (int i = 0; ok && i < check->tensors.count; i++) {
        int tensor = check->tensors.items[i];
        Measured *measured = &check->measured[tensor];
        if (measured->experts)
            sum_up_experts(measured, tensor_form(model_tensor(check->model, tensor)));
        else if (!measured->whole.failure)
            measured->scale = health_scale_of(&measured->whole.stats);
    }
    vec_free(&plan.arrays);
    vec_free(&plan.results);
    arena_free(&plan.views);
    return ok;
}
