#include "ui/screens/plan_keys.h"

static const struct {
    Training training;
    bool checkpointing;
    int64_t lora;
} modes[] = {
    {TRAIN_NOT, false, 0},
    {TRAIN_ADAMW, false, 0},
    {TRAIN_ADAMW, true, 0},
    {TRAIN_ADAMW, true, 16},
};

/* After the last, the weights are as stored again. */
static const char *const types[] = {"bf16", "int8", "nf4", "q8_0", "q6_k", "q4_k", "f32", NULL};

static bool is_possible(const Workload *work) {
    return workload_check(work, &(Error){0});
}

static void next_type(Workload *work) {
    int at = work->packing ? text_index(work->packing->name, types) : NONE;
    do {
        at++;
        work->packing = types[at] ? packing_named(types[at], &(Error){0}) : NULL;
    } while (work->packing && !is_possible(work));
}

static void next_mode(Workload *work) {
    int next = 0;
    for (int i = 0; i < COUNT_OF(modes); i++)
        if (!modes[i].training == !work->training && !modes[i].lora == !work->lora &&
            modes[i].checkpointing == work->checkpointing)
            next = (i + 1) % COUNT_OF(modes);
    do { /* packed weights can only be adapted */
        if (!work->training || !modes[next].training)
            work->training = modes[next].training;
        work->checkpointing = modes[next].checkpointing;
        work->lora = modes[next].lora;
        work->mixed = work->mixed && work->training;
        next++;
    } while (!is_possible(work) && next < COUNT_OF(modes));
}

static int64_t scaled(int64_t count, bool grows, int64_t most) {
    return CLAMP(grows ? 2 * count : count / 2, 1, most);
}

bool plan_key_apply(Workload *work, Action action) {
    if (action == ACTION_LESS_CONTEXT || action == ACTION_MORE_CONTEXT) {
        if (work->context)
            work->context = scaled(work->context, action == ACTION_MORE_CONTEXT, MOST_CONTEXT);
    } else if (action == ACTION_LESS_BATCH || action == ACTION_MORE_BATCH) {
        work->batch = scaled(workload_batch(work), action == ACTION_MORE_BATCH, MOST_BATCH);
    } else if (action == ACTION_WEIGHT_TYPE) {
        next_type(work);
    } else if (action == ACTION_MODE) {
        next_mode(work);
    } else if (action == ACTION_SPLIT) {
        work->split = split_names[work->split + 1] ? work->split + 1 : SPLIT_LAYERS;
    } else {
        return false;
    }
    work->asked = true;
    return true;
}
