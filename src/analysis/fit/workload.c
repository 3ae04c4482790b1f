#include "analysis/fit/workload.h"

#include "base/number.h"

enum { MOST_RANK = 1 << 16 };

typedef enum {
    OPTION_CONTEXT,
    OPTION_BATCH,
    OPTION_DTYPE,
    OPTION_CACHE_DTYPE,
    OPTION_TRAIN,
    OPTION_MIXED,
    OPTION_LORA,
    OPTION_CHECKPOINTING,
    OPTION_SPLIT,
    OPTION_RESERVE,
} WorkloadOption;

const char *const workload_options[] = {"context", "batch",   "dtype", "cache-dtype",
                                        "train",   "mixed",   "lora",  "checkpointing",
                                        "split",   "reserve", NULL};
const char *const training_names[] = {"sgd", "adamw", "adamw8bit", "muon", NULL};
const char *const split_names[] = {"layers", "tensor", "fsdp", NULL};

static int64_t unit_of(const char *suffix) {
    if (!*suffix)
        return 1;
    if (!suffix[1] && strchr("kK", *suffix))
        return KILO;
    return !suffix[1] && strchr("mM", *suffix) ? (int64_t)KILO * KILO : 0;
}

static bool read_count(const char *option, const char *value, const char *example, int64_t most,
                       int64_t *count, Error *error) {
    size_t digits = strspn(value, "0123456789");
    int64_t number = capped_mul(strtoll(value, NULL, 10), unit_of(value + digits));
    if (!digits || number < 1 || number > most)
        return fail(error, "--%s takes a whole number from 1 to %s, as in %s; not '%s'", option,
                    number_grouped(most).text, example, value);
    *count = number;
    return true;
}

static bool read_training(Workload *work, const char *value, Error *error) {
    int index = text_index(value, training_names);
    if (index == NONE)
        return fail(error, "--train takes sgd|adamw|adamw8bit|muon, not '%s'", value);
    work->training = TRAIN_SGD + index;
    return true;
}

static bool read_split(Workload *work, const char *value, Error *error) {
    int index = text_index(value, split_names);
    if (index == NONE)
        return fail(error, "--split takes layers|tensor|fsdp, not '%s'", value);
    work->split = index;
    return true;
}

static bool read_cache_dtype(Workload *work, const char *value, Error *error) {
    const DType *dtype = packing_find_dtype(value);
    if (!dtype || !dtype->block_bytes || text_equal(dtype->name, "bool"))
        return fail(error,
                    "--cache-dtype takes a dtype such as f32, bf16, f16, fp8, q8_0 or q4_0, "
                    "not '%s'",
                    value);
    work->cache_dtype = dtype;
    return true;
}

static bool read_reserve(Workload *work, const char *value, Error *error) {
    work->has_reserve = true;
    return number_parse_bytes(value, &work->reserve) ||
           fail(error, "--reserve takes a size, as in 512MiB or 0; not '%s'", value);
}

bool workload_set(Workload *work, const char *option, const char *value, Error *error) {
    int index = text_index(option, workload_options);
    bool is_switch = index == OPTION_MIXED || index == OPTION_CHECKPOINTING;
    if (index == NONE)
        return fail(error, "unknown option --%s", option);
    if (is_switch != !value)
        return fail(error, "--%s %s", option, is_switch ? "takes no value" : "needs a value");
    work->asked = true;
    work->mixed |= index == OPTION_MIXED;
    work->checkpointing |= index == OPTION_CHECKPOINTING;
    switch (value ? index : NONE) {
    case OPTION_CONTEXT:
        return read_count(option, value, "4096 or 32k", MOST_CONTEXT, &work->context, error);
    case OPTION_BATCH:
        return read_count(option, value, "4", MOST_BATCH, &work->batch, error);
    case OPTION_LORA:
        return read_count(option, value, "16", MOST_RANK, &work->lora, error);
    case OPTION_DTYPE:
        work->packing = packing_named(value, error);
        return work->packing;
    case OPTION_CACHE_DTYPE:
        return read_cache_dtype(work, value, error);
    case OPTION_TRAIN:
        return read_training(work, value, error);
    case OPTION_SPLIT:
        return read_split(work, value, error);
    case OPTION_RESERVE:
        return read_reserve(work, value, error);
    default:
        return true;
    }
}

bool workload_read(Workload *work, char *const *words, int count, Error *error) {
    Text option = {0};
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        const char *word = words[i] + strspn(words[i], "-");
        const char *value = strchr(word, '=');
        text_clear(&option);
        text_append(&option, word, strcspn(word, "="));
        int index = text_index(text_string(&option), workload_options);
        bool is_switch = index == OPTION_MIXED || index == OPTION_CHECKPOINTING;
        if (value)
            value++;
        else if (!is_switch && i + 1 < count)
            value = words[++i];
        ok = workload_set(work, text_string(&option), value, error);
    }
    text_free(&option);
    return ok;
}

bool workload_check(const Workload *work, Error *error) {
    const char *for_training = NULL;
    if (work->mixed)
        for_training = "mixed";
    if (work->checkpointing)
        for_training = "checkpointing";
    if (work->lora)
        for_training = "lora";
    if (for_training && !work->training)
        return fail(error, "--%s is for training; add --train adamw", for_training);
    if (work->training && !work->lora && work->packing && work->packing->kind != PACKING_PLAIN)
        return fail(error, "weights in %s cannot be trained; add --lora 16, or use --dtype bf16",
                    work->packing->name);
    return true;
}

static void add_count(Text *text, const char *option, int64_t count) {
    bool is_round = count % KILO == 0;
    text_addf(text, " --%s %lld%s", option, (long long)(is_round ? count / KILO : count),
              is_round ? "k" : "");
}

void workload_add_size(Text *text, int64_t bytes) {
    static const char *const units[] = {"", "KiB", "MiB", "GiB", "TiB"};
    int unit = 0;
    for (; bytes && bytes % KILO == 0 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= KILO;
    text_addf(text, "%lld%s", (long long)bytes, units[unit]);
}

void workload_add_flags(Text *text, const Workload *work, const Workload *base) {
    size_t start = text->length;
    if (work->context != base->context)
        add_count(text, "context", work->context);
    if (work->batch != base->batch)
        add_count(text, "batch", work->batch);
    if (work->packing != base->packing)
        text_addf(text, " --dtype %s", work->packing->name);
    if (work->cache_dtype != base->cache_dtype)
        text_addf(text, " --cache-dtype %s", work->cache_dtype->name);
    if (work->training != base->training)
        text_addf(text, " --train %s", training_names[work->training - TRAIN_SGD]);
    if (work->mixed != base->mixed)
        text_add(text, " --mixed");
    if (work->lora != base->lora)
        add_count(text, "lora", work->lora);
    if (work->checkpointing != base->checkpointing)
        text_add(text, " --checkpointing");
    if (work->has_reserve != base->has_reserve) {
        text_add(text, " --reserve ");
        workload_add_size(text, work->reserve);
    }
    bool asks_no_more = text->length == start && work->asked != base->asked;
    if (work->split != base->split || asks_no_more)
        text_addf(text, " --split %s", split_names[work->split]);
}

int64_t workload_reserve(const Workload *work) {
    return work->has_reserve ? work->reserve : INT64_C(1) << 30;
}
