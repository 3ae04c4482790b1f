/* What the parts of src/source share while they open files. */
#pragma once

#include "formats/formats.h"
#include "source/source.h"
#include "source/walk.h"

/* What lasts as long as one source is being opened. */
typedef struct {
    Arena scratch;
    VEC(const char *) followed; /* indexes and archives, which are not among the model's files */
    Map json_numbers;           /* by path */
    VEC(const cJSON *) json;
    Store *local;       /* for the files that options name */
    int inner_archives; /* that were entered from inside another */
} Memory;

/* One set of weights on its way into the model: all of it, or a part of a pipeline. */
typedef struct {
    Model *model;
    Store *store;
    const SourceOptions *options;
    Progress *progress;
    ModelPart *part;
    Memory *memory;
    int archives; /* how many it is inside of */
    bool adds_up; /* alternatives become parts too, to find a tensor that one of them has */
    /* If not NULL, an index that has none of its shards sets this, and fails without a trace in
     * the model's tensors. */
    bool *is_stale;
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

/* The same, or the model that is inside it if it is a tar or zip archive. */
bool open_file_or_archive(const Opening *opening, const char *path, Error *error);

/* The model document that is piped in. */
bool open_input(const Opening *opening, Error *error);

/* `zip` is NULL for a tar archive. */
bool open_archive(const Opening *opening, Bytes *bytes, Zip *zip, Error *error);

/* If `path` leads through an archive, `inner` becomes the opening that has it in its store.
 * `error` changes only if that archive cannot be read. */
bool enter_archive_above(const Opening *opening, const char *path, Opening *inner, Error *error);

/* Gives the part its format, and the model too, unless they have one. */
void set_format(const Opening *opening, const char *format);

/* A file with all that belongs to it: it may be a shard index, or one shard of several. */
bool open_weights(const Opening *opening, const char *path, Error *error);

/* These tell the store what opening a file or a folder will read first. Where there are several, do
 * so for all before opening any. */
void expect_weights(const Opening *opening, const char *path);
void expect_config(const Opening *opening, const char *folder);
void expect_folder(const Opening *opening, const Folder *folder);

/* One of several files. If it cannot be read that is a problem, and the others still open. Fails
 * only when cancelled. */
bool open_shard(const Opening *opening, const char *path, bool *opened, Error *error);

/* Opens the shards of the file, if it is an index. */
bool open_if_index(const Opening *opening, const char *path, bool *is_index, Error *error);

/* True when the file is a sound index, and has this name among its shards. */
bool index_lists(Store *store, const char *path, const char *shard);

/* As open_weights, but an index that has none of its shards gives way to a whole set of its name.
 */
bool open_chosen_file(const Opening *opening, const char *path, Error *error);

/* Opens the best of the folder's own weights. */
bool open_best_weights(const Opening *opening, const Folder *folder, Error *error);

/* Opens one type of a model that the folder has in several, or fails with ERROR_CHOICE. Unless
 * `is_settled`, it has done neither, and the usual rules apply. */
bool open_if_variants(const Opening *opening, const Folder *folder, bool *is_settled, Error *error);

bool open_folder(const Opening *opening, const char *path, Error *error);

/* Opens an archive's only file, whatever its name. Otherwise it says what the folder is. */
bool open_without_weights(const Opening *opening, Walk walk, Error *error);

/* Adds to the model's spares, doubts and notes all that the walk found and was not opened. */
void name_left_out(const Opening *opening, Walk walk);

/* The path of a file that a download has left for this folder, or for this file; or NULL. */
const char *find_unfinished(const Opening *opening, Walk walk);
const char *find_unfinished_file(const Opening *opening, const char *path);

/* After opening, these add such a file to the problems that it explains or is. */
void explain_unfinished(const Opening *opening, Walk walk, int first_problem);
void explain_unfinished_file(const Opening *opening, const char *path);

/* A small JSON file, which is read once and lasts as long as the opening. */
const cJSON *read_json(const Opening *opening, const char *path, Error *error);

/* Adds the folder's config.json to the metadata, and its class names to the modules. A config that
 * cannot be read is a note: the weights still open. */
void read_config(const Opening *opening, const char *folder);

/* Notes that the part's tokenizer may be in the folder. `listing` is NULL if it is not known. */
void offer_tokenizer(const Opening *opening, const char *folder, const FolderListing *listing);

/* The same for a live model, whose config says where it was loaded from. */
void offer_tokenizer_of_process(const Opening *opening);

/* For a live model: those of the file that llama.cpp has loaded. */
void offer_tokens_of_running_file(const Opening *opening);

/* Puts the config that the options name in place of any that the opened model has. */
bool read_given_config(const Opening *opening, Error *error);
