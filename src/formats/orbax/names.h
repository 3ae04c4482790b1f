/* What Orbax and zarr call their files. */
#pragma once

#include "formats/format.h"

#define CHECKPOINT_FILE "_CHECKPOINT_METADATA"
#define TREE_FILE "_METADATA"
#define AGGREGATE_FILE "checkpoint"
#define COMMIT_FILE "commit_success.txt"
#define PROCESS_FOLDER "ocdbt.process_"
#define ZARR2_HEADER ".zarray"
#define ZARR2_GROUP ".zgroup"
#define ZARR3_HEADER "zarr.json"

/* By the folder's listing, or else by asking: a web server lists no folders. */
bool folder_has(const Load *load, const char *folder, FolderListing listing, const char *name);

/* The JSON of a file that a checkpoint may lack, or NULL. One that cannot be read gets a note. */
const cJSON *folder_read_json(const Load *load, const char *folder, FolderListing listing,
                              const char *name, Arena *arena);
