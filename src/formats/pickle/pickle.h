/* Python's pickles, protocols 0 to 5, as inert data. Nothing is imported and nothing is called:
 * a call becomes an object that records its callable and arguments.
 *
 * Values may be shared, contain themselves and nest to any depth. Whoever walks them sets bounds.
 */
#pragma once

#include "base/progress.h"
#include "base/text.h"
#include "io/bytes.h"

typedef enum {
    PICKLE_NONE,
    PICKLE_BOOL,
    PICKLE_INT,
    PICKLE_BIG_INT, /* past 64 bits, as digits */
    PICKLE_REAL,
    PICKLE_TEXT,
    PICKLE_BYTES,
    PICKLE_GLOBAL,  /* a class, function or constant, as "module.name" */
    PICKLE_RECEIPT, /* stands for items that a PickleTaker took; its integer is the taker's */
    PICKLE_TUPLE,   /* this and all that follow have items */
    PICKLE_LIST,
    PICKLE_SET,
    PICKLE_DICT,
    PICKLE_OBJECT,
    PICKLE_PERSISTENT, /* something kept outside the pickle; its one item is its id */
} PickleKind;

enum { PICKLE_LONG_STRING = 4096 }; /* a longer one is no name, and likely an array's data */

typedef struct Pickled Pickled;

typedef struct {
    Pickled *maker, *arguments, *state; /* the arguments are a tuple; the state may be NULL */
} PickleCall;

struct Pickled {
    PickleKind kind : 8;
    bool keyed : 1;   /* its items are key, value, key, value, ... */
    bool widened : 1; /* bytes that are stored as the UTF-8 of one character each */
    bool lasting : 1; /* the machine's: it never changes, and its memory is never taken back */
    uint8_t spelling; /* the machine's: what calling a global makes */
    uint8_t marks;    /* free for whoever walks it */
    int count;        /* of items */
    union {
        int64_t integer;
        double real;
        struct {
            const char *text; /* ends with a NUL */
            int64_t length;   /* of all of it, as stored */
            int64_t offset; /* of a long one in the source, whose text is only its start; or NONE */
        };
        struct {
            Pickled **items;
            PickleCall *call; /* of an object */
            int capacity;
        };
    };
};

typedef VEC(Pickled *) PickledVec;

typedef struct {
    Bytes *source;
    Pickled *root;
    Pickled *globals, *persistents; /* lists of all that it names, in or out of `root` */
    int64_t end;                    /* the offset after it */
    int64_t memory;                 /* what it takes of the arena */
    int protocol;                   /* 0 stands for 1 too */
} Pickle;

/* What a library adds to Python's own ways of spelling a value. */
typedef struct {
    const char *const *wrappers; /* calls that stand for their first argument; ends with NULL */
    /* The global that a persistent id stands for when it is called, or NULL. */
    Pickled *(*persistent_class)(const Pickled *id);
} PickleDialect;

/* `head` is the start of a file, followed by at least two NULs. */
bool pickle_has_magic(const char *head);

/* Reads the pickle at `offset` into `arena`. Long strings stay in the source. */
bool pickle_read(Pickle *pickle, Arena *arena, Bytes *source, int64_t offset,
                 const PickleDialect *dialect, Progress *progress, Error *error);

/* Takes the items of long lists and dicts as they are read, so that a table of millions of records
 * never lies in memory as values. Python writes such items in batches of 1,000. */
typedef struct PickleTaker PickleTaker;
struct PickleTaker {
    /* Is offered each batch that has items, unless the pickle refers to them elsewhere. To take it,
     * sets `*receipt` to a number other than NONE, and keeps no pointer into the items. The
     * container then gets a PICKLE_RECEIPT in their place: a dict gets it as a key and as a value.
     */
    bool (*offer)(PickleTaker *taker, Pickled *const *items, int count, bool keyed,
                  int64_t *receipt, Error *error);
    int64_t memory; /* what the taker holds, which counts against the pickle's limit */
};

/* As pickle_read, for a pickle that is all of `source`. It reads the source twice, and takes
 * memory back from `arena`, in which the taker must make nothing. */
bool pickle_read_taking(Pickle *pickle, Arena *arena, Bytes *source, PickleTaker *taker,
                        const PickleDialect *dialect, Progress *progress, Error *error);

/* The content of text or bytes, as a source that lives in `arena` and outlives the pickle. */
Bytes *pickle_payload(const Pickle *pickle, const Pickled *value, Arena *arena, Error *error);

/* Asking. These take NULL or a value of another kind, and then find nothing. */

static inline bool pickle_is(const Pickled *value, PickleKind kind) {
    return value && value->kind == kind;
}

Pickled *pickle_item(const Pickled *sequence, int index);
Pickled *pickle_argument(const Pickled *object, int index);
Pickled *pickle_state(const Pickled *object);

/* The dict of an object's attributes. */
Pickled *pickle_attributes(const Pickled *object);

/* An entry of a dict or an attribute of an object. For records: it looks among the first few. */
Pickled *pickle_field(const Pickled *value, const char *key);

/* Each is "" when there is none. So is text that is long. */
const char *pickle_text(const Pickled *text);
const char *pickle_global(const Pickled *global);
const char *pickle_class(const Pickled *object); /* "module.name" of what makes it */

bool pickle_true(const Pickled *value);
bool pickle_int(const Pickled *value, int64_t *number);

/* How many integers the sequence has, keeping the first `room`; NONE if it is no such sequence. */
int pickle_ints(const Pickled *sequence, int64_t *numbers, int room);

/* Appends a short, flat value as Python would write it. For any other, appends nothing. */
bool pickle_add_repr(Text *text, const Pickled *value);
