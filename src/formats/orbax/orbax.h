/* Orbax checkpoints, and the zarr arrays and groups that they are built from. Each is a folder, and
 * any of the files that describe it opens the whole. */
#pragma once

#include "formats/format.h"

extern const Format format_orbax, format_zarr;

/* For a folder that is one tree, and for one that has a folder for each item. */
const char *orbax_tree_file(FolderListing folder);
const char *orbax_items_file(FolderListing folder);

/* For a tree from before those had a list of their leaves, as T5X's are. */
const char *orbax_early_file(FolderListing folder);

const char *zarr_folder_file(FolderListing folder);

/* Of a tree or of zarr, for formats_own_folders. */
const char *const *orbax_own_folders(FolderListing folder);

/* In the name of a checkpoint's folder, until it is complete. */
#define ORBAX_UNFINISHED ".orbax-checkpoint-tmp"

/* From a step's folder, the JSON object of the metrics that it was saved with. */
#define ORBAX_METRICS "metrics/metrics"
