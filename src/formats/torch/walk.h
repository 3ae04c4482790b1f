/* A walk through a checkpoint's pickle, which turns its tensors into the model's and the rest into
 * metadata. A value's path is the keys that lead to it, joined with dots. */
#pragma once

#include "formats/format.h"
#include "formats/torch/archive.h"

/* Adds the checkpoint in `bytes`, which is a part of the load's file, under the path `name`.
 * `expansion` starts at 0, and holds the parts of one file to one limit. */
bool torch_load_part(Load *load, Bytes *bytes, const char *name, int64_t *expansion, Error *error);

/* Adds the whole of a file that load_open_beside has opened, under `name`, which may be "". */
bool torch_load_beside(Load *load, const char *name, Error *error);

/* Adds the layout and the imports of the archive's pickle to the metadata. */
void torch_describe_pickle(Load *load, const Archive *archive);

/* shares.c: says so if the load's file, whose tensors start at `first_tensor`, holds only one
 * rank's share of a model. */
void torch_doubt_share(Load *load, const Pickled *root, int first_tensor);

/* The same for tensors that were read from the slices of a model, which has `slices` of them. */
void torch_doubt_slices(Load *load, const char *path, int64_t slices, int tensors);

/* The `absence` of a tensor that could not be read for this reason. */
const char *walk_absence(const Error *error);

/* The rest is shared by the files that do the walking. */

/* What holds for all that lies inside a value. */
typedef struct {
    Kind kind; /* of its tensors */
    bool kind_guessed;
    bool in_attribute; /* of a module, and so often a second way to what is listed already */
    bool is_private;   /* only its tensors are of interest */
    bool only_mentions_tensors; /* in the metadata: they are no part of the model */
} Scope;

/* Where a value lies. */
typedef struct Place {
    struct Place *outer;
    Pickled *value;
    const char *key;
    int index; /* among the items of `outer` */
    int depth;
    Scope scope;
    Meta *meta; /* for what lies inside; made on first use, so that tensors leave no empty group */
} Place;

typedef struct {
    Bytes *bytes;
    StorageId id;
} Embedded;

typedef struct {
    Load *load;
    Archive *archive;
    Error *error;
    Text path;
    int first_tensor;
    int64_t budget;            /* what the walk may still make, in bytes */
    int loops;                 /* references to an enclosing value */
    int cut;                   /* tensors past the end of the file */
    int64_t listed, shortened; /* items of lists in the metadata; lists that lost some */
    int64_t sparse_values;     /* stored ones, of all its sparse tensors */
    bool too_deep, contains_itself;
    Map ties;          /* from what a tensor views to the first that does */
    Map embedded_keys; /* storages that are files within the pickle */
    VEC(Embedded) embedded;
    struct Script *script; /* or NULL */
} Walker;

/* Each fails only at a limit, or when the work is cancelled. Damage is a problem of the model. */

/* Walks `archive->pickle` from `name`, which may be "". */
bool walk_archive(Load *load, Archive *archive, const char *name, Error *error);

/* The steps of that, for a file that is walked in pieces. Every walk that begins must end: the
 * last takes and returns whether it went well. */
void walk_begin(Walker *walker, Load *load, Archive *archive, Error *error);
bool walk_pickle(Walker *walker, const char *name, Scope scope);
bool walk_end(Walker *walker, bool ok);

/* Makes another pickle, which views the same storages, the archive's. */
bool walk_next_pickle(Walker *walker, Bytes *source);

/* Walks the item `value`, whose key is `key` or else `index`. */
bool walk_item(Walker *walker, Place *outer, const Pickled *key, int index, Pickled *value,
               Scope scope);

bool walk_spend(Walker *walker, int64_t bytes);

/* The module at the walker's path, made if it is new. */
Module *walk_module_here(Walker *walker);

/* Adds the value at `place` to the metadata. NULL where that is not wanted. */
Meta *walk_add_meta(Walker *walker, Place *place, MetaKind kind, const char *text);

/* plain.c: numbers, text and other values that take one line of the metadata. Sets `*taken` if
 * the value is one. */
bool walk_plain(Walker *walker, Place *place, bool *taken);

/* tensors.c */
bool walk_tensor(Walker *walker, const Place *place);

/* sparse.c: gives the tensor dense values, if it can. Its pieces are the model's last tensors:
 * values, perhaps compressed indices, and indices. `layout` is as in "torch.sparse_csr". */
void walk_sparse(Walker *walker, int index, const char *layout);

/* modules.c */
bool is_module(Walker *walker, const Pickled *value);
bool walk_module(Walker *walker, Place *place);
