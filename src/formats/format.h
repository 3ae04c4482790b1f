/* What a file format offers, and what it is given. Formats are told apart by content.
 * formats.c lists them. */
#pragma once

#include "base/progress.h"
#include "io/store.h"
#include "io/zip.h"
#include "model/model.h"

enum { HEAD_BYTES = 512 };

/* One file on its way into a model. */
typedef struct {
    Model *model;
    Store *store; /* for the files that this one names */
    Bytes *bytes;
    int file; /* in model->files */
    ModelPart *part;
    Progress *progress;
    bool stored;               /* packed weights are to be listed as they are stored */
    uint64_t checksum;         /* the sum of load_checksum over the names of its tensors */
    bool stands_for_folder;    /* its folder was asked for, and formats_folder_file named it */
    Zip *zip;                  /* set when the file is a zip archive */
    char head[HEAD_BYTES + 1]; /* the file's start, then zeros */
} Load;

typedef struct {
    const char *name; /* unless `load` gives its part a more exact one */
    bool (*recognise)(const Load *load);
    /* Fails when nothing can be shown; the caller puts the file's name before the error. Damage
     * that leaves something to show is a problem of the model instead. */
    bool (*load)(Load *load, Error *error);
} Format;

/* Starts the load of another file into the same part, and adds that file to the model even if it
 * cannot be opened. */
bool load_open_beside(const Load *load, const char *path, Load *beside, Error *error);

/* Makes a problem of why such a file could not be read. */
void load_report_unread(Model *model, const char *path, Error *error);

/* model_add_tensor, with the load's prefix and file. */
Tensor *load_add_tensor(Load *load, const char *path, Error *error);

/* Tells whether two lists have the same names, in any order, without keeping either. */
static inline uint64_t load_checksum(const char *name, size_t length) {
    return hash_bytes(hash_seed(), name, length);
}

/* Reports that the file should have `needed` bytes, and that `tensors` lack their data. */
void load_report_cut(Model *model, const Bytes *file, int64_t needed, int tensors);

/* The `absence` of those tensors. */
#define ABSENT_CUT "its file is cut short"

/* A type that is known by name alone. `name` is copied, in lower case. */
const DType *load_unknown_dtype(Load *load, const char *name);
/* The same for one that is known only by its number in the format: "type42". */
const DType *load_numbered_dtype(Load *load, int64_t code);

/* The group `key` of the part's metadata. A further file of the part gets one under its name. */
Meta *load_metadata_group(const Load *load, const ModelPart *part, const char *key);
/* graph_end. A part has one graph, so that of a further file only placed its weights. */
void load_end_graph(const Load *load, ModelPart *part, bool is_whole);

#define FROZEN_KEY "tenscope.frozen"

/* Applies the value of that metadata key, unless it is NULL: globs, separated by spaces, that match
 * the frozen parameters among the tensors from `first` on. The others are then trainable. */
void load_mark_frozen(Load *load, const char *listed, int first);
