/* A tensor of a model, in 48 bytes, since a model can have millions.
 *
 * Tensors that are alike share their traits, and a path is put together from the labels of the
 * modules above. tensor_path and tensor_array give a tensor traits of its own, with a path and a
 * reader, that last as long as the model. Whatever visits every tensor uses the other accessors,
 * which make nothing. Any thread may call any of them. */
#pragma once

#include "tensor/array.h"

#include <stdatomic.h>

typedef struct Model Model;

typedef enum { KIND_PARAMETER, KIND_BUFFER, KIND_ARRAY, KIND_COUNT, KIND_UNRECORDED } Kind;
typedef enum { TRAINABLE_UNRECORDED, TRAINABLE_NO, TRAINABLE_YES } Trainable;

extern const char *const kind_names[]; /* ends with NULL */

/* What a source says of a tensor. */
typedef struct {
    Array array;
    int64_t bytes;      /* as stored; for a packed weight, of all its pieces */
    const char *device; /* NULL when not recorded */
    const char *note;   /* something to know about its values, or NULL */

    /* The model's own. */
    const char *path; /* NULL in shared traits */
    Model *model;
} Traits;

typedef struct {
    const char *label; /* within its module; its name ends with it */
    int module;        /* these two change through model_move_tensor only */
    int file;          /* in Model.files, or NONE */
    int tied_to;       /* the tensor that has the same storage and is counted in its place */
    int piece_of;      /* the packed weight that it is a stored part of; pieces are not counted */
    Kind kind : 8;
    Trainable trainable : 8;
    bool kind_guessed : 1;
    bool label_is_path : 1;
    bool aliased : 1;   /* its name is not its path, but that of its module and then its label */
    bool undecoded : 1; /* it is packed, and its shape and values are those of what is stored */

    /* Private to src/model. */
    bool lies_in_file : 1;
    bool is_chained : 1;
    int next_in_chain;
    _Atomic(Traits *) traits;
    union { /* while the traits are shared */
        int64_t offset;
        const Reader *reader;
    };
} Tensor;

/* Asking. */

static inline const Traits *tensor_traits(const Tensor *tensor) {
    return atomic_load_explicit(&tensor->traits, memory_order_acquire);
}

/* Its type, shape and absence. It may have no reader: that is what tensor_array is for. */
static inline const Array *tensor_form(const Tensor *tensor) {
    return &tensor_traits(tensor)->array;
}

static inline int64_t tensor_bytes(const Tensor *tensor) {
    return tensor_traits(tensor)->bytes;
}

static inline const char *tensor_device(const Tensor *tensor) {
    return tensor_traits(tensor)->device;
}

static inline const char *tensor_note(const Tensor *tensor) {
    return tensor_traits(tensor)->note;
}

/* False when its shape is not known, or its source gives no size and its type has none. */
static inline bool tensor_is_sized(const Tensor *tensor) {
    const Array *form = tensor_form(tensor);
    bool type_has_size = form->dtype && form->dtype->block_bytes;
    return form->rank != NONE && (tensor_bytes(tensor) || !form->count || type_has_size);
}

/* Its values. */
const Array *tensor_array(const Tensor *tensor);

/* Unique in its model. */
const char *tensor_path(const Tensor *tensor);

/* Appends its path, and returns the whole text. */
const char *tensor_add_path(Text *text, const Tensor *tensor);

/* Its path, put together in `scratch` if need be, and then valid until that changes. */
const char *tensor_peek_path(const Tensor *tensor, Text *scratch);

/* The same two for its name, which is what text shows: its alias if it has one, or else its path.
 */
const char *tensor_add_name(Text *text, const Tensor *tensor);
const char *tensor_peek_name(const Tensor *tensor, Text *scratch);

/* Appends the path of its module and its label, whether or not that is its name. */
const char *tensor_add_place(Text *text, const Tensor *tensor);

/* Some start of its path, at least up to the first dot. */
const char *tensor_path_start(const Tensor *tensor);

bool tensor_has_path(const Tensor *tensor, const char *path, size_t length);

/* A copy in `arena` that has another note. It is in no model's list. */
Tensor *tensor_with_note(const Tensor *tensor, const char *note, Arena *arena);

/* Building, until model_finish. */

/* Sets its traits, sharing them with tensors that are alike. The shape and the texts are copied. */
void tensor_describe(Tensor *tensor, const Traits *traits);

/* The same for values that lie in its `file` from `offset` on, row-major and little-endian. They
 * get their reader when it is asked for. The caller has seen that the file holds them. */
void tensor_describe_stored(Tensor *tensor, const Traits *traits, int64_t offset);

/* For packed weights that are shown as stored. Every figure that counts them then says so. `why`,
 * as in "quantized in a way that is not known", starts the tensor's note. */
void tensor_mark_undecoded(Tensor *tensor, const char *why);

/* Traits of its own, to change in place. That costs several times the memory. */
Traits *tensor_edit(Tensor *tensor);
