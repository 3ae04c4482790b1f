/* The longest context that fits, and the changes that would make a workload fit. Nothing is offered
 * that has not been planned. */
#include "analysis/fit/reckoning.h"

enum { USUAL_RANK = 16, ROUNDED_FROM = 4 * KILO, SHORTEST_USEFUL = 2 * KILO, MOST_ADDED = 1024 };

typedef struct {
    const Fit *fit;
    Workload work;
    int device_count;
    int64_t in_use; /* by its last trial */
} Setup;

static bool fits(Setup *setup) {
    Trial trial = fit_try(setup->fit, &setup->work, setup->device_count, NULL);
    setup->in_use = trial.fullest;
    return trial.fits;
}

static bool spike_fits(Setup *setup) {
    return fit_try(setup->fit, &setup->work, setup->device_count, NULL).spike_fits;
}

/* The largest value up to `most` for which `holds`, or 0. It is left in `*value`. */
static int64_t largest(Setup *setup, int64_t *value, int64_t most, bool (*holds)(Setup *)) {
    int64_t low = 0;
    int64_t high = most + 1;
    while (high - low > 1) {
        bool is_climbing = high > most && low < most / 16;
        *value = is_climbing ? MAX(low * 16, 1) : low + (high - low) / 2;
        if (holds(setup))
            low = *value;
        else
            high = *value;
    }
    *value = low;
    return low;
}

static Setup as_asked(const Fit *fit) {
    return (Setup){fit, fit->question.workload, fit->question.device_count, 0};
}

void search_limits(const Fit *fit, FitAnswer *answer) {
    Setup setup = as_asked(fit);
    answer->max_context = largest(&setup, &setup.work.context, MOST_CONTEXT, fits);
    if (answer->max_context == MOST_CONTEXT && answer->is_limit_unsure)
        answer->max_context = NONE; /* what grows with it is what is not known */
    answer->safe_context = answer->max_context;
    if (setup.work.training && answer->max_context != NONE)
        answer->safe_context =
            largest(&setup, &setup.work.context, answer->max_context, spike_fits);
}

/* Each of these makes its change, no larger than it takes to fit or else as large as is sensible.
 * False if it has none to make. */
typedef bool Change(Setup *setup);

/* With room for the spike, if any size has that. */
static int64_t largest_safe(Setup *setup, int64_t *value, int64_t most) {
    int64_t safe = setup->work.training ? largest(setup, value, most, spike_fits) : 0;
    return safe ? safe : largest(setup, value, most, fits);
}

static bool shorten_context(Setup *setup) {
    int64_t asked = setup->work.context;
    if (asked <= 1)
        return false;
    int64_t context = largest_safe(setup, &setup->work.context, asked - 1);
    if (context >= ROUNDED_FROM)
        setup->work.context -= context % KILO;
    if (!context)
        setup->work.context = MIN(asked, SHORTEST_USEFUL);
    return setup->work.context != asked;
}

static bool shrink_batch(Setup *setup) {
    if (setup->work.batch <= 1)
        return false;
    int64_t batch = largest_safe(setup, &setup->work.batch, setup->work.batch - 1);
    setup->work.batch = MAX(batch, 1);
    return true;
}

static bool add_checkpointing(Setup *setup) {
    bool helps = setup->work.training && !setup->work.checkpointing;
    setup->work.checkpointing |= helps;
    return helps;
}

static bool narrow_optimizer(Setup *setup) {
    bool helps = setup->work.training == TRAIN_ADAMW && !setup->work.lora;
    if (helps)
        setup->work.training = TRAIN_ADAMW_8BIT;
    return helps;
}

static bool add_adapters(Setup *setup) {
    bool helps = setup->work.training && !setup->work.lora;
    if (helps)
        setup->work.lora = USUAL_RANK;
    return helps;
}

/* Takes the first candidate that fits, or else the one that needs least. */
static bool take_if_less(Setup *setup, Setup candidate) {
    bool is_enough = fits(&candidate);
    if (is_enough || candidate.in_use < setup->in_use)
        *setup = candidate;
    return is_enough;
}

static bool narrow_cache(Setup *setup) {
    static const char *const for_llama_cpp[] = {"q8_0", "q4_0", NULL};
    static const char *const for_others[] = {"bf16", "f8e4m3", NULL};
    const DType *before = setup->work.cache_dtype;
    const char *const *name =
        fit_uses_llama_cpp(setup->fit, &setup->work) ? for_llama_cpp : for_others;
    for (bool done = setup->work.training || fits(setup); *name && !done; name++) {
        Setup candidate = *setup;
        candidate.work.cache_dtype = dtype_named(*name);
        done = take_if_less(setup, candidate);
    }
    return setup->work.cache_dtype != before;
}

static bool narrow_weights(Setup *setup) {
    static const char *const for_llama_cpp[] = {"q8_0", "q6_k", "q5_k", "q4_k", "q3_k", NULL};
    static const char *const for_others[] = {"bf16", "int8", "nf4", NULL};
    static const char *const for_training[] = {"bf16", NULL};
    const Packing *before = setup->work.packing;
    const char *const *name =
        fit_uses_llama_cpp(setup->fit, &setup->work) ? for_llama_cpp : for_others;
    if (setup->work.training && !setup->work.lora)
        name = for_training;
    for (bool done = fits(setup); *name && !done; name++) {
        Setup candidate = *setup;
        candidate.work.packing = packing_named(*name, &(Error){0});
        done = take_if_less(setup, candidate);
    }
    return setup->work.packing != before;
}

/* Devices that share each layer are equally full, however large a layer is. */
static bool share_layers(Setup *setup) {
    const BlueprintStack *main = setup->fit->main;
    bool heads_divide = main && main->heads > 0 && !uneven_heads(main, setup->device_count);
    Split before = setup->work.split;
    if (setup->device_count == 1 || !setup->fit->question.deals_sites)
        return false;
    Setup candidate = *setup;
    candidate.work.split = setup->work.training ? SPLIT_FSDP : SPLIT_TENSOR;
    if (!fits(setup) && (candidate.work.split != SPLIT_TENSOR || heads_divide))
        take_if_less(setup, candidate);
    return setup->work.split != before;
}

/* True for the devices that NxSIZE stands for. */
static bool are_numbered_and_alike(const FitQuestion *question) {
    Text name = {0};
    bool alike = question->deals_sites;
    for (int i = 0; alike && i < question->device_count; i++) {
        text_clear(&name);
        text_addf(&name, "cuda:%d", i);
        alike = text_equal(question->devices[i].name, text_string(&name)) &&
                question->devices[i].capacity == question->devices[0].capacity;
    }
    text_free(&name);
    return alike;
}

/* One more at a time up to a machine's eight, then a machine at a time, then twice as many. */
static int next_device_count(const Setup *setup) {
    enum { MACHINE = 8, CLUSTER = 64 };
    int count = setup->device_count;
    if (setup->work.split == SPLIT_TENSOR || count >= CLUSTER)
        return 2 * count;
    return count < MACHINE ? count + 1 : (count / MACHINE + 1) * MACHINE;
}

static bool add_devices(Setup *setup) {
    const BlueprintStack *main = setup->fit->main;
    if (!are_numbered_and_alike(&setup->fit->question))
        return false;
    Setup more = *setup;
    while (more.device_count < MOST_ADDED) {
        more.device_count = next_device_count(&more);
        if (more.work.split == SPLIT_TENSOR && main && uneven_heads(main, more.device_count))
            return false;
        if (fits(&more)) {
            *setup = more;
            return true;
        }
    }
    return false;
}

static void offer(const Setup *setup, FitAnswer *answer) {
    const FitQuestion *question = &setup->fit->question;
    Text flags = {0};
    workload_add_flags(&flags, &setup->work, &question->workload);
    if (setup->device_count != question->device_count) {
        text_addf(&flags, " --capacity %dx", setup->device_count);
        workload_add_size(&flags, question->devices[0].capacity);
    }
    Trial trial = fit_try(setup->fit, &setup->work, setup->device_count, NULL);
    if (flags.length)
        vec_push(&answer->remedies,
                 {arena_string(&answer->arena, flags.data + 1), trial.fullest, trial.spike_fits});
    text_free(&flags);
}

/* From the least loss to the most. */
static Change *const changes[] = {share_layers,   add_checkpointing, narrow_optimizer,
                                  shrink_batch,   narrow_cache,      add_adapters,
                                  narrow_weights, shorten_context};

/* Makes the changes that are marked, in turn, until it fits. Those not made lose their mark. */
static bool combine(Setup *setup, bool *marked) {
    bool is_enough = false;
    for (int i = 0; i < COUNT_OF(changes); i++) {
        marked[i] = marked[i] && !is_enough && changes[i](setup);
        is_enough = is_enough || (marked[i] && fits(setup));
    }
    return is_enough;
}

/* As few changes as will do together. */
static void offer_combined(const Fit *fit, FitAnswer *answer) {
    bool marked[COUNT_OF(changes)];
    memset(marked, true, sizeof marked);
    Setup best = as_asked(fit);
    if (!combine(&best, marked))
        return;
    for (int i = 0; i < COUNT_OF(changes); i++) {
        bool fewer[COUNT_OF(changes)];
        memcpy(fewer, marked, sizeof fewer);
        fewer[i] = false;
        Setup setup = as_asked(fit);
        bool is_spare =
            marked[i] && combine(&setup, fewer) && setup.work.context >= best.work.context;
        if (is_spare) {
            best = setup;
            memcpy(marked, fewer, sizeof marked);
        }
    }
    offer(&best, answer);
}

void search_remedies(const Fit *fit, FitAnswer *answer) {
    bool keeps_context = false;
    for (int i = 0; i < COUNT_OF(changes); i++) {
        Setup setup = as_asked(fit);
        if (changes[i](&setup) && fits(&setup)) {
            offer(&setup, answer);
            keeps_context |= changes[i] != shorten_context;
        }
    }
    if (!keeps_context)
        offer_combined(fit, answer);
    Setup setup = as_asked(fit);
    if (add_devices(&setup))
        offer(&setup, answer);
    answer->lacks_remedy = !answer->remedies.count;
}
