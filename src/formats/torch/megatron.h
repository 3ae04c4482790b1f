/* What Megatron adds to a distributed checkpoint. */
#pragma once

#include "formats/format.h"

/* Whether an entry is one rank's piece of something that is no tensor, as in "rng_state/shard_0_2".
 */
static inline bool megatron_names_object(const char *name) {
    return strstr(name, "/shard_");
}

/* Hints the files that it puts beside the table. */
void megatron_expect(const Load *load, const char *folder);

/* Whether the folder's metadata.json is Megatron's. */
bool megatron_wrote(const Load *load, const char *folder);

/* Says so if the first axis of the tensor runs over the layers. */
void megatron_mark_stacked(Model *model, Tensor *tensor, const char *name);

/* Older versions save the optimizer's state in blocks, each flattened: as the counts of blocks on
 * each axis, and then the elements of one. Gives such an array the true `shape`. */
bool megatron_unflatten(Array *array, Arena *arena, const int64_t *shape, int rank, Error *error);

/* Adds common.pt, where older versions keep the arguments and the iteration, if it is there. */
void megatron_load_common(Load *load, const char *folder);
