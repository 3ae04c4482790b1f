/* Reads a distributed checkpoint's .metadata. Its two long tables, the extents of each tensor's
 * chunks and the places of all chunks, become compact records while the pickle is read. */
#pragma once

#include "formats/format.h"
#include "formats/pickle/pickle.h"
#include "formats/torch/chunks.h"

/* What a tensor says of one of its chunks, as indices of points. */
typedef struct {
    int corner, shape;
} Extent;

typedef VEC(Extent) ExtentVec;

enum { NO_CORNER = 0 }; /* the point of a scalar, or of an entry that is no tensor */

/* The records that were made of one batch of the pickle's items. */
typedef struct {
    int first, count;
    bool are_places;
} RecordBatch;

/* A tensor or another value. */
typedef struct {
    const char *name;
    const Pickled *record;
    ExtentVec more; /* the chunks that later .metadata files give it */
} Entry;

/* Start as {.table = table}, and free it even if reading fails. */
typedef struct {
    PickleTaker taker;
    ChunkTable *table;
    VEC(Entry) entries;
    const Pickled *megatron; /* a dict, from names to what Megatron adds to them; or NULL */
    const char *unlike;      /* a name that the files give different types or shapes; or NULL */

    /* Private. */
    VEC(Arena) pickles; /* of the files that had new entries */
    Map entry_names;
    int first_file_end; /* in the table's chunks */
    ExtentVec extents;
    VEC(RecordBatch) batches; /* by receipt */
    Map names, files, points;
    IntVec latest;       /* for each name, the start of a chain of its chunks */
    IntVec at_corner;    /* for each point, the selected name's chunk there, or NONE */
    IntVec selected;     /* the points that have one */
    int64_t name_room;   /* bytes that names may still take, however they repeat */
    int64_t visits_left; /* to extents, whose lists a pickle could share between its tensors */
} Records;

/* Without collectives each rank saves a .metadata of its own chunks: read each in turn. Where
 * several have the same chunk, the first file's counts. */
bool records_read(Records *records, const Load *load, Error *error);
void records_free(Records *records);

/* Replaces `extents` with those of the entry's chunks. False when there have been more than the
 * files can hold. */
bool records_list_extents(Records *records, const Entry *entry, ExtentVec *extents);

/* The name of a tensor's type, as in "torch.float32". */
const char *records_type_name(const Pickled *record);

bool records_is_tensor(const Entry *entry);

/* The index in the table of some chunk of an entry that has not been selected, or NONE. */
int records_peek(const Records *records, const char *name);

/* Selects an entry. Each can be selected once, and each of its chunks claimed once, which bounds
 * the work. */
void records_select(Records *records, const char *name);

enum { CLAIMED = -2 };

/* The index in the table of the selected entry's chunk at `corner`; NONE if there is none, and
 * CLAIMED if it has been asked for before. */
int records_claim(Records *records, int corner);
