/* What the parts of src/source share while they open files. */
#pragma once

#include "formats/formats.h"
#include "source/source.h"

/* One set of weights on its way into the model: all of it, or a part of a pipeline. */
typedef struct {
    Model *model;
    Store *store;
    const SourceOptions *options;
    Progress *progress;
    ModelPart *part;
    bool from_folder;   /* the user named a folder, and so means the whole model */
    bool for_folder;    /* the next file is the one that stands for its folder */
    uint64_t *checksum; /* if not NULL, gets that of the next file's Load */
} Opening;

/* The opening of a new part inside this one's. */
static inline Opening opening_within(const Opening *outer, const char *name) {
    Opening inner = *outer;
    inner.part = model_add_part(outer->model, outer->part, name);
    return inner;
}

/* In the model's arena. */
static inline const char *opening_join(const Opening *opening, const char *folder,
                                       const char *name) {
    return path_join(&opening->model->arena, folder, name);
}

/* One file, of whatever format its content says. */
bool open_one_file(const Opening *opening, const char *path, Error *error);

/* Gives the part its format, and the model too, unless they have one. */
void set_format(const Opening *opening, const char *format);

/* A file with all that belongs to it: it may be a shard index, or one shard of several. */
bool open_weights(const Opening *opening, const char *path, Error *error);

/* Tells the store that the shard's header will be read. Do so for all before opening any. */
void expect_shard(const Opening *opening, const char *path);

/* One of several files. If it cannot be read that is a problem, and the others still open. Fails
 * only when cancelled. */
bool open_shard(const Opening *opening, const char *path, bool *opened, Error *error);

/* Opens the shards of the file, if it is an index. */
bool open_if_index(const Opening *opening, const char *path, bool *is_index, Error *error);

/* True when the file is a sound index, and has this name among its shards. */
bool index_lists(Store *store, const char *path, const char *shard);

/* True when one of the folder's entries is named as weights are. */
bool names_weights(FolderListing listing);

/* True when some of those are more than a trainer's state. */
bool names_model(FolderListing listing);

/* True for a file that is named as such state is. */
bool names_training_state(const char *name);

/* The name that the folder's pointer file gives, or NULL. There may be no such folder. */
const char *find_current_folder(const Opening *opening, const char *folder, FolderListing listing);

/* Lists the folder's training state among the model's spares. */
void set_state_aside(const Opening *opening, const char *folder);

/* Opens the best of those, and notes the others. There must be one. */
bool open_best_weights(const Opening *opening, const char *folder, FolderListing listing,
                       Error *error);

bool open_folder(const Opening *opening, const char *folder, Error *error);

/* Adds the folder's config.json to the metadata, and its class names to the modules. A config that
 * cannot be read is a note: the weights still open. */
void read_config(const Opening *opening, const char *folder);
