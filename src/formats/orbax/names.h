/* What Orbax and zarr call their files. */
#pragma once

#include "formats/format.h"

#define CHECKPOINT_FILE "_CHECKPOINT_METADATA"
#define TREE_FILE "_METADATA"
#define AGGREGATE_FILE "checkpoint"
#define COMMIT_FILE "commit_success.txt"
#define OCDBT_MANIFEST "manifest.ocdbt"
#define PROCESS_FOLDER "ocdbt.process_"
#define ZARR2_HEADER ".zarray"
#define ZARR2_GROUP ".zgroup"
#define ZARR3_HEADER "zarr.json"

/* The files that each open their whole folder. These end with NULL. */
extern const char *const orbax_files[], *const zarr_files[];

/* The first of such a list that the folder has, or NULL. */
const char *folder_find_file(FolderListing folder, const char *const *names);

/* By the folder's listing, or else by asking: a web server lists no folders. */
bool folder_has(const Load *load, const char *folder, FolderListing listing, const char *name);

/* The JSON of a file that a checkpoint may lack, or NULL. One that cannot be read gets a note. */
const cJSON *folder_read_json(const Load *load, const char *folder, FolderListing listing,
                              const char *name, Arena *arena);
