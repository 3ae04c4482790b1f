/* HDF5 files: groups, attributes and datasets. It is a format, and other formats are built on it.
 *
 * A file is for one thread, and reads an object when that is first asked for. All that it returns
 * lasts until hdf5_close, except the arrays of datasets, which any thread may read afterwards. */
#pragma once

#include "formats/format.h"

extern const Format format_hdf5;

typedef struct Hdf5 Hdf5;
typedef struct Hdf5Object Hdf5Object; /* the same one for all of its names */

typedef enum { HDF5_GROUP, HDF5_DATASET, HDF5_OTHER } Hdf5Kind;

typedef struct {
    const char *name;
    int64_t address; /* of a hard link's object, or NONE */

    /* Private to this folder. */
    const char *target; /* the path of a soft link, or where an external one leads */
    bool is_external;
    int64_t created; /* its place in the order of creation, where that is kept */
} Hdf5Link;

/* In the order of their creation if the file keeps that, and else in natural order. */
typedef struct {
    const Hdf5Link *items;
    int count;
} Hdf5Links;

/* True for a file that has the signature, at its start or after a user block. */
bool hdf5_recognise(const Load *load);

/* The readers of its datasets go in `lasting`. */
Hdf5 *hdf5_open(Bytes *bytes, Arena *lasting, Error *error);
void hdf5_close(Hdf5 *file); /* takes NULL */

Hdf5Object *hdf5_root(const Hdf5 *file);
Hdf5Kind hdf5_kind(const Hdf5Object *object);

/* What a group holds. Any other object holds nothing, as does a group that cannot be read. Links
 * can form cycles, so a walk must bound its depth and its visits. */
bool hdf5_list(Hdf5 *file, Hdf5Object *group, Hdf5Links *links, Error *error);

/* Where a link of `group` leads, and what is at a path such as "layers/dense/vars" below it. The
 * error is ERROR_MISSING if nothing is there, or if it is in another file. */
Hdf5Object *hdf5_follow(Hdf5 *file, Hdf5Object *group, const Hdf5Link *link, Error *error);
Hdf5Object *hdf5_find(Hdf5 *file, Hdf5Object *group, const char *path, Error *error);

/* Appends an object's attributes to `parent`, in `arena`: strings of any kind as META_TEXT, numbers
 * as META_NUMBER or META_BOOL, and arrays of those as lists. A value of another type is a text that
 * names the type. */
bool hdf5_add_attributes(Hdf5 *file, Hdf5Object *object, Arena *arena, Meta *parent, Error *error);

/* The same as a group of their own, for meta_find and meta_text. */
const Meta *hdf5_attributes(Hdf5 *file, Hdf5Object *object, Error *error);

/* A dataset's array and size, for tensor_describe. Values that cannot be read have an `absence`.
 * Opaque data with the attribute dtype="bfloat16", as Keras writes it, is bf16. */
bool hdf5_describe(Hdf5 *file, Hdf5Object *dataset, Traits *traits, Error *error);

/* load_add_tensor and tensor_describe in one. A dataset that was added before is tied to that. */
Tensor *hdf5_add_tensor(Hdf5 *file, Load *load, Hdf5Object *dataset, const char *path,
                        Error *error);

/* After the last of those: reports a file that is cut short, damaged or still being written. */
void hdf5_report_faults(const Hdf5 *file, Model *model);
