/* What the files of the diff share. */
#pragma once

#include "analysis/diff/diff.h"
#include "architecture/exported.h"

enum { SIDE_FIRST, SIDE_SECOND, SIDES };

static inline int diff_other_side(int side) {
    return side == SIDE_FIRST ? SIDE_SECOND : SIDE_FIRST;
}

static inline const Model *diff_model(const Diff *diff, int side) {
    return side == SIDE_FIRST ? diff->first : diff->second;
}

/* The side of which something holds, if it does not of the other; else NONE. */
static inline int diff_only_side(bool first, bool second) {
    if (first == second)
        return NONE;
    return first ? SIDE_FIRST : SIDE_SECOND;
}

/* True for a pair that may yet be laid out in another way. */
static inline bool diff_is_open(const DiffEntry *entry) {
    return !entry->is_converted && (entry->other || entry->status == DIFF_RESHAPED);
}

/* NULL when the entry has none on that side. */
static inline const Tensor *diff_tensor(const Diff *diff, const DiffEntry *entry, int side) {
    int index = side == SIDE_FIRST ? entry->first : entry->second;
    return index == NONE ? NULL : model_tensor(diff_model(diff, side), index);
}

/* Fills in, for each tensor of the first model, the one of the second that it is, or NONE.
 * Adds to the diff's renames and notes. */
bool diff_pair_names(Diff *diff, const DiffOptions *options, int *partners, Error *error);

/* What the user's renames make of a tensor that is then paired by its role. */
typedef struct Renamed {
    const char *name; /* NULL if they leave it as it is */
    uint64_t rules;   /* a bit for each of the diff's renames that is yet to count it */
} Renamed;

typedef struct {
    int first, second;
} Pair;

typedef VEC(Pair) Pairs;

/* Pairs what is still single with a weight that an export stores once for several modules. Where
 * that is the first's and has a partner already, the pair goes in `more`. */
void diff_pair_shared(Diff *diff, int *partners, Pairs *more);

/* The side that is a llama.cpp conversion while the other is not, or NONE. */
int diff_converted_side(const Diff *diff);

/* The same, if what the converter does to that side's architecture is known. */
int diff_understood_side(const Diff *diff);

typedef VEC(DiffEntry) DiffEntries;

/* Makes whole entries for what has no partner yet, if one side is a conversion of the other. */
void diff_pair_converted(Diff *diff, const int *partners, DiffEntries *entries);

/* Says in the notes what was done for those of them that are listed. */
void diff_note_conversion(Diff *diff);

/* Sets a pair's status, and its `other` if the two can be compared as they are. */
void diff_compare_shapes(const Diff *diff, DiffEntry *entry);

/* By tensor, what its graph takes it for, for the caller to free. NULL for a model without one. */
WeightRole *diff_weight_roles(const Model *model);

/* True for a model whose graph is of ONNX's ops, or of TFLite's. */
bool diff_is_export(const Model *model);
bool diff_is_tflite(const Model *model);

/* Turns the convolutions of a pair of which one side is TFLite, and says so in the notes. */
void diff_undo_channels_last(Diff *diff);

/* Transposes the matrices that the two sides hold with their axes swapped, by what their ops say,
 * and says so in the notes. */
void diff_undo_export(Diff *diff);

/* The same by their values, for the few of which the ops cannot say it. */
void diff_settle_transposes(Diff *diff);

/* The side that has kernels, as Flax does, while the other has PyTorch's weights; or NONE. */
int diff_kernel_side(const Diff *diff);

/* A name in the form that both such sides share: "layers_0/kernel" becomes "layers.0.weight". */
const char *diff_common_key(Arena *arena, const char *key);

/* Lays out the kernels of one side as the weights of the other, and says so in the notes. */
void diff_undo_kernels(Diff *diff);

/* The options with each glob's slice taken off. */
DiffOptions diff_without_slices(Diff *diff, const DiffOptions *options);

/* Cuts the pairs that were listed for `plain` down to the slices of `options`. */
bool diff_apply_slices(Diff *diff, const DiffOptions *options, const DiffOptions *plain,
                       Error *error);

/* These keep the counts too. */
void diff_add_entry(Diff *diff, const DiffEntry *entry);
void diff_set_status(Diff *diff, DiffEntry *entry, DiffStatus status);
/* Makes it a pair whose values are yet to be compared, with these as the second's. */
void diff_set_other(Diff *diff, DiffEntry *entry, const Array *other);
PRINTF_LIKE(2) void diff_add_note(Diff *diff, const char *format, ...);

/* Makes `doubts` anew, from what has been compared so far. */
void diff_gather_doubts(Diff *diff);

/* Of two sources of one format, adds a note that names the first keys whose values differ. */
void diff_note_metadata(Diff *diff);

typedef enum { PORT_OUTPUT, PORT_INPUT, PORT_GRAD, PORT_NONE } Port;

/* What a path or a glob names, by what follows its @. */
Port pass_port_of(const char *path);

/* The steps that only the diff of a pass takes, in their order. */
void places_pair(Diff *diff, int *partners);
void places_mark(Diff *diff);
void divergence_begin(Diff *diff);
void divergence_default_tolerance(Diff *diff);
void places_refute(Diff *diff);
void divergence_find(Diff *diff);

/* Those that a pass of llama.cpp takes against another's, in place of the pairing by place. */
void tokens_compare(struct Pass *pass);
void llama_cpp_pair(Diff *diff, int *partners);
void llama_cpp_align(Diff *diff);

/* A decoded value of any type. An integer is exactly `real` + `rest`. */
typedef struct {
    double real, imaginary, rest;
} Number;

Number number_at(Repr repr, const void *values, int64_t index);

/* b - a; zero in the parts where they are equal, or both NaN. */
Number number_gap(Number a, Number b);
