/* What the files of this folder share while they read one model, or one slice of a model that
 * tensor or pipeline parallelism has cut up.
 *
 * The optimizer keeps the trained parameters end to end in flat vectors, one for each group.
 * Stages 1 and 2 deal each vector out to the ranks. Stage 3 deals out each parameter, padded to a
 * multiple of the ranks, and the frozen ones too, which lie in the ranks' model files. */
#pragma once

#include "formats/deepspeed/dealt.h"
#include "formats/deepspeed/names.h"
#include "formats/torch/walk.h"

enum { MOST_SHARES = 20000000 }; /* ranks times vectors, or times frozen parameters */

typedef struct {
    ZeroName name;
    const char *path;
} ZeroFile;

/* A parameter that the model's file names. */
typedef struct {
    const char *name;
    const Pickled *shape;
    int64_t count; /* of elements; NONE if the shape is damaged */
    int group;     /* NONE if it is frozen */
    const DType *dtype;
    Deal deal; /* without hands, if its values were not found */
} ZeroParameter;

typedef struct {
    Load load;         /* of the model's file */
    const Load *first; /* of the file that stands for the folder, which the model has already */
    const char *folder;
    int slice;
    const ZeroFile *files; /* those of this slice, in natural order */
    int file_count;
    Arena scratch;

    Archive state;     /* the model's file; under stage 3, the lowest rank's */
    int state_rank;    /* NONE before stage 3 */
    int ranks;         /* that the values are dealt out to; 0 until that is known */
    bool uses_masters; /* or else the weights are those of the state dict */
    VEC(ZeroParameter) parameters;
    Map parameter_names;
} Zero;

static inline bool zero_is_stage_3(const Zero *zero) {
    return zero->state_rank != NONE;
}

/* files.c */

/* load_open_beside, into the slice's part. */
bool zero_start_load(const Zero *zero, const char *path, Load *load, Error *error);

/* Adds the file to the model, and starts `archive` on it. Close that even if this fails. */
bool zero_open_file(Zero *zero, const char *path, Archive *archive, Error *error);

/* The path of each rank's file of this content, or NULL for one that is missing. Those are a
 * problem, and the files of further ranks are left out. */
const char **zero_list_ranks(Zero *zero, ZeroContent content);

/* The bytes of a tensor that is stored row-major and little-endian, and its type. */
Bytes *zero_flat_tensor(Archive *archive, const Pickled *value, const DType **dtype, Error *error);

/* Each of these gives parameters their deals. They fail when cancelled, or for a layout that is not
 * supported; damage is a problem of the model. */

bool zero_place_trained(Zero *zero, Error *error); /* masters.c */
bool zero_place_frozen(Zero *zero, Error *error);  /* frozen.c */

/* tensors.c: adds the tensors, in the order of the state dict, and the metadata. */
bool zero_add_tensors(Zero *zero, Error *error);
