/* Flax's arrays: an extension of msgpack that holds a shape, the name of a type and row-major
 * bytes. One of over a gigabyte is a map instead, with its shape and a flat array for each piece.
 */
#pragma once

#include "formats/flax/msgpack.h"
#include "formats/format.h"

enum { EXTENSION_ARRAY = 1, EXTENSION_COMPLEX, EXTENSION_SCALAR, EXTENSION_TUPLE };

#define PIECES_KEY "__msgpack_chunked_array__"

typedef struct {
    Traits traits;  /* with a reader only if it is in pieces */
    int64_t offset; /* of its values; NONE if it is in pieces, or has none */
    int64_t shape[LIMIT_RANK];
} FlaxArray;

/* Both leave the cursor after the array, which is past the end of a file that is cut short. */

/* From after the header of an extension of `size` bytes. */
bool flax_read_array(Load *load, Cursor *cursor, int64_t size, FlaxArray *array, Error *error);

/* From after PIECES_KEY, the first key of a map of `pairs`. */
bool flax_read_pieces(Load *load, Cursor *cursor, int64_t pairs, FlaxArray *array, Error *error);
