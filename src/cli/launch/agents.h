/* The agents that the program carries, as files that another process can load. Each version is
 * written once, under its hash, to a folder that only this user can enter. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

/* The library's path, for LD_PRELOAD. */
const char *agents_unpack_ggml(Arena *arena, Error *error);

/* The folder that holds the package, for PYTHONPATH. */
const char *agents_unpack_python(Arena *arena, Error *error);
