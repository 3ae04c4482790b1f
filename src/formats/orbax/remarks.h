/* What Orbax keeps beside a tree about some of its arrays: how they were sharded, and which are
 * PRNG keys. Each file is read only once an array may need it. */
#pragma once

#include "formats/orbax/tree.h"

/* Start as {tree, .load = load}. */
typedef struct {
    const Tree *tree;
    const Load *load;

    /* Private to remarks.c. */
    Arena arena;
    bool has_shardings, has_keys;
    Map by_key; /* in two scopes */
    Messages texts;
} Remarks;

/* The generator that an array is a key of, such as "threefry2x32"; or NULL. */
const char *remarks_key_kind(Remarks *remarks, const char *key, const Array *array);

/* Appends to a tensor's note. */
void remarks_add(Remarks *remarks, const char *key, int64_t chunks, const Array *array, Text *note);

void remarks_free(Remarks *remarks);
