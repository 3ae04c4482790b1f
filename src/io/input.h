/* Standard input as bytes. */
#pragma once

#include "io/bytes.h"

#define INPUT_NAME "standard input"

/* It can be read only once, so it is kept until the program ends, and every call gives the same.
 * Reading stops early unless it starts as a JSON object does. Any thread may call it. */
Bytes *input_bytes(Arena *arena, Error *error);
