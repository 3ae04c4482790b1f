#include "tensor/ahead.h"

enum {
    AHEAD_BYTES = 32 << 20,
    AHEAD_STEPS = 1 << 14, /* bounds it where tensors are tiny */
};

struct Ahead {
    int64_t steps;
    AheadNeeds *add_needs;
    void *context;
    const Array *array; /* these two are of ahead_of_runs */
    int64_t run;

    int64_t next;               /* the first step that has not been hinted */
    int64_t hinted;             /* bytes in all */
    int64_t after[AHEAD_STEPS]; /* a ring: what that had come to with each step */
    Needs needs;
};

Ahead *ahead_new(int64_t steps, AheadNeeds *add_needs, void *context) {
    Ahead *ahead = mem_new(Ahead);
    ahead->steps = steps;
    ahead->add_needs = add_needs;
    ahead->context = context;
    return ahead;
}

static void add_run_needs(void *context, int64_t step, Needs *needs) {
    const Ahead *ahead = context;
    int64_t first = step * ahead->run;
    array_add_run_needs(ahead->array, first, MIN(ahead->run, ahead->array->count - first), needs);
}

Ahead *ahead_of_runs(const Array *array, int64_t run) {
    if (!array_is_remote(array))
        return NULL;
    Ahead *ahead = ahead_new(ceil_div(array->count, run), add_run_needs, NULL);
    ahead->context = ahead;
    ahead->array = array;
    ahead->run = run;
    return ahead;
}

static void hint_next(Ahead *ahead) {
    ahead->needs.count = 0;
    ahead->add_needs(ahead->context, ahead->next, &ahead->needs);
    needs_expect(&ahead->needs);
    for (int i = 0; i < ahead->needs.count; i++)
        if (!ahead->needs.items[i].is_unsure)
            ahead->hinted = capped_add(ahead->hinted, ahead->needs.items[i].size);
    ahead->after[ahead->next++ % AHEAD_STEPS] = ahead->hinted;
}

void ahead_reach(Ahead *ahead, int64_t step) {
    if (!ahead)
        return;
    if (ahead->next <= step) {
        ahead->next = step;
        hint_next(ahead);
    }
    int64_t reached = ahead->after[step % AHEAD_STEPS];
    while (ahead->next < ahead->steps && ahead->next - step < AHEAD_STEPS &&
           ahead->hinted - reached < AHEAD_BYTES)
        hint_next(ahead);
}

void ahead_free(Ahead *ahead) {
    if (ahead)
        vec_free(&ahead->needs);
    free(ahead);
}
