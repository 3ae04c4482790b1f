/* The parts of a packed weight's pieces that a read needs. They are first *wanted*, then read in a
 * few merged spans, and only then decoded. One thread has a Fetch at a time. */
#pragma once

#include "model/model.h"
#include "tensor/kernels/codes.h"

typedef enum {
    PIECE_CODES,
    PIECE_SCALES,
    PIECE_ZEROS,
    PIECE_GROUPS,       /* the index of each column's scale, or of each row's */
    PIECE_GLOBAL,       /* scales of the scales */
    PIECE_TABLE,        /* what the codes stand for */
    PIECE_SCALES_TABLE, /* what the scales do, where they are codes too */
    PIECE_COUNT,
} PieceRole;

typedef struct {
    const Array *array;   /* NULL for one that the weight lacks; wanting it then does nothing */
    const Tensor *tensor; /* for messages; only scales and zeros that are numbers may lack one */
    const DType *meant;   /* the 8-bit floats that its bytes stand for, or NULL */
    int64_t groups;       /* of PIECE_GROUPS: each entry must be below this */
} Piece;

/* Elements [first, end) of a piece, which lie from byte `at` of its memory once they are read. */
typedef struct {
    int64_t first, end, at;
} PieceSpan;

typedef VEC(PieceSpan) PieceSpans;

typedef struct {
    Piece piece;
    const DType *type; /* of `memory` */
    Decoder *widen;    /* or NULL */
    PieceSpans wanted, loaded;
    int64_t wanted_bytes; /* no fewer than reading them takes */
    bool wants_bytes;
    bool may_want_all;
    uint8_t *memory;
    size_t capacity;
} Holding;

typedef struct Fetch {
    const void *weight;
    Holding holdings[PIECE_COUNT];
    CodeKernels kernels;
    int32_t *groups;  /* the loaded entries of PIECE_GROUPS, one span after another */
    bool groups_rise; /* none of those is less than the one before */
    struct Fetch *next;
} Fetch;

/* Sets it up for another weight. All zeros is a Fetch of none. */
void fetch_turn_to(Fetch *fetch, const void *weight, const Piece *pieces);
void fetch_free(Fetch *fetch);

static inline const Array *fetch_array(const Fetch *fetch, PieceRole role) {
    return fetch->holdings[role].piece.array;
}

/* How many elements come before the block that byte `at` is in. */
static inline int64_t elements_in(const DType *type, int64_t at) {
    return at / type->block_bytes * type->block_elements;
}

/* Wanting: elements, stored bytes, or all of a piece. */
void fetch_want(Fetch *fetch, PieceRole role, int64_t first, int64_t count);
void fetch_want_bytes(Fetch *fetch, PieceRole role, int64_t at, int64_t size);
void fetch_want_all(Fetch *fetch, PieceRole role);

/* For needs that depend on groups which are not read: any part of the piece may prove wanted. */
void fetch_may_want_all(Fetch *fetch, PieceRole role);

/* True when what is wanted should be read before more is. */
bool fetch_is_full(const Fetch *fetch);

void fetch_add_needs(Fetch *fetch, Needs *needs);

/* Reads what is wanted, which then no longer is. Scales and the like are not read again while they
 * are at hand, and a piece of which nothing is wanted stays. */
bool fetch_load(Fetch *fetch, Error *error);

/* These take what was wanted and loaded. Bytes are followed by FIELDS_SLACK more. */
const uint8_t *fetched_bytes(const Fetch *fetch, PieceRole role, int64_t at, int64_t size);
void fetched_floats(const Fetch *fetch, PieceRole role, int64_t first, int count, float *out);
const int32_t *fetched_groups(const Fetch *fetch, int64_t first, int64_t count);

extern const float e2m1_levels[TABLE_LEVELS];

/* Codes whose first byte is `at`: their bytes, or their values. */
const uint8_t *fetched_field_bytes(const Fetch *fetch, PieceRole role, int64_t at,
                                   const Fields *fields, int count);
void fetched_fields(const Fetch *fetch, PieceRole role, int64_t at, const Fields *fields, int count,
                    float *out);

/* A matrix of 32-bit words, `pitch` to a row, in which codes run down the columns. */
typedef struct {
    PieceRole role;
    int64_t pitch;
    int bits;
} Downward;

/* Rows [row, + rows) of columns [column, + columns). Several rows are always whole ones. */
typedef struct {
    int64_t row, rows, column, columns;
} Patch;

/* The patch is of codes. */
void fetch_want_downward(Fetch *fetch, Downward words, Patch patch);

/* The bytes and the fields of one row of them. `room` takes a byte for each, and FIELDS_SLACK. */
const uint8_t *fetched_downward(const Fetch *fetch, Downward words, Patch patch, Fields *fields,
                                uint8_t *room);

/* A patch of a matrix of elements that has `pitch` to a row. */
static inline void fetch_want_patch(Fetch *fetch, PieceRole role, int64_t pitch, Patch patch) {
    fetch_want(fetch, role, patch.row * pitch + patch.column,
               (patch.rows - 1) * pitch + patch.columns);
}

/* Keeps a model's idle fetches, so that the next read of a weight finds its scales. */
typedef struct FetchPool FetchPool;

FetchPool *fetch_pool_new(Arena *arena);

/* One that was last used for `weight`, if there is one. Give it back when done. */
Fetch *fetch_pool_take(FetchPool *pool, const void *weight);
void fetch_pool_give_back(FetchPool *pool, Fetch *fetch);
