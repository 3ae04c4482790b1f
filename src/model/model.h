/* The one thing that every source becomes and every view is a function of.
 *
 * A loader adds to a new model, and model_finish seals it. From then on it does not change, so
 * threads share it without locks. Things refer to each other by index; NONE names nothing. */
#pragma once

#include "base/map.h"
#include "io/file.h"
#include "model/meta.h"
#include "tensor/array.h"

#include <stdatomic.h>

typedef enum { KIND_PARAMETER, KIND_BUFFER, KIND_ARRAY, KIND_COUNT, KIND_UNRECORDED } Kind;
typedef enum { TRAINABLE_UNRECORDED, TRAINABLE_NO, TRAINABLE_YES } Trainable;

extern const char *const kind_names[]; /* ends with NULL */

typedef struct {
    const char *path;  /* unique */
    const char *label; /* within its module */
    Array array;
    int64_t bytes;      /* as stored; for a packed weight, of all its pieces */
    const char *device; /* NULL when not recorded */
    const char *note;   /* something to know about its values, or NULL */
    int module;
    int file;     /* in Model.files, or NONE */
    int tied_to;  /* the tensor that has the same storage and is counted in its place */
    int piece_of; /* the packed weight that it is a stored part of; pieces are not counted */
    Kind kind : 8;
    Trainable trainable : 8;
    bool kind_guessed;
} Tensor;

/* Sums over tensors. Tied tensors add to `tensors` and `tied` only; pieces add to nothing. */
typedef struct {
    int64_t elements, by_kind[KIND_COUNT], trainable, tied, bytes;
    int tensors;
    int unfrozen, frozen; /* parameters that are recorded as trainable, and as not */
    int absent, unshaped; /* tensors without values; those of unknown shape, which add nothing */
} Totals;

typedef struct {
    const char *label;  /* its part of the path; the model's name for the root */
    const char *type;   /* or NULL */
    const char *config; /* as in "in_features=784, bias=True", or NULL */
    int parent, depth;
    bool type_guessed;

    /* Set by model_finish. */
    int first, own, end; /* in Model.order: its own tensors [first, own), all inside [first, end) */
    int run; /* how many like siblings start here: 1 if it stands alone, 0 if it continues a run */
    int child_count, *children;
    uint64_t signature; /* equal for modules of the same structure */
    Totals totals;
} Module;

typedef struct {
    const char *path;
    int64_t size; /* NONE when it is missing */
} ModelFile;

typedef struct {
    const char *name;
    int64_t used, capacity; /* bytes, or NONE */
} Device;

typedef VEC(const char *) Messages;
typedef struct Model Model;

/* What a running process adds. Connections embed this as their first member. */
typedef struct Origin {
    /* A tensor that is not in the list, such as PATH@grad, made in `arena`. It may block. */
    const Tensor *(*find)(const Model *model, const char *path, Arena *arena, Error *error);
} Origin;

struct Model {
    Arena arena;
    FilePool *pool;
    atomic_int references;

    const char *source;  /* as the user gave it */
    const char *format;  /* "safetensors" */
    VEC(Module) modules; /* the root is first, and a parent comes before its children */
    VEC(Tensor) tensors;
    VEC(ModelFile) files;
    VEC(Device) devices;
    Messages problems;   /* what is wrong with the source; each names its file */
    Messages mismatches; /* where it contradicts itself, though all of it could be read */
    Messages notes;      /* what is worth knowing, but no fault */
    Meta metadata;
    struct Graph *graph; /* or NULL */
    Origin *origin;      /* NULL for files */
    bool unordered;      /* the source's order means nothing, so names are sorted */

    int *order; /* every tensor, as the tree lists them; set by model_finish */
    Map tensor_paths, module_labels;
    struct {
        const char *path, *label;
        int module;
    } latest; /* the last tensor's, which the next one mostly shares */
};

enum { ROOT_MODULE = 0 };

/* Building. Strings given to these are copied; others that a loader stores go in `arena`. */

Model *model_new(const char *source);

/* Says that about this many more tensors will come, which saves moving those that are there. */
void model_expect(Model *model, int tensors);

/* The child of `parent` with this label, made if it is new. Past a limit, NONE. */
int model_add_child(Model *model, int parent, const char *label, size_t length);

/* The module at a dotted path, made with its parents if it is new. "" is the root. */
int model_add_module(Model *model, const char *path);

/* A new tensor, of unknown type, shape and kind, in the module that its path names. Valid until
 * the next is added. A path that is taken gets "#2" and a note. Fails past the limit. */
Tensor *model_add_tensor(Model *model, const char *path, Error *error);

/* The same, but in `module` and labelled by its whole path, whatever dots that has. */
Tensor *model_add_tensor_in(Model *model, int module, const char *path, Error *error);

/* Gives a tensor another path, in the same module. The path must be free. */
void model_rename_tensor(Model *model, int tensor, const char *path);

int model_add_file(Model *model, const char *path, int64_t size);
PRINTF_LIKE(2) void model_add_problem(Model *model, const char *format, ...);
PRINTF_LIKE(2) void model_add_mismatch(Model *model, const char *format, ...);
PRINTF_LIKE(2) void model_add_note(Model *model, const char *format, ...);

/* How to fill in what a source did not record. The model itself knows no names. */
typedef struct {
    void (*kind)(Tensor *tensor);
    void (*module_type)(const Model *model, Module *module); /* its tensors are in order by then */
} Guesses;

/* Guesses what was not recorded, orders the tree, sums it up and finds its runs. */
void model_finish(Model *model, const Guesses *guesses);

/* Sharing. A model is freed with its last reference. */

Model *model_retain(const Model *model);
void model_release(Model *model);

/* Asking. */

int model_find_tensor(const Model *model, const char *path);
int model_find_child(const Model *model, int parent, const char *label);
int model_find_module(const Model *model, const char *path);
int model_find_below(const Model *model, int module, const char *path);

/* Appends the dotted path that leads from `ancestor` down to `module`. */
void model_add_path(Text *text, const Model *model, int ancestor, int module);

bool model_contains(const Model *model, int ancestor, int module);

static inline const Totals *model_totals(const Model *model) {
    return &model->modules.items[ROOT_MODULE].totals;
}

void totals_add_tensor(Totals *totals, const Tensor *tensor);
void totals_add(Totals *totals, const Totals *more);

/* False when its shape is not known, or its source gives no size and its type has none. */
static inline bool tensor_is_sized(const Tensor *tensor) {
    const Array *array = &tensor->array;
    return array->rank != NONE &&
           (tensor->bytes || !array->count || (array->dtype && array->dtype->block_bytes));
}

/* Nothing inside is trainable, and the source says so. */
static inline bool totals_frozen(const Totals *totals) {
    return totals->frozen && !totals->unfrozen;
}

/* The number that a label ends with, as in "3" or "block_3", and the length of what comes before
 * it. NONE if there is none. */
int64_t label_number(const char *label, size_t *stem_length);
