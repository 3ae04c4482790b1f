/* The files that the program carries, so that a copy of it needs nothing beside it. The build makes
 * the tables with scripts/embed.sh. */
#pragma once

#include "io/store.h"

typedef struct {
    const char *name;
    size_t size;
    const char *bytes; /* followed by a NUL */
} Embedded;

/* Each ends with {0}. */
extern const Embedded embedded_python_agent[]; /* with names such as "tenscope/pytorch/ops.py" */
extern const Embedded embedded_ggml_agent[];   /* one shared library; none on macOS */
extern const Embedded embedded_sample[];       /* one model */
extern const Embedded embedded_terminals[];    /* descriptions, as TERMINFO takes them */

/* A store that has only `file`, at `path`. */
Store *embedded_store_new(Arena *arena, const Embedded *file, const char *path);
