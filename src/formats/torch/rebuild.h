/* Works out what PyTorch's _rebuild_ functions would make of their arguments. */
#pragma once

#include "formats/torch/walk.h"

enum { MOST_PARTS = 16 };

typedef struct {
    Array array;
    int64_t bytes;
    const char *device, *note; /* the device belongs to the pickle */
    const char *identity;      /* equal for tensors of the same stored values; or NULL */
    const char *sparse_layout; /* NULL unless it is sparse */
    const char *class_name;    /* of a subclass that wraps other tensors */
    const Pickled *attributes; /* of that, or NULL */
    bool is_parameter, requires_grad, is_numpy;
    /* The tensors that a sparse, nested or wrapped one is stored as. */
    struct {
        const char *name;
        const Pickled *value;
    } parts[MOST_PARTS];
    int part_count;
} Rebuilt;

/* A tensor, a parameter, a storage or a NumPy array. */
bool is_tensor(const Walker *walker, const Pickled *value);

/* On failure `rebuilt` still has what could be worked out. */
bool rebuild(Walker *walker, const Pickled *value, Rebuilt *rebuilt, Error *error);

/* Records what a subclass at `path` needs to be decoded, in the metadata. Fails at a limit. */
bool walk_subclass(Walker *walker, const char *path, const Rebuilt *rebuilt);
