/* What is to be done with a model: the options of `plan` that ask whether it will fit. */
#pragma once

#include "analysis/fit/packing.h"

typedef enum { TRAIN_NOT, TRAIN_SGD, TRAIN_ADAMW, TRAIN_ADAMW_8BIT, TRAIN_MUON } Training;
typedef enum { SPLIT_LAYERS, SPLIT_TENSOR, SPLIT_FSDP } Split;

extern const char *const training_names[]; /* from TRAIN_SGD on; each list ends with NULL */
extern const char *const split_names[];
extern const char *const workload_options[]; /* without their dashes */

enum { KILO = 1024, MOST_CONTEXT = 1 << 30, MOST_BATCH = 1 << 20, MOST_DEVICES = 4096 };

/* All zeros asks nothing. */
typedef struct {
    bool asked;
    int64_t context, batch, lora; /* 0 if not given */
    const Packing *packing;       /* NULL for the weights as they are */
    const DType *cache_dtype;     /* NULL for the model's own */
    Training training;
    Split split;
    bool mixed, checkpointing;
    bool has_reserve;
    int64_t reserve;
} Workload;

/* Sets one of workload_options. `value` is NULL for a switch. */
bool workload_set(Workload *work, const char *option, const char *value, Error *error);

/* The same for words such as "--context", "32k", "--mixed" and "--lora=16". */
bool workload_read(Workload *work, char *const *words, int count, Error *error);

/* Fails on options that contradict each other. */
bool workload_check(const Workload *work, Error *error);

/* Appends " --context 32k" and so on, for what differs from `base`. */
void workload_add_flags(Text *text, const Workload *work, const Workload *base);

static inline int64_t workload_batch(const Workload *work) {
    return MAX(work->batch, 1);
}

/* What an accelerator keeps free. */
int64_t workload_reserve(const Workload *work);

/* Appends a size as an option takes it, with every byte: "24GiB". */
void workload_add_size(Text *text, int64_t bytes);
