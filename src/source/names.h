/* What the names of a folder's entries say that they are. Nothing here reads a file. */
#pragma once

#include "formats/formats.h"

#define TRAINING_LOG "trainer_state.json"

/* Bits, so that several can be asked for. */
typedef enum {
    ROLE_WEIGHTS = 1 << 0,
    ROLE_RARE = 1 << 1,    /* opens by its content, but is chosen only when nothing else is there */
    ROLE_STATE = 1 << 2,   /* a trainer's: the optimizer, the scheduler, random state */
    ROLE_FOREIGN = 1 << 3, /* weights in a format that is not read */
    ROLE_UNFINISHED = 1 << 4, /* weights that are still being downloaded */
    ROLE_STEP = 1 << 5,       /* these are for whole folders: see FolderRank */
    ROLE_ARRAYS = 1 << 6,
    ROLE_UNFINISHED_FOLDER = 1 << 7,
    ROLE_SECOND = 1 << 8, /* weights in a format that is a second choice */
} Role;

typedef enum { ONE_FILE, NUMBERED_PART, INDEX } FileForm;

/* A file such as model.fp16-00001-of-00002.safetensors. */
typedef struct {
    const FolderEntry *entry;
    const char *path;
    Role role;
    const char *stem, *variant; /* "model", and "fp16" or NULL */
    const char *set;            /* equal for a whole file, its numbered parts and their index */
    int preference;             /* for its extension; NONE if it is never chosen */
    Contents contents;
    FileForm form;
    int total;     /* of a numbered part: how many its name says there are */
    bool is_whole; /* all of those are there */
    bool is_stale; /* an index whose shards turned out not to be there */
} WeightsFile;

typedef struct {
    WeightsFile *items;
    int count;
} WeightsFiles;

/* The entries that have a role, in the listing's order. */
WeightsFiles names_read(Arena *arena, const char *folder, FolderListing listing);

/* The place of a stem among those that libraries write, the preferred first; or NONE. */
int names_usual_stem(const char *stem);

/* True for the name of a folder, or the stem of a file, such as optimizer_0 or rng_state. */
bool names_training_state(const char *name);

/* The runs of letters and digits in a name, in lower case. The list ends with NULL. */
const char **names_words(Arena *arena, const char *name);

bool names_is_number(const char *word);
