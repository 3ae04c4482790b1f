/* Which value of a converted tensor came from which of the original. */
#pragma once

#include "architecture/gguf/pieces.h"
#include "tensor/strided.h"

typedef struct {
    Strides original, converted; /* of one shape, each within its tensor */
    unsigned changes;            /* those that apply to this piece */
    bool lacks_heads;            /* rows were reordered by head, and the file does not say how */
    int64_t dropped_rows; /* of the original: its last, or with CHANGE_FEWER_POSITIONS its first */
} Alignment;

typedef enum { TURNED_AS_USUAL, TURNED_YES, TURNED_NO } Turned;

typedef struct {
    const Conversion *conversion;
    const Pieces *original, *converted;
} Counterparts;

/* False if their shapes do not fit. `turned` is for an original that itself says whether its matrix
 * is [inputs, outputs], as an export does. */
bool align_pieces(const Counterparts *models, const Piece *original, const Piece *converted,
                  Turned turned, Alignment *alignment);
