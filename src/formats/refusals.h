/* What a thing is, when it is nothing that can be opened, and what to do about it. */
#pragma once

#include "formats/format.h"

#define UNFINISHED_DOWNLOAD "an unfinished download; let it finish, or start it again"

/* For a file that no format recognises. Fills in `error`, or returns false if it is not known. */
bool refusal_explain(const Load *load, Error *error);

/* For a file that a format recognised and then failed on. It may be a sound file of another kind,
 * and then `error` is replaced. */
void refusal_reconsider(const Load *load, Error *error);

/* For a file that is named as the weights of a format that is not read. Otherwise NULL. */
const char *refusal_names_weights(const char *path);

/* For a folder that is known by one of its entries. Otherwise NULL. */
const char *refusal_of_folder(FolderListing listing);

/* The same by that entry alone, which would open as tensors that have lost their values. */
const char *refusal_of_piece(Store *store, const char *path);

/* What tools add to a file's name while they download it. Ends with NULL. */
extern const char *const unfinished_endings[];
bool refusal_names_unfinished(const char *name);
