#include "tensor/ahead.h"

enum {
    AHEAD_BYTES = 32 << 20,
    /* Hints come this many bytes at a time, to be merged where each step has a little of many
       files. */
    REFILL_BYTES = 8 << 20,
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
    Needs needs, previous;      /* of the last two steps that were hinted */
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

/* Steps of one tensor repeat some ranges, such as the ends of its chunks' archives. */
static bool is_repeated(const Ahead *ahead, int index) {
    if (index >= ahead->previous.count)
        return false;
    const ByteRange *now = &ahead->needs.items[index];
    const ByteRange *before = &ahead->previous.items[index];
    return now->bytes == before->bytes && now->offset == before->offset &&
           now->size == before->size;
}

static void hint_next(Ahead *ahead) {
    Needs older = ahead->previous;
    ahead->previous = ahead->needs;
    ahead->needs = older;
    ahead->needs.count = 0;
    ahead->add_needs(ahead->context, ahead->next, &ahead->needs);
    needs_expect(&ahead->needs);
    for (int i = 0; i < ahead->needs.count; i++)
        if (!ahead->needs.items[i].is_unsure && !is_repeated(ahead, i))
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
    if (ahead->hinted - reached > AHEAD_BYTES - REFILL_BYTES)
        return;
    while (ahead->next < ahead->steps && ahead->next - step < AHEAD_STEPS &&
           ahead->hinted - reached < AHEAD_BYTES)
        hint_next(ahead);
}

void ahead_free(Ahead *ahead) {
    if (!ahead)
        return;
    vec_free(&ahead->needs);
    vec_free(&ahead->previous);
    free(ahead);
}
