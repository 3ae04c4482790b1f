/* All formats together: what the table in formats.c says of a file. Names only choose among files.
 * A file's format is known by its content. */
#pragma once

#include "formats/format.h"

/* The format of a load whose `head` and `zip` are set. Otherwise the error says what the file is,
 * if that can be told. */
const Format *formats_recognise(const Load *load, Error *error);

/* The same among the formats that may come through a pipe, or NULL. */
const Format *formats_recognise_piped(const Load *load);

/* True for a tar or zip archive that is no format itself, but a folder of files. */
bool formats_is_archive(const Load *load);

/* Tells the store where a file of this name has its header. `listing_bytes` is a guess at what a
 * list of its tensors takes. */
void formats_expect_header(Store *store, const char *path, int64_t listing_bytes);

enum { USUAL_LISTING_BYTES = 100000 };

/* How much a file of this name is wanted in a folder; lower is better. NONE if it is not named as
 * weights. Each extension has a number of its own. */
int formats_preference(const char *name);

/* True for the formats that mostly lie in a folder as another framework's copy of its model, or as
 * data. Their files are the model only if no other weights are anywhere in the folder. */
bool formats_is_second_choice(int preference);

/* Turns what an index calls a tensor of this shard into its path, which is never longer. */
void formats_path_of_key(const char *shard, char *key);

/* The name of the file that stands for the whole of this folder, or NULL. */
const char *formats_folder_file(FolderListing folder);

/* How much a folder that has such a file is wanted. */
typedef enum {
    FOLDER_WEIGHTS, /* as any weights are */
    FOLDER_STEP,    /* only where there are none; a number that ends its name is its step */
    FOLDER_ARRAYS,  /* only where nothing else is */
} FolderRank;

FolderRank formats_folder_rank(FolderListing folder);

/* Globs of the folders inside this one that hold only its arrays, and so are not worth a search.
 * One with a slash is of any folder that has the file after it. They end with NULL. NULL if its
 * format has none. */
const char *const *formats_own_folders(FolderListing folder);

/* True for the name that a checkpoint's folder has while it is being saved. */
bool formats_names_unfinished(const char *folder);

/* Where a checkpoint keeps its metrics, as a path from its folder; or NULL. */
const char *formats_folder_metrics(FolderListing folder);

/* The same for the path of such a file. */
const char *formats_metrics_file(const char *path);

/* The name of the file that says which of the checkpoints in this folder is current, or NULL. */
const char *formats_pointer_file(FolderListing folder);

/* The name of that checkpoint's folder, from the `word` that the file holds. */
const char *formats_pointed_folder(Arena *arena, const char *pointer_file, const char *word);

/* True for a file that a format names as its optimizer's. */
bool formats_is_training_state(const char *name);

/* What a file is likely to hold, by its extension. */
typedef enum {
    CONTENTS_ANY,   /* a model, or a trainer's state */
    CONTENTS_MODEL, /* never such state */
    CONTENTS_ARRAYS,
    CONTENTS_ARRAY,
    CONTENTS_UNKNOWN,
} Contents;

Contents formats_contents(const char *name);

/* True for a name that some tools give to an archive, or to a format under another extension. */
bool formats_has_rare_extension(const char *name);

/* True for a file that means nothing alone, so that its folder is to be opened. */
bool formats_is_piece(const char *path);

/* True for a list of shards that is no Hugging Face index, but a format's own file. */
bool formats_has_own_index(const char *path);

/* True for a numbered part that is no whole file without the others. */
bool formats_needs_other_parts(const char *path);

/* True for a file that has its config inside, so that one beside it is another model's. */
bool formats_holds_config(const char *path);

/* True for a file of a format that is published in many types side by side, each with its type in
 * its name. */
bool formats_is_named_by_type(const char *path);
