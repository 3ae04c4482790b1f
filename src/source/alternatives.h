/* Tells the parts of a model from its alternatives, by names that no manifest explains.
 *
 * `encoder` and `decoder` are parts. `checkpoint-500` and `checkpoint-1000`, `vae` and `vae_old`,
 * or `llama-Q4_K_M` and `llama-Q8_0` are the same thing twice, and one of them stays. */
#pragma once

#include "base/arena.h"

typedef struct {
    const char *name; /* of a folder, or the stem of a file */
    bool is_minor;    /* it holds mere arrays, which displace no model */
    bool is_step;     /* a number at its end is a step, whatever that number is */
    bool dropped;     /* the result */
} Sibling;

/* At least one stays. A folder whose name is nothing but a mark, such as `original` or
 * `checkpoint-500`, is a whole model, and so never a part beside others. */
void alternatives_drop(Sibling *siblings, int count, bool are_folders);

/* Gives each the step of training that its name says, or NONE. Only the plainest kind counts, so
 * `step500-ema` is none beside `step500`; and none does if they are of several things. */
void alternatives_find_steps(const Sibling *siblings, int count, int64_t *steps);

typedef struct {
    size_t start, length;
} Spelling;

/* Where a name has its type, such as "UD-Q4_K_XL" or "bf16": the last, or a length of 0. */
Spelling alternatives_find_type(Arena *arena, const char *name);
