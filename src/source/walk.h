/* A folder and all that is inside it, as far as the limits allow. It is listed once, to choose the
 * model and then to name what was left out. */
#pragma once

#include "source/names.h"

typedef struct Folder Folder;
struct Folder {
    const char *name, *path;
    Folder *parent; /* NULL for the top */
    int depth;
    uint64_t identity;
    int64_t modified;
    FolderListing listing;
    const Error *failure; /* why it could not be listed, or NULL */
    bool is_past_limit;   /* that is the reason */
    bool is_unfinished;   /* it is a checkpoint that is being saved, or is inside one */
    WeightsFiles files;
    Folder **inner;
    int inner_count;

    /* Set by walk_seek. */
    Role sought;
    const char *whole; /* the file that stands for all of it, if that has such a role; or NULL */
    bool has_own;      /* weights of such a role */
    int nearest;       /* the depth of the nearest folder that has, from this one down; or NONE */
    bool has_model;    /* and some of those are more than NumPy arrays */

    bool is_listed; /* a manifest above names it, or a folder in it */
    bool in_use;    /* a file in it or below was opened; set when the rest is named */
};

typedef struct {
    Folder **items; /* the top first, then level by level */
    int count;
} Walk;

/* Folders this far down are parts of one model. Those beyond count only if they are alone. */
enum { PART_DEPTH = 2 };

/* True for a folder that is neither hidden nor one of installed packages. */
bool walk_enters(const FolderEntry *entry);

/* Links give a file or a folder many names. True unless `seen` has been asked of this one before.
 * The identity must outlive the map. */
bool walk_is_new(Map *seen, const uint64_t *identity);

/* Fails only if the top cannot be listed. Hidden folders, installed packages and links back to a
 * folder above are passed over. */
bool walk_folder(Store *store, Arena *arena, const char *path, Walk *walk, Error *error);

/* Finds where files of these roles are. False if there are none. */
bool walk_seek(Walk walk, Role roles);

/* The same for the `usual` roles, or else for the best of the others. */
bool walk_seek_best(Walk walk, Role usual);

/* True for a checkpoint whose number is its step, however near those of its siblings are. */
bool folder_is_step(const Folder *folder);

/* True for a file that the last walk_seek was for. */
static inline bool folder_offers(const Folder *folder, const WeightsFile *file) {
    return file->role & folder->sought && file->preference != NONE && !file->is_stale;
}

/* The folder at this relative path, or NULL. */
Folder *folder_below(Folder *folder, const char *relative);
