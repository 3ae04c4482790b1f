/* The one thing that every source becomes and every view is a function of.
 *
 * A loader adds to a new model, and model_finish seals it. From then on nothing that it says
 * changes, so threads share it. Things refer to each other by index; NONE names nothing. */
#pragma once

#include "base/map.h"
#include "io/bytes.h"
#include "model/doubts.h"
#include "model/meta.h"
#include "model/totals.h"

#include <pthread.h>

typedef struct {
    const char *label;                   /* its part of the path; the model's name for the root */
    const char *type;                    /* or NULL */
    const char *config;                  /* as in "in_features=784, bias=True", or NULL */
    const struct ModuleProfile *profile; /* or NULL; see profile.h */
    int parent;
    int label_length; /* not set for the root */
    short depth;
    bool type_guessed;

    /* Private to src/model: a chain of its first few tensors, by which those are found. */
    uint8_t chain_length;
    int chain;

    /* Set by model_finish. */
    int first, own, end; /* in Model.order: its own tensors [first, own), all inside [first, end) */
    int run; /* how many like siblings start here: 1 if it stands alone, 0 if it continues a run */
    int child_count;
    union {
        int *children;
        struct { /* until then, and private: its last child, and the sibling before itself */
            int youngest, elder;
        };
    };
    uint64_t signature; /* equal for modules of the same structure */
    const Totals *totals;
} Module;

typedef struct {
    const char *path;
    int64_t size; /* NONE when it is missing */
    Bytes *bytes; /* NULL then */
} ModelFile;

typedef enum {
    SPARE_ALTERNATIVE,    /* other weights: a variant, a revision, another checkpoint, a copy */
    SPARE_TRAINING_STATE, /* of this very checkpoint, such as optimizer.pt; no doubt goes with it */
} SpareReason;

/* A file of the source's folder that is in no total. source_open_spare opens it. */
typedef struct {
    const char *path; /* of the file; of its index or first shard, if it has several */
    SpareReason reason;
} SpareFile;

/* The model as it was at one step of its run: a checkpoint, or what a saved run kept. */
typedef struct {
    int64_t step;
    const char *path; /* opens on its own, as a spare does */
} Snapshot;

/* What a model's snapshots are: a saved run's, or checkpoints that are folders or files. */
typedef enum { SNAPSHOTS_SAVED, SNAPSHOTS_FOLDERS, SNAPSHOTS_FILES } SnapshotKind;

/* What Python would import to load a pickle, beyond what plain data needs. */
typedef struct {
    int file;         /* in Model.files */
    const char *name; /* "module.name" */
} ModelImport;

/* One set of weights with what describes it: a whole model, or one of a pipeline's. */
typedef struct {
    const char *prefix;  /* of its tensors' paths: "" or "unet." */
    const char *format;  /* "safetensors"; NULL for a part that only holds others */
    Meta *metadata;      /* its group in the model's */
    const Meta *config;  /* the one that its weights go with, or NULL */
    struct Graph *graph; /* or NULL */
    const Model *view;   /* the model with that graph as its own; set by model_finish */
    struct VocabularySource *vocabulary; /* or NULL; see vocabulary.h */
} ModelPart;

typedef struct {
    const char *name;
    int64_t used, capacity; /* bytes, or NONE */
} Device;

typedef VEC(const char *) Messages;

/* Finds a tensor that is not in the list, such as PATH@grad, and makes it in `arena`. It may block.
 */
typedef const Tensor *TensorFinder(const Model *model, const char *path, Arena *arena,
                                   Error *error);

struct Model {
    Arena arena;
    struct Store *store; /* that its source is in; NULL for a model that no SOURCE named */
    atomic_int references;

    const char *source;     /* as the user gave it */
    VEC(ModelPart *) parts; /* the first is the whole, and holds the others */
    const char *format;     /* of the first part that has one */
    struct Graph *graph;    /* likewise, or NULL */
    VEC(ModelFile) files;
    VEC(SpareFile) spares;
    VEC(Snapshot) snapshots; /* by step, if the source is a trainer's folder or a saved run */
    int snapshot;            /* the one that this model is, or NONE */
    SnapshotKind snapshot_kind;
    const char *saved_beside; /* the last snapshot of a saved run among checkpoints, or NULL */
    const char *unfinished;   /* why the last checkpoint was passed over for this one, or NULL */
    const char *run_log;      /* the file that has the run's scalars, or NULL */
    int other_ranks;          /* whose runs are saved inside this one's folder */
    VEC(ModelImport) imports;
    VEC(Device) devices;
    Messages problems;   /* what is wrong with the source; each names its file */
    Messages mismatches; /* where it contradicts itself, though all of it could be read */
    Messages notes;      /* what is worth knowing, but no fault */
    Doubts doubts;       /* why its figures are not the whole truth */
    Meta metadata;
    TensorFinder *find_unlisted;   /* or NULL */
    struct Channel *channel;       /* to the process that it is of, or NULL */
    const struct Saved *saved;     /* the snapshot of the saved run that it is, or NULL */
    const struct Adapted *adapted; /* what an adapter did to it, or NULL */
    bool saved_counts_calls;       /* its steps are calls of the model, which train nothing */
    bool unordered;                /* the source's order means nothing, so it is guessed */
    int *order;                    /* every tensor, as the tree lists them; set by model_finish */

    /* Private to src/model. */
    Model *original; /* of a twin (graph_parts.h): it owns everything, and counts the references */
    bool is_late;    /* but a late twin owns its arena and messages, and counts its own */
    VEC(Module) modules; /* the root is first, and a parent comes before its children */
    VEC(Tensor) tensors;
    HashIndex modules_by_label; /* those that have more than a few siblings */
    HashIndex tensors_by_path;  /* those that are in no module's chain */
    bool has_chains;
    Map texts;  /* one copy of each label, device and note */
    Map copies; /* how many tensors have asked for a path that is taken */
    VEC(Traits *) shared_traits;
    HashIndex traits_by_hash;
    struct {
        Text prefix; /* its path, and a dot */
        int module;
        Text label; /* room to put one together */
    } latest;       /* the last tensor's module, which the next one mostly shares */
    pthread_mutex_t lock;
    Arena made_later; /* under the lock: the traits that tensors get when they are asked for */
};

enum { ROOT_MODULE = 0 };

/* Building. Strings given to these are copied; others that a loader stores go in `arena`. */

Model *model_new(const char *source);

/* A part inside `outer`, whose paths and metadata go under `name`. It lives as long as the model.
 */
ModelPart *model_add_part(Model *model, const ModelPart *outer, const char *name);

/* The same for a group that the metadata of `outer` has already. */
ModelPart *model_add_part_of(Model *model, const ModelPart *outer, Meta *group);

/* Says that about this many more tensors will come, which saves moving those that are there. */
void model_expect(Model *model, int tensors);

/* The child of `parent` with this label, made if it is new. Past a limit, NONE. */
int model_add_child(Model *model, int parent, const char *label, size_t length);

/* The module at a dotted path, made with its parents if it is new. "" is the root. */
int model_add_module(Model *model, const char *path);

/* Removes the marked modules, which hold no tensor and no module that stays. No op may be in one.
 * Those that stay get new indices. */
void model_remove_modules(Model *model, const bool *marked);

/* A new tensor, of unknown type, shape and kind, in the module that its path names. Valid until
 * the next is added. A path that is taken gets "#2" and a note. Fails past the limit. */
Tensor *model_add_tensor(Model *model, const char *path, Error *error);

/* The same, but in `module` and labelled by its whole path, whatever dots that has. */
Tensor *model_add_tensor_in(Model *model, int module, const char *path, Error *error);

/* A second tensor like this one, beside it, whose path has `suffix` added. That path must be free,
 * or be about to be. NONE past the limit. */
int model_copy_tensor(Model *model, int tensor, const char *suffix);

/* Gives a tensor a free path, in the same module. */
void model_rename_tensor(Model *model, int tensor, const char *path);

/* Puts a tensor in `module`, labelled by its path from `label_start` on. The path stays. */
void model_move_tensor(Model *model, int tensor, int module, size_t label_start);

/* Names a tensor by `label` in its module, beside its path, which stays. False, with nothing
 * changed, if that is a path or an alias already. Moving or renaming the tensor undoes it. */
bool model_alias_tensor(Model *model, int tensor, const char *label);

/* These are valid until the next of their kind is added. */
static inline Tensor *model_edit_tensor(Model *model, int tensor) {
    return &model->tensors.items[tensor];
}

static inline Module *model_edit_module(Model *model, int module) {
    return &model->modules.items[module];
}

/* The model's one copy of a text that many things share. Takes NULL. */
const char *model_intern(Model *model, const char *text);

/* The traits that tensors like this share. For tensor_describe. */
Traits *model_share_traits(Model *model, const Traits *traits);

/* `bytes` is NULL for a file that could not be opened. */
int model_add_file(Model *model, const char *path, Bytes *bytes);
PRINTF_LIKE(2) void model_add_problem(Model *model, const char *format, ...);
PRINTF_LIKE(2) void model_add_mismatch(Model *model, const char *format, ...);
PRINTF_LIKE(2) void model_add_note(Model *model, const char *format, ...);

/* The text becomes a note too. */
PRINTF_LIKE(4)
void model_add_doubt(Model *model, DoubtKind kind, int count, const char *format, ...);

/* How to fill in what a source did not record. The model itself knows no names. */
typedef struct {
    void (*kind)(Tensor *tensor);
    void (*module_type)(const Model *model, Module *module); /* its tensors are in order by then */

    /* For an unordered model. The first sorts the children of each module, unless they are all
     * numbered; the second compares the labels of one module's tensors. */
    void (*order_modules)(Model *model);
    int (*compare_tensors)(const char *label, const char *other);
} Guesses;

/* Guesses what was not recorded, orders the tree, sums it up and finds its runs. */
void model_finish(Model *model, const Guesses *guesses);
/* The same, but siblings stand by their ranks, which are by module, as from a recording. Those that
 * have none (NONE, or past the end) follow in their usual order. Numbered siblings stay in theirs.
 */
void model_finish_ranked(Model *model, const Guesses *guesses, const IntVec *ranks);

/* Sharing. A model is freed with its last reference. */

Model *model_retain(const Model *model);
void model_release(Model *model);

/* Hands the reference to the arena, which releases it when it is freed. */
void model_release_with(Arena *arena, Model *model);

/* Asking. */

static inline int model_tensor_count(const Model *model) {
    return model->tensors.count;
}

static inline const Tensor *model_tensor(const Model *model, int tensor) {
    return &model->tensors.items[tensor];
}

static inline int model_module_count(const Model *model) {
    return model->modules.count;
}

static inline const Module *model_module(const Model *model, int module) {
    return &model->modules.items[module];
}

static inline const Totals *model_totals(const Model *model) {
    return model_module(model, ROOT_MODULE)->totals;
}

static inline ModelPart *model_whole(const Model *model) {
    return model->parts.items[0];
}

static inline bool model_is_live(const Model *model) {
    return model->channel;
}

static inline bool model_is_saved(const Model *model) {
    return model->saved;
}

/* The innermost part around the tensor at `path` that `counts` accepts, or else the whole. NULL
 * accepts any. */
const ModelPart *model_part_around(const Model *model, const char *path,
                                   bool (*counts)(const ModelPart *part));

int model_find_tensor(const Model *model, const char *path);

/* By its path, or else by its alias: for what the user typed. */
int model_find_named(const Model *model, const char *name);

/* The tensor whose path is that of `tensor`, with `suffix` in place of its last `cut` bytes. */
int model_find_beside(const Model *model, int tensor, size_t cut, const char *suffix);

int model_find_child(const Model *model, int parent, const char *label, size_t length);
int model_find_module(const Model *model, const char *path);
int model_find_below(const Model *model, int module, const char *path);

/* Appends the dotted path that leads from `ancestor` down to `module`. */
void model_add_path(Text *text, const Model *model, int ancestor, int module);

bool model_contains(const Model *model, int ancestor, int module);
bool model_children_are_numbered(const Model *model, const Module *module);

/* The number that a label ends with, as in "3" or "block_3", and the length of what comes before
 * it. NONE if there is none. */
int64_t label_number(const char *label, size_t *stem_length);
