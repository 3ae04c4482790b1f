/* A model as the pieces that a conversion keeps whole: a weight or a bias, of one expert, for one
 * purpose. A tensor may be several, and the same piece has the same key in a folder and in GGUF. */
#pragma once

#include "architecture/gguf/conversion.h"
#include "architecture/names/roles.h"

typedef struct {
    Slot slot;
    int layer, expert; /* or NONE */
    bool in_decoder;   /* of a pair */
    bool is_bias;
} PieceKey;

typedef struct {
    PieceKey key;
    int tensor;
    Slot stored_as;  /* the tensor's slot: a GATE_UP holds a GATE and an UP */
    bool is_stacked; /* the tensor's first axis is that of the experts */
} Piece;

typedef struct {
    const Model *model;
    VEC(Piece) list; /* in the order of the tree */
    int *by_key;     /* the list's indices, sorted */
    bool has[SLOT_COUNT];
    /* By tensor: why the other side is not expected to have it, or NULL. */
    const char **unconverted;
} Pieces;

/* Of the tensors that are not `taken`. Those of the converted model come first, with NULL for
 * `converted`, and then say how far the original's are to be split. `renamed` may be NULL, or else
 * has by tensor the name that tells its role, or NULL for its own. */
Pieces pieces_of(const Model *model, const char *const *renamed, const bool *taken,
                 const Conversion *conversion, const Pieces *converted);
void pieces_free(Pieces *pieces);

/* The first with that key, or NULL. */
const Piece *pieces_find(const Pieces *pieces, PieceKey key);

/* Appends which part of its tensor it is, as in "expert 2, gate". Nothing, if it is all of it. */
void piece_describe(Text *text, const Piece *piece);
