/* What the files of this folder share about an open file and its objects. */
#pragma once

#include "formats/hdf5/btree.h"
#include "formats/hdf5/hdf5.h"
#include "formats/hdf5/heaps.h"

typedef enum {
    MESSAGE_DATASPACE = 1,
    MESSAGE_LINK_INFO = 2,
    MESSAGE_DATATYPE = 3,
    MESSAGE_OLD_FILL = 4,
    MESSAGE_FILL = 5,
    MESSAGE_LINK = 6,
    MESSAGE_EXTERNAL_FILES = 7,
    MESSAGE_LAYOUT = 8,
    MESSAGE_FILTERS = 11,
    MESSAGE_ATTRIBUTE = 12,
    MESSAGE_CONTINUATION = 16,
    MESSAGE_SYMBOL_TABLE = 17,
    MESSAGE_ATTRIBUTE_INFO = 21,
} MessageType;

typedef struct {
    Fields body;
    int type;
    int created;    /* its place in the order of creation, or 0 */
    bool is_shared; /* its body only says where it is */
} Message;

struct Hdf5Object {
    int64_t address;
    int index; /* in Hdf5.objects */
    Hdf5Kind kind;
    const Message *messages; /* NULL until they are read */
    int message_count;

    bool is_listed, has_names; /* its links are read; they are in Hdf5.names */
    Hdf5Links links;
    const Meta *attributes;
    const char *first_path; /* at which the walk of a plain file met it, or NULL */
    int tensor;             /* that it was first added as, or NONE */
};

struct Hdf5 {
    Hdf5Input input;
    Arena *lasting;
    int version;        /* of its superblock */
    int64_t end;        /* how long it says that it is */
    bool is_in_writing; /* it was not closed */
    Hdf5Object *root;

    VEC(Hdf5Object *) objects;
    HashIndex objects_by_address;
    Map names; /* a link's index, in the scope of its group's */
    GlobalHeap strings;
    struct ChunkFinder *chunk_finder; /* in `lasting`; made for the first chunked dataset */
    int64_t listed_items;             /* of arrays among attributes */
    int cut_tensors, damaged_tensors;
    VEC(const DType *) dtypes; /* that have no decoder */
    Map dtypes_by_name, absences;
};

static inline bool is_cut(const Hdf5 *file) {
    return file->end > file->input.units.bytes->size;
}

/* If the file is cut short, makes that the error in place of the damage that it caused. */
void hdf5_blame_cut(const Hdf5 *file, Error *error);

/* The object at an address, which may not be read yet. */
Hdf5Object *h5_object_at(Hdf5 *file, int64_t address);
bool h5_object_read(Hdf5 *file, Hdf5Object *object, Error *error);

/* The first message of a type, or NULL. */
const Message *h5_object_message(const Hdf5Object *object, MessageType type);

/* What a message says, wherever that is kept. */
bool h5_message_body(Hdf5 *file, const Message *message, Fields *body, Error *error);

/* Visits the records of the links or attributes that are too many for an object's header, if it has
 * any. `info` is MESSAGE_LINK_INFO or MESSAGE_ATTRIBUTE_INFO. The records point into `heap`, which
 * is opened first. */
bool h5_dense_walk(Hdf5 *file, const Hdf5Object *object, MessageType info, FractalHeap *heap,
                   Visitor *visit, void *context, Error *error);

/* Fetches the headers of a remote file in a few round trips. It reports nothing. */
void hdf5_scout(Hdf5 *file);
