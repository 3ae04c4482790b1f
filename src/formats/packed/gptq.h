/* GPTQ and AWQ: weight[output, input] = (code - zero) * scale, with a zero and a scale for each
 * output and group of inputs. All pieces have the inputs, or their groups, as their first axis.
 * GPTQ fills a word of `qweight` with inputs and AWQ with outputs; `qzeros` has outputs in both. */
#pragma once

#include "formats/packed/reader.h"

enum { WORD_BITS = 32 }; /* so this many fields are a whole number of words, whatever their width */

typedef enum {
    ZEROS_AS_STORED,
    ZEROS_LESS_ONE,
    ZEROS_LESS_ONE_BY_WORD, /* GPTQModel subtracts from whole words, so a 0 borrows from the next */
} Zeros;

/* It reads the weight as it is stored, [inputs, outputs]. */
typedef struct {
    Packed packed;
    int zeros, scales, g_idx;
    int64_t outputs, inputs, groups;
    int64_t group_size; /* with a `g_idx`, what it would be if the groups were even and in order */
    int bits;
    bool awq;
    Zeros zeros_stored;
} Grouped;

extern const PackedOps grouped_ops;

static inline int64_t words_for(int64_t fields, int bits) {
    return ceil_div(fields * bits, WORD_BITS);
}
