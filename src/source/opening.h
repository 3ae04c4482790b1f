/* What the parts of src/source share while they open files. */
#pragma once

#include "formats/format.h"
#include "source/source.h"

/* One set of weights on its way into the model: all of it, or a part of a pipeline. */
typedef struct {
    Model *model;
    const SourceOptions *options;
    Progress *progress;
    ModelPart *part;
    bool from_folder;   /* the user named a folder, and so means the whole model */
    uint64_t *checksum; /* if not NULL, gets that of the next file's Load */
} Opening;

/* One file, of whatever format its content says. */
bool open_one_file(const Opening *opening, const char *path, Error *error);

/* A file with all that belongs to it: it may be a shard index, or one shard of several. */
bool open_weights(const Opening *opening, const char *path, Error *error);

/* One of several files. If it cannot be read that is a problem, and the others still open. Fails
 * only when cancelled. */
bool open_shard(const Opening *opening, const char *path, bool *opened, Error *error);

/* Opens the shards of the file, if it is an index. */
bool open_if_index(const Opening *opening, const char *path, bool *is_index, Error *error);

/* True when the file is a sound index, and has this name among its shards. */
bool index_lists(Model *model, const char *path, const char *shard);

bool open_folder(const Opening *opening, const char *folder, Error *error);

/* Adds the folder's config.json to the metadata, and its class names to the modules. A config that
 * cannot be read is a note: the weights still open. */
void read_config(const Opening *opening, const char *folder);

/* The folder of a model that has been downloaded as ORG/NAME, and the name of one in such a folder;
 * or NULL. */
const char *hub_folder(Arena *arena, const char *name);
const char *hub_name(Arena *arena, const char *folder);

/* Adds to the error of a path that does not exist what the cache has to say of it. */
void hub_explain(Model *model, const char *name, Error *error);

typedef VEC(const char *) Names;

/* The folder's entries, in natural order, with their names in the model's arena. */
bool list_folder(Model *model, const char *folder, Names *names, Error *error);
