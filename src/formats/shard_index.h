/* A Hugging Face shard index: JSON whose "weight_map" names the file of each tensor. */
#pragma once

#include "io/json.h"

typedef struct {
    /* Gets each entry. `shard` is NULL if the entry is no string. False stops the reading. */
    bool (*visit)(void *context, const Text *tensor, const char *shard, Error *error);
    void *context;
    Arena *arena; /* for the metadata */

    /* What was found. */
    bool is_index;
    const cJSON *metadata; /* or NULL */
} ShardIndexReading;

/* Reads the file in one pass and in flat memory, if it is an index. Fails if it looks like one and
 * cannot be read. */
bool shard_index_read(Bytes *bytes, ShardIndexReading *reading, Error *error);

/* True for a name like model.safetensors.index.json. */
bool shard_index_has_name(const char *path);
