/* What a folder's own files say that it is. */
#pragma once

#include "source/opening.h"

typedef struct {
    const char *path;       /* of its folder, relative */
    const char *class_name; /* or NULL */
    bool needs_weights;     /* a tokenizer or a pooling layer has none */
} ListedPart;

typedef struct {
    const char *path;
    const ListedPart *parts;
    int count;
    bool lists_top; /* the weights beside the manifest are the model, which the parts add to */
} Manifest;

/* From a pipeline's model_index.json or from modules.json. False if neither lists anything. */
bool manifest_read(const Opening *opening, const Folder *folder, Manifest *manifest);

bool manifest_is_pipeline(const Folder *folder);

/* The file that "transformers_weights" in config.json names, if it is there; or NULL. */
const char *manifest_weights(const Opening *opening, const Folder *folder);

/* The name of the inner folder that a file such as DeepSpeed's `latest`, or a download cache's
 * refs/main, points to; or NULL. There may be no such folder. */
const char *manifest_current(const Opening *opening, const Folder *folder);

/* True for the folder in which a download cache keeps the revisions of one model. */
bool manifest_holds_revisions(const Folder *folder);
