/* PyTorch's element types, and its tensors as views of storages. */
#pragma once

#include "formats/pickle/pickle.h"
#include "tensor/array.h"

typedef struct {
    const char *name;    /* as in torch.float32 */
    const char *storage; /* as in torch.FloatStorage, or NULL */
    int exported;        /* its number in a .pt2 archive, or 0 */
    DTypeId stored;
    const DType *quantized; /* the type of its values, if `stored` holds only their codes */
    const char *note;
} TorchType;

/* Each is NULL for a type that is not known. Names may start with their module. */
const TorchType *torch_type_named(const char *name);
const TorchType *torch_type_stored_in(const char *storage_class);
const TorchType *torch_type_exported(int64_t number);

typedef struct {
    const char *key, *device;
    const char *class_name;
    const TorchType *type; /* or NULL */
    int64_t count;         /* of elements */
    int64_t first;         /* where it starts, if it is a part of the storage `key` */
    int64_t number;        /* what a torch.package has in place of a key; or NONE */
} StorageId;

/* Its strings belong to the pickle. */
typedef struct {
    StorageId storage;
    const char *type_name;
    const TorchType *type; /* or NULL */
    int64_t first, shape[LIMIT_RANK + 1], strides[LIMIT_RANK + 1];
    int rank;
    bool requires_grad, conjugated, negated;
} View;

/* False unless the value stands for a storage. */
bool torch_storage_id(const Pickled *persistent, StorageId *id);

/* Reads the arguments of _rebuild_tensor, its later versions or _rebuild_qtensor. The first, the
 * storage, is in `view` already. */
bool torch_view_read(View *view, const char *rebuilder, const Pickled *arguments, Error *error);

/* The same for a whole pickled tensor or parameter. */
bool torch_view_of(const Pickled *value, View *view, Error *error);

/* Gives the array the view's shape, its stored type if that is known, and a reader unless `bytes`
 * is NULL. If the values do not lie inside `bytes` it gives it an absence, and fails. */
bool torch_view_attach(const View *view, Array *array, Arena *arena, Bytes *bytes, bool big_endian,
                       Error *error);

/* What the view takes of its storage: an expanded axis counts once. */
int64_t torch_view_bytes(const View *view, const Array *array);

/* Equal for views of the same values. Disjoint slices share a storage too, and are not tied. */
const char *torch_view_identity(const View *view, Arena *arena, uintptr_t storage);

/* Makes a readable array show its values conjugated or negated, if the view says so. */
void torch_apply_signs(const View *view, Array *array, Arena *arena);

/* Values are (code - zero point) * scale, with one of each or one for each index of `axis`. */
typedef struct {
    Array scales, zero_points;
    int axis; /* or NONE */
} Quantizer;

/* Makes a readable array of codes show the values that they stand for. */
void torch_apply_quantizer(const Quantizer *quantizer, const DType *dtype, Array *array,
                           Arena *arena);
